"""Weighting folders and groups of counts before they are summed."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beamtok.arrays import Int32s, Int64s
from beamtok.configs.schema import Mixture
from beamtok.dataset.manifest import StoredFile
from beamtok.dataset.reader import read_checked
from beamtok.errors import UsageError, suggestion
from beamtok.tokenizers.counts import WordCounter, WordCounts
from beamtok.work.counting import GROUP_COLUMN
from beamtok.work.job import Advance

# Both are by folder, and then by group, which is "" for text that has none.
Sizes = Mapping[str, Mapping[str, int]]
Weights = Mapping[str, Mapping[str, float]]

_ONE = 1 << 16  # Weighted counts are summed in fixed point, so that their order does not matter.
_MAX_BYTES = (1 << 62) // _ONE
_ROWS_PER_TABLE = 1 << 20


class Groups(NamedTuple):
    """The group of each row of a table of counts."""

    names: list[str]
    numbers: Int32s

    @classmethod
    def of(cls, table: pa.RecordBatch) -> "Groups":
        if GROUP_COLUMN not in table.schema.names:
            return cls([""], np.zeros(len(table), np.int32))
        numbered = table[GROUP_COLUMN].dictionary_encode()
        return cls(numbered.dictionary.to_pylist(), numbered.indices.to_numpy())

    def totals(self, by_row: Int64s) -> Counter[str]:
        sums = np.zeros(len(self.names), np.int64)
        np.add.at(sums, self.numbers, by_row)
        return Counter(dict(zip(self.names, sums.tolist(), strict=True)))


class CountsFile(msgspec.Struct, frozen=True, array_like=True):
    """All of a folder's rows for a word are in the same file."""

    folder: str
    file: StoredFile

    @property
    def cost(self) -> int:
        return self.file.size

    def tables(self) -> Iterator[pa.RecordBatch]:
        content = pa.BufferReader(read_checked(self.folder, self.file))
        yield from pq.ParquetFile(content).iter_batches(_ROWS_PER_TABLE, use_threads=False)

    def with_groups(self) -> Iterator[tuple[WordCounts, Groups]]:
        for table in self.tables():
            yield WordCounts.from_arrow(table), Groups.of(table)


def measure_groups(counts: CountsFile, advance: Advance) -> dict[str, int]:
    """Return the bytes of text that each group has in this file."""
    sizes: Counter[str] = Counter()
    for some, groups in counts.with_groups():
        sizes += groups.totals(some.counts * some.words.lengths)
    advance(counts.cost)
    return dict(sizes)


def choose_weights(sizes: Sizes, names: Mapping[str, Collection[str]], mixture: Mixture) -> Weights:
    """Multiply the folder's weight, the group's, and the temperature's lift.

    `names` are what each folder may be called in the mixture.
    """
    known = {name for folder in sizes for name in (*names[folder], *sizes[folder]) if name}
    if unknown := min(mixture.weights.keys() - known, default=None):
        raise UsageError(
            f"There is no folder or group {unknown} to weight. {suggestion(unknown, known)}"
        )
    lifts = _lifts(sizes, mixture.temperature)

    def weight(folder: str, group: str) -> float:
        given = (mixture.weights.get(name, 1.0) for name in sorted({*names[folder], group}))
        return lifts[group or folder] * math.prod(given)

    weights = {
        folder: {group: weight(folder, group) for group in sizes[folder]} for folder in sizes
    }
    total = sum(
        weights[folder][group] * size for folder in sizes for group, size in sizes[folder].items()
    )
    if total > _MAX_BYTES:
        raise UsageError(f"The weights make over {_MAX_BYTES:.0e} bytes of text. Scale them down.")
    if total < 1 and any(sizes.values()):
        raise UsageError("The weights leave no text to train on. Raise one of them.")
    return weights


def _lifts(sizes: Sizes, temperature: float) -> dict[str, float]:
    """Make each group's share proportional to its size to the power 1 / `temperature`.

    The largest keeps its size. A folder's text without a group is a group of its own.
    """
    totals: Counter[str] = Counter()
    for folder, groups in sizes.items():
        totals.update({group or folder: size for group, size in groups.items()})
    largest = max(totals.values(), default=1)
    return {name: (largest / size) ** (1 - 1 / temperature) for name, size in totals.items()}


def weigh(counts: CountsFile, weights: Weights) -> pa.RecordBatch:
    """Sum a file's groups, in fixed point. What has no weight weighs 1."""
    counter, own_weights = WordCounter(), weights.get(counts.folder, {})
    for some, groups in counts.with_groups():
        factors = np.array([round(own_weights.get(name, 1) * _ONE) for name in groups.names])
        counter.add(some.words, some.counts * factors[groups.numbers])
    return counter.drain().to_arrow()


def rounded(table: pa.RecordBatch) -> pa.RecordBatch:
    """Turn fixed-point sums into whole counts, and leave out the words that get none."""
    sums = WordCounts.from_arrow(table)
    whole = WordCounts(sums.words, (sums.counts + _ONE // 2) // _ONE)
    return whole.take(whole.counts > 0).to_arrow()
