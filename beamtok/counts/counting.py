"""Counting the words of a part, and summing the parts' counts."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beamtok.arrays import Int32s, Int64s
from beamtok.configs.loading import load_config
from beamtok.configs.schema import Config, Output
from beamtok.dataset import spills
from beamtok.dataset.formats.parquet import ParquetWriter
from beamtok.dataset.manifest import StoredFile
from beamtok.dataset.publishing import Staging
from beamtok.dataset.recipe import Recipe
from beamtok.layout import SPILLS
from beamtok.ragged import Ragged
from beamtok.readers.documents import GROUP, Reject
from beamtok.readers.listing.sources import Source
from beamtok.rows.groups import GROUP_COLUMN, Groups
from beamtok.rows.preparing import as_plain_text, row_settings, with_rows
from beamtok.rows.splits import TRAIN
from beamtok.rows.table import Rows
from beamtok.threads import map_batches
from beamtok.tokenizers.formats.folder import training_settings
from beamtok.tokenizers.lexicon import Lexicon, hash_words
from beamtok.tokenizers.trainers.word_counts import (
    SCHEMA,
    WordCounter,
    WordCounts,
    WordFinder,
    as_pairs,
    counts_phrases,
)

MOST_TO_SUM = 128 << 20  # Bytes of counts in a partition.
_MOST_TO_COUNT = 96 << 20  # Bytes of counts that a worker holds.
_FEWEST_PARTS, _LARGEST_PART_MB = 8, 256


class GroupCounter:
    """Word counts, which stay apart for each group if the tables that are added have groups.

    Groups and words are numbered, and one table counts the pairs of numbers as words of 8 bytes.
    So a group costs no more than its distinct words, however many groups there are.
    """

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self._groups, self._words, self._counter = Lexicon(), Lexicon(), WordCounter()

    @property
    def nbytes(self) -> int:
        return self._groups.nbytes + self._words.nbytes + self._counter.nbytes

    def add_words(self, words: Ragged, by_row: Int32s, labels: pa.RecordBatch) -> None:
        """`by_row` says which words belong to each row of `labels`."""
        if GROUP in labels.schema.names:
            groups = self._group_numbers(labels[GROUP])
            words = self._pairs(np.repeat(groups, np.diff(by_row)), words)
        self._counter.add(words)

    def add_counts(self, table: pa.RecordBatch) -> None:
        counts = WordCounts.from_arrow(table)
        words = counts.words
        if GROUP_COLUMN in table.schema.names:
            words = self._pairs(self._group_numbers(table[GROUP_COLUMN]), words)
        self._counter.add(words, counts.counts)

    def drain(self) -> list[pa.RecordBatch]:
        """Return a table in the order of the groups' names, or none, and start from nothing."""
        counts, names, words = self._counter.drain(), self._groups.words(), self._words.words()
        self._clear()
        if not len(counts.words):
            return []
        if not len(names):
            return [counts.to_arrow()]
        pairs = counts.words.values.view(np.int32).reshape(-1, 2)
        ranks = pc.rank(names.to_binary()).to_numpy()
        order = np.argsort(ranks.astype(np.min_scalar_type(len(names)))[pairs[:, 0]], kind="stable")
        table = counts.for_words(words.take(pairs[order, 1]), order).to_arrow()
        return [table.append_column(GROUP_COLUMN, names.take(pairs[order, 0]).to_strings())]

    def _group_numbers(self, names: pa.Array) -> Int32s:
        return self._groups.add(Ragged.from_arrow(pc.fill_null(names, "")))

    def _pairs(self, groups: Int32s, words: Ragged) -> Ragged:
        return as_pairs(groups, self._words.add(words))


class PartCounter:
    """Counts the words of a part, into one spill, or more if many of them are distinct."""

    carry = None

    def __init__(self, recipe: Recipe, staging: Staging, name: str) -> None:
        self.counts, self.totals = GroupCounter(), Counter[str]()
        self._config, self._finder = recipe.config, recipe.word_finder
        self._staging, self._name = staging, name
        self._files: list[StoredFile] = []

    def add(self, documents: pa.RecordBatch) -> list[Reject]:
        if self.counts.nbytes > _MOST_TO_COUNT:
            self._spill()
        documents = as_plain_text(documents, self._config)
        return with_rows(documents, row_settings(self._config), self._add_rows, self.totals)

    def _add_rows(self, rows: Rows) -> None:
        # All are split before any is counted, in case one is bad.
        found = [
            list(map_batches(self._finder.words_by_text, texts)) for texts in rows.columns.values()
        ]
        for batches in found:
            labels = rows.labels
            for words, by_row in batches:
                self.counts.add_words(words, by_row, labels[: len(by_row) - 1])
                self.totals["words"] += len(words)
                labels = labels[len(by_row) - 1 :]

    def close(self) -> list[StoredFile]:
        self._spill()
        return self._files

    def _spill(self) -> None:
        for table in self.counts.drain():
            writer = spills.SpillWriter(CountRecipe.hash_keys, compression="lz4")
            writer.write(table)
            name = f"{self._name}-{len(self._files)}" if self._files else self._name
            self._files += self._staging.put_all(writer, TRAIN, f"{SPILLS}/{name}")


@dataclasses.dataclass(frozen=True)
class CountRecipe(Recipe):
    name, stage, reduce_stage = "count", "Counting", "Summing"
    keeps_spills = True  # A later run sums them again, with those of the parts that are new.

    is_scratch: bool = False  # The learner reads such counts two or three times, and then they go.

    @classmethod
    def define(cls, config: Config, sources: Sequence[Source], **more: Any) -> Self:
        WordFinder(config)  # It refuses a pattern that cannot find phrases.
        return super().define(config, sources, counted_for=training_settings(config), **more)

    @classmethod
    def in_effect(cls, config: Config) -> Config:
        words = msgspec.structs.replace(config.words, phrases=counts_phrases(config))
        return super().in_effect(msgspec.structs.replace(config, words=words))

    def for_one_use(self, sources: Sequence[Source]) -> Self:
        """Where no rerun will reuse the parts, make them large: each spills its common words again."""
        even_mb = sum(source.size for source in sources) // _FEWEST_PARTS >> 20
        part_mb = min(max(1 << even_mb.bit_length(), Output().shard_mb), _LARGEST_PART_MB)
        is_usual = self.config.output.shard_mb == Output().shard_mb
        config = load_config(self.config, shard_mb=part_mb) if is_usual else self.config
        return dataclasses.replace(self, config=config, is_scratch=True)

    def part_writer(self, staging: Staging, name: str, carry: object) -> PartCounter:
        return PartCounter(self, staging, name)

    @staticmethod
    def hash_keys(rows: pa.RecordBatch) -> Int64s:
        return hash_words(Ragged.from_arrow(rows["word"])) >> (31 - spills.KEY_BITS)

    def partition_bytes(self, spilled_bytes: int, text_bytes: int) -> int:
        """Enough partitions to keep several workers busy, none of them too large to sum in memory."""
        return min(max(spilled_bytes // 8 + 1, 4 << 20), MOST_TO_SUM)

    def reduce(self, partition: Iterable[pa.RecordBatch]) -> ParquetWriter:
        """Each group's commonest words come first."""
        counter, writer = GroupCounter(), ParquetWriter(compress=not self.is_scratch)
        for table in partition:
            counter.add_counts(table)
        for table in counter.drain():
            order = np.lexsort((-table["count"].to_numpy(), Groups.of(table).numbers))
            writer.write(spills.take(table, order))
        return writer

    def why_empty(self, totals: Counter[str]) -> tuple[str, str]:
        if not self.config.dna:
            return super().why_empty(totals)
        return (
            "The input has no text outside its DNA to train a base on",
            "Add some, or use an existing base: beamtok tokenize INPUT --config dna --tokenizer BASE",
        )


class GivenCountsRecipe(CountRecipe):
    """For batches of a user's own that have the columns `word` and `count`."""

    takes_documents = False

    def part_writer(self, staging: Staging, name: str, carry: object) -> PartCounter:
        return _PartSummer(self, staging, name)


class _PartSummer(PartCounter):
    def add(self, documents: pa.RecordBatch) -> list[Reject]:
        groups = [pa.field(GROUP_COLUMN, pa.string())] * (GROUP_COLUMN in documents.schema.names)
        schema = pa.schema([*SCHEMA, *groups])
        counts = documents.select(schema.names).cast(schema)
        self.counts.add_counts(counts)
        self.totals["words"] += int(counts["count"].to_numpy().sum())
        return []
