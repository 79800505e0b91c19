"""A hash table from pairs of ids to the ranks of their merges.

A merge is one integer: left id, right id and rank, 21 bits each. A pair's home is a bucket of two
slots, which are searched without a branch. A full bucket overflows into the next.
"""

from typing import NamedTuple

from beamtok.arrays import Int32s, Int64s
from beamtok.kernels.intrinsics import at, prefetch
from beamtok.kernels.jit import kernel, step

_BITS = 21
NO_RANK = NO_ID = (1 << _BITS) - 1
MAX_ID = NO_ID - 1
EMPTY = -1
_MULTIPLIER = 0x2545F4914F6CDD1D


class MergeTable(NamedTuple):
    slots: Int64s
    results: Int32s  # The id that each rank gives.


@kernel
def enter_merges(slots: Int64s, lefts: Int32s, rights: Int32s, ranks: Int32s) -> None:
    """Fill slots that are all EMPTY. A pair that is listed twice keeps its later rank."""
    for index in range(len(lefts)):
        pair = pair_of(lefts[index], rights[index])
        slot = _home(slots, pair)
        while slots[slot] != EMPTY and slots[slot] >> _BITS != pair:
            slot = (slot + 1) & len(slots) - 1
        slots[slot] = pair << _BITS | ranks[index]


@step
def pair_of(left: int, right: int) -> int:
    return left << _BITS | right


@step
def expect(slots: Int64s, pair: int) -> None:
    """Start fetching what `rank_of` will need."""
    prefetch(slots, _home(slots, pair))


@step
def rank_of(slots: Int64s, pair: int) -> int:
    slot = _home(slots, pair)
    while True:
        first, second = slots[at(slot)], slots[at(slot + 1)]
        # The pair cancels itself in its own slot, which leaves the rank.
        rank = min(at(first ^ pair << _BITS), at(second ^ pair << _BITS))
        # One test for both ways to stop, so that whether the pair exists causes no misprediction.
        if min(rank, at(second ^ EMPTY)) < at(NO_RANK):
            return int(min(rank, at(NO_RANK))) & NO_RANK
        slot = (slot + 2) & len(slots) - 2


@step
def _home(slots: Int64s, pair: int) -> int:
    return int(at(pair) * at(_MULTIPLIER) >> at(40)) & len(slots) - 2
