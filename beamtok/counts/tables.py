"""Tables of counts on their way to the learner, and the work that is done where each one lies."""

import dataclasses
import functools
import uuid
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import pyarrow as pa

from beamtok import storage
from beamtok.arrays import Int64s
from beamtok.configs.schema import Config
from beamtok.counts import mixing
from beamtok.counts.counting import MOST_TO_SUM, CountRecipe
from beamtok.counts.saved import CountsFile
from beamtok.dataset import spills
from beamtok.dataset.recipe import Advance
from beamtok.errors import UsageError
from beamtok.tokenizers.trainers import word_cap
from beamtok.tokenizers.trainers.word_counts import SCHEMA, WordCounts, WordFinder, sum_by_word

Kept = list[tuple[pa.RecordBatch, int]]  # Words, and the bytes of text before the cut.
Sums = tuple[spills.Shuffle, list[spills.MapTask]]

_UNPACKED_RATIO = 4  # Of counts in memory to their Parquet.


class Table(Protocol):
    @property
    def cost(self) -> int: ...

    def tables(self) -> Iterable[pa.RecordBatch]: ...


class Weighted(NamedTuple):
    counts: CountsFile
    factors: mixing.Factors
    languages: mixing.Factors

    @property
    def cost(self) -> int:
        return self.counts.cost * _UNPACKED_RATIO

    def read(self) -> pa.RecordBatch:
        return mixing.weigh(self.counts, self.factors, self.languages).to_arrow()

    def tables(self) -> list[pa.RecordBatch]:
        return [self.read()]


class Summed(NamedTuple):
    path: str
    cost: int

    def tables(self) -> list[pa.RecordBatch]:
        return [spills.Spill([self.path], self.cost).read(range(1))]


class Split(NamedTuple):
    """The words of a table of phrases."""

    source: Table
    config: Config

    @property
    def cost(self) -> int:
        return self.source.cost

    def read(self) -> pa.RecordBatch:
        phrases = map(WordCounts.from_arrow, self.source.tables())
        return WordFinder(self.config).split_phrases(phrases).to_arrow()


class Capped(NamedTuple):
    source: Table
    is_phrases: bool

    @property
    def cost(self) -> int:
        return self.source.cost

    def counts(self, advance: Advance) -> Iterable[WordCounts]:
        advance(0)
        return map(WordCounts.from_arrow, self.source.tables())


def measure_ranks(table: Capped, advance: Advance) -> word_cap.Sizes:
    parts = table.counts(advance)
    return word_cap.added_up(word_cap.bytes_by_rank(each, table.is_phrases) for each in parts)


def cut(lowest_ranks: Sequence[Int64s], table: Capped, advance: Advance) -> Kept:
    lowest = lowest_ranks[table.is_phrases]
    return [
        (word_cap.keep_from(each, lowest, table.is_phrases).to_arrow(), each.text_bytes)
        for each in table.counts(advance)
    ]


def plan_sums(sources: Sequence[Table | Split], scratch: str | None) -> Sums:
    if sources and not scratch:
        raise UsageError("Sums need a folder that all workers reach. Give --temp_location.")
    tasks = spills.map_tasks("", sources, MOST_TO_SUM) if sources else []
    reduce = functools.partial(_sum, scratch or "")
    return spills.Shuffle(CountRecipe.hash_keys, reduce, scratch or ""), tasks


def _sum(scratch: str, _: spills.Partition, tables: Iterable[pa.RecordBatch]) -> Summed:
    sums = sum_by_word(map(WordCounts.from_arrow, tables)).to_arrow()
    path = storage.join(scratch, "sums", uuid.uuid4().hex)
    storage.write(path, spills.packed(iter([sums])))
    return Summed(path, sums.nbytes)


def joined(kept: Iterable[Kept], usual_weight: int) -> tuple[WordCounts, int]:
    parts = [part for each in kept for part in each]
    # An empty table may lack the column that weighted counts have.
    tables = [table for table, _ in parts if len(table)] or [pa.RecordBatch.from_pylist([], SCHEMA)]
    counts = WordCounts.from_arrow(pa.concat_batches(tables))
    return dataclasses.replace(counts, usual_weight=usual_weight), sum(size for _, size in parts)
