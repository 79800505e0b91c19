"""Counting the words of a part, and summing the parts' counts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beamtok.arrays import Int64s
from beamtok.configs.schema import Config
from beamtok.dataset import spills
from beamtok.dataset.manifest import StoredFile
from beamtok.dataset.staging import Staging
from beamtok.dataset.writers import ParquetWriter
from beamtok.errors import BadRows
from beamtok.layout import SPILLS
from beamtok.readers.documents import GROUP, Reject
from beamtok.rows.preparing import as_plain_text, row_settings, with_rows
from beamtok.rows.splits import TRAIN
from beamtok.rows.table import Rows
from beamtok.tokenizers.counts import WordCounter, WordCounts, WordFinder
from beamtok.tokenizers.lexicon import hash_words
from beamtok.tokenizers.ragged import Ragged
from beamtok.tokenizers.threads import map_batches
from beamtok.work.gathering import Gathering
from beamtok.work.job import Advance, Job

GROUP_COLUMN = "group"


class GroupCounter:
    """Word counts, apart for each group. The group None stands for there being no groups."""

    def __init__(self) -> None:
        self._counters: dict[str | None, WordCounter] = defaultdict(WordCounter)

    @property
    def nbytes(self) -> int:
        return sum(counter.nbytes for counter in self._counters.values())

    def add_words(self, group: str | None, words: Ragged) -> None:
        self._counters[group].add(words)

    def add_counts(self, table: pa.RecordBatch) -> None:
        counts = WordCounts.from_arrow(table)
        for group, rows in by_group(table, GROUP_COLUMN).items():
            some = counts if rows is None else counts.take(rows)
            self._counters[group].add(some.words, some.counts)

    def drain(self) -> list[pa.RecordBatch]:
        """Return a table for each group, and start from nothing."""
        tables = []
        for group in sorted(self._counters, key=str):
            table = self._counters.pop(group).drain().to_arrow()
            labels = pa.repeat(pa.scalar(group, pa.string()), len(table))
            tables.append(table if group is None else table.append_column(GROUP_COLUMN, labels))
        return [table for table in tables if len(table)]


class DocumentCounter:
    """Counts the words of batches of documents."""

    def __init__(self, config: Config, finder: WordFinder) -> None:
        self.counts, self.totals = GroupCounter(), Counter[str]()
        self._config, self._finder = config, finder

    def add(self, documents: pa.RecordBatch) -> list[Reject]:
        documents = as_plain_text(documents, self._config)
        return with_rows(documents, row_settings(self._config), self._add_rows, self.totals)

    def _add_rows(self, rows: Rows) -> None:
        found = []  # All are split before any is counted, in case one is bad.
        for group, chosen in by_group(rows.labels, GROUP).items():
            for texts in rows.columns.values():
                with BadRows.among(range(len(rows)) if chosen is None else chosen):
                    some = texts if chosen is None else texts.take(chosen)
                    found += [(group, words) for words in map_batches(self._finder.words, some)]
        for group, words in found:
            self.counts.add_words(group, words)
            self.totals["words"] += len(words)


class PartCounter(DocumentCounter):
    """A part is small enough for its distinct words to fit in memory."""

    carry = None

    def __init__(self, job: Job, name: str) -> None:
        super().__init__(job.config, job.word_finder)
        self._staging, self._name = job.staging, name

    def close(self) -> list[StoredFile]:
        return spill_counts(self._staging, self.counts.drain(), self._name)


def by_group(table: pa.RecordBatch, column: str) -> dict[str | None, Int64s | None]:
    """Return each group's row numbers, or None for all rows. A missing group is named ""."""
    if column not in table.schema.names:
        return {None: None}
    groups = pc.fill_null(table[column], "").dictionary_encode()
    numbers = groups.indices.to_numpy()
    rows = np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])
    return dict(zip(groups.dictionary.to_pylist(), rows, strict=False))


def word_addresses(table: pa.RecordBatch) -> Int64s:
    return hash_words(Ragged.from_arrow(table["word"])) >> (31 - spills.ADDRESS_BITS)


def partitioned(table: pa.RecordBatch, partitions: int) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Divide counts so that a word always goes to the same partition."""
    numbers = word_addresses(table) % partitions
    for number in np.unique(numbers).tolist():
        yield number, table.filter(numbers == number)


def spill_counts(staging: Staging, tables: list[pa.RecordBatch], name: str) -> list[StoredFile]:
    writer = spills.SpillWriter(word_addresses, compression="lz4")
    for table in tables:
        writer.write(table)
    return staging.put_all(writer, TRAIN, f"{SPILLS}/{name}") if tables else []


def sum_counts(tables: Iterable[pa.RecordBatch]) -> list[pa.RecordBatch]:
    counter = GroupCounter()
    for table in tables:
        counter.add_counts(table)
    return counter.drain()


def gather_counts(staging: Staging, gathering: Gathering, advance: Advance) -> list[StoredFile]:
    """Stage the sums of a share as Parquet, commonest words first."""
    files = []
    for stem, lot in gathering.lots(staging, word_addresses, advance):
        writer, tables = ParquetWriter(), sum_counts(lot)
        for table in tables:
            writer.write(table.take(np.argsort(-table["count"].to_numpy(), kind="stable")))
        files += staging.put_all(writer, TRAIN, stem) if tables else []
    return files
