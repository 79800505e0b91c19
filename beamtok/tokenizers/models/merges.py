"""A ranked list of BPE merges, and applying it."""

import dataclasses
import functools

import numpy as np

from beamtok.arrays import Flags, Int32s, Int64s
from beamtok.buffers import allocate
from beamtok.kernels import merge, merge_table
from beamtok.ragged import Ragged


@dataclasses.dataclass(frozen=True)
class Merges:
    """Merge i joins the ids `lefts[i]` and `rights[i]` into `results[i]`."""

    lefts: Int32s
    rights: Int32s
    results: Int32s
    ranked_by_result: bool = False  # As in tiktoken; otherwise by place in the list.

    @classmethod
    def from_triples(cls, triples: list[tuple[int, int, int]]) -> "Merges":
        lefts, rights, results = np.array(triples, np.int32).reshape(-1, 3).T.copy()
        return cls(lefts, rights, results)

    def __len__(self) -> int:
        return len(self.results)

    def take(self, chosen: slice | Flags) -> "Merges":
        return Merges(self.lefts[chosen], self.rights[chosen], self.results[chosen])

    def followed_by(self, later: "Merges") -> "Merges":
        return Merges(
            np.append(self.lefts, later.lefts),
            np.append(self.rights, later.rights),
            np.append(self.results, later.results),
        )

    def apply(self, symbols: Ragged, *, fewest: int = 1) -> Ragged:
        """Merge each row, in place, until no pair has a rank or only `fewest` symbols are left."""
        work = workspace(int(symbols.lengths.max(initial=0)))
        offsets = np.zeros_like(symbols.offsets)
        merge.merge_words(self.table, symbols.values, symbols.offsets, fewest, *work, offsets[1:])
        return Ragged(symbols.values[: offsets[-1]], offsets)

    @functools.cached_property
    def table(self) -> merge_table.MergeTable:
        ranks, results = np.arange(len(self), dtype=np.int32), self.results
        if self.ranked_by_result:
            ranks, results = (
                self.results,
                np.arange(self.results.max(initial=0) + 1, dtype=np.int32),
            )
        slots = np.full(1 << (3 * len(self) + 1).bit_length(), merge_table.EMPTY, np.int64)
        merge_table.enter_merges(slots, self.lefts, self.rights, ranks)
        return merge_table.MergeTable(slots, results)


def workspace(longest: int) -> tuple[Int32s, Int64s]:
    """Make room for merging words of up to `longest` symbols."""
    cells = longest + 2 * merge.GROUP_CELLS
    return allocate(6 * cells, np.int32), allocate(3 * cells, np.int64)
