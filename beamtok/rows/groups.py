"""The groups of `--group-by`, and the tally of each one's documents and tokens."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beamtok.arrays import Int32s, Int64s

GROUP_COLUMN = "group"
MOST_TALLIED = 1000  # Groups in one part. Any more would swell the manifest.
TOO_MANY = "parts_with_too_many_groups"


class Groups(NamedTuple):
    """The group of each row of a table. Rows that have none are in the group ""."""

    names: pa.Array
    numbers: Int32s

    @classmethod
    def of(cls, table: pa.RecordBatch, column: str = GROUP_COLUMN) -> Groups:
        if column not in table.schema.names:
            return cls(pa.array([""]), np.zeros(len(table), np.int32))
        numbered = pc.fill_null(table[column], "").dictionary_encode()
        return cls(numbered.dictionary, numbered.indices.to_numpy())

    def totals(self, by_row: Int64s) -> dict[str, int]:
        sums = np.zeros(len(self.names), np.int64)
        np.add.at(sums, self.numbers, by_row)
        return dict(zip(self.names.to_pylist(), sums.tolist(), strict=True))


class GroupSize(msgspec.Struct):
    documents: int = 0  # Each counts once, however often it is repeated.
    tokens: int = 0


class Tally:
    """Adds up one part. Its totals have names such as "tokens:train:web"."""

    def __init__(self) -> None:
        self.totals: Counter[str] = Counter()
        self._names: set[str] = set()

    def add(self, split: str, groups: Groups, **figures: Int64s) -> None:
        if TOO_MANY not in self.totals:
            self._names.update(groups.names.to_pylist())
        if len(self._names) > MOST_TALLIED:
            self.totals = Counter({TOO_MANY: 1})
            return
        for figure, by_row in figures.items():
            for name, amount in groups.totals(by_row).items():
                self.totals[f"{figure}:{split}:{name}"] += amount


def is_tally(name: str) -> bool:
    return ":" in name


def group_sizes(totals: Mapping[str, int]) -> dict[str, dict[str, GroupSize]]:
    """Return a dataset's tallies by split and group, or none if some are missing."""
    sizes: dict[str, dict[str, GroupSize]] = {}
    for name in () if TOO_MANY in totals else sorted(filter(is_tally, totals)):
        figure, split, group = name.split(":", 2)
        setattr(sizes.setdefault(split, {}).setdefault(group, GroupSize()), figure, totals[name])
    return sizes
