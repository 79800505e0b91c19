"""A binary heap of (count, pair, payload) triples: highest count first, then first pair."""

from typing import NamedTuple

from beamtok.arrays import Int64s
from beamtok.kernels.intrinsics import at, prefetch
from beamtok.kernels.jit import step


class Heap(NamedTuple):
    entries: Int64s  # Three integers each.
    size: Int64s  # One item.
    order: Int64s  # Of each symbol, for ties. If it is empty, the smaller id comes first.


@step
def push(heap: Heap, entry: tuple[int, int, int]) -> None:
    node = heap.size[0]
    heap.size[0] += 1
    while node and _precedes(heap, entry, entry_at(heap, (node - 1) >> 1), len(heap.order) > 0):
        _put(heap, node, entry_at(heap, (node - 1) >> 1))
        node = (node - 1) >> 1
    _put(heap, node, entry)


@step
def pop(heap: Heap) -> tuple[int, int, int]:
    # Each call is compiled for its constant, which keeps the test out of the loop.
    return _pop(heap, True) if len(heap.order) else _pop(heap, False)


@step
def _pop(heap: Heap, by_order: bool) -> tuple[int, int, int]:
    heap.size[0] -= 1
    size = heap.size[0]
    first, last = entry_at(heap, 0), entry_at(heap, size)
    node, child = 0, 1
    while child < size:
        prefetch(heap.entries, 6 * child + 3)
        prefetch(heap.entries, 6 * child + 11)
        if child + 1 < size:  # Either is as likely, so a branch on that would be mispredicted.
            child += _precedes(heap, entry_at(heap, child + 1), entry_at(heap, child), by_order)
        if not _precedes(heap, entry_at(heap, child), last, by_order):
            break
        _put(heap, node, entry_at(heap, child))
        node, child = child, 2 * child + 1
    _put(heap, node, last)
    return first


@step
def entry_at(heap: Heap, node: int) -> tuple[int, int, int]:
    entries = heap.entries
    return entries[at(3 * node)], entries[at(3 * node + 1)], entries[at(3 * node + 2)]


@step
def _put(heap: Heap, node: int, entry: tuple[int, int, int]) -> None:
    entries = heap.entries
    entries[at(3 * node)], entries[at(3 * node + 1)], entries[at(3 * node + 2)] = entry


@step
def _precedes(
    heap: Heap, one: tuple[int, int, int], other: tuple[int, int, int], by_order: bool
) -> bool:
    first, second = one[1], other[1]
    if by_order:
        shift = 32 if first >> 32 != second >> 32 else 0
        first = heap.order[at(first >> shift & 0xFFFFFFFF)]
        second = heap.order[at(second >> shift & 0xFFFFFFFF)]
    return (one[0] > other[0]) | (one[0] == other[0]) & (first < second)
