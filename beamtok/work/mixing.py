"""Weighting folders and groups of counts before they are summed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beamtok.configs.schema import Mixture
from beamtok.dataset.manifest import StoredFile
from beamtok.dataset.reader import read_checked
from beamtok.dataset.staging import Staging, checksum
from beamtok.errors import UsageError, suggestion
from beamtok.tokenizers.counts import WordCounts
from beamtok.work.counting import GROUP_COLUMN, WEIGHT_BITS, by_group, spill_counts
from beamtok.work.job import Advance

Weights = Mapping[str, Mapping[str, float]]  # By folder, then by group; "" where it has none.
_MAX_TOTAL = 1 << (62 - WEIGHT_BITS)


class CountsFile(msgspec.Struct, frozen=True, array_like=True):
    folder: str
    file: StoredFile

    @property
    def cost(self) -> int:
        return self.file.size

    def tables(self) -> Iterator[pa.RecordBatch]:
        content = pa.BufferReader(read_checked(self.folder, self.file))
        yield from pq.ParquetFile(content).iter_batches(1 << 20, use_threads=False)

    def by_group(self) -> Iterator[tuple[str, WordCounts]]:
        for table in self.tables():
            counts = WordCounts.from_arrow(table)
            for group, rows in by_group(table, GROUP_COLUMN).items():
                yield group or "", counts if rows is None else counts.take(rows)


def measure_groups(counts: CountsFile, advance: Advance) -> dict[str, int]:
    """Return the bytes of text that each group has in this file."""
    sizes: Counter[str] = Counter()
    for group, some in counts.by_group():
        sizes[group] += some.text_bytes
    advance(counts.cost)
    return dict(sizes)


def choose_weights(
    sizes: Mapping[str, Mapping[str, int]], names: Mapping[str, Sequence[str]], mixture: Mixture
) -> Weights:
    """Multiply the folder's weight, the group's, and the temperature's lift.

    At temperature T, a group's share of the text becomes proportional to its size to the power 1/T.
    A folder without groups is one group. `names` are what each folder may be called.
    """
    known = {
        *(name for each in names.values() for name in each),
        *(group for each in sizes.values() for group in each if group),
    }
    if unknown := sorted(mixture.weights.keys() - known):
        raise UsageError(
            f"There is no folder or group {unknown[0]} to weight. {suggestion(unknown[0], known)}"
        )
    totals: Counter[str] = Counter()
    for folder, groups in sizes.items():
        totals.update({group or folder: size for group, size in groups.items()})
    largest = max(totals.values(), default=1)
    weights: dict[str, dict[str, float]] = {}
    for folder, groups in sizes.items():
        weights[folder] = {}
        for group in groups:
            lift = (largest / totals[group or folder]) ** (1 - 1 / mixture.temperature)
            given = [
                mixture.weights[name]
                for name in sorted({*names[folder], group})
                if name in mixture.weights
            ]
            weights[folder][group] = float(np.prod([lift, *given]))
    if (
        sum(
            weights[folder][group] * size
            for folder in sizes
            for group, size in sizes[folder].items()
        )
        > _MAX_TOTAL
    ):
        raise UsageError(
            f"The weights make over {_MAX_TOTAL:.0e} bytes of text. Scale them all down."
        )
    return weights


def spill_weighted(
    staging: Staging, weights: Weights, counts: CountsFile, advance: Advance
) -> list[StoredFile]:
    tables = [
        WordCounts(
            some.words, some.counts * round(weights[counts.folder][group] * 2**WEIGHT_BITS)
        ).to_arrow()
        for group, some in counts.by_group()
    ]
    advance(counts.cost)
    return spill_counts(staging, tables, checksum(f"{counts.folder} {counts.file.path}".encode()))
