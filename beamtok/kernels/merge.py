"""Applying BPE merges to words: lowest rank first, leftmost on ties.

A merge is one integer in an open-addressed table: left id, right id and rank + 1, 21 bits each.

While a word is merged its symbols form a linked list, and a tournament tree holds the best pair:
leaf `length + i` is the pair that starts at position i, as rank << 32 | i, and node n is the
smaller of nodes 2n and 2n + 1. A merge mends three leaves, so even a huge word takes n log n.
"""

from typing import NamedTuple

from beamtok.arrays import Int32s, Int64s, ReadInt32s
from beamtok.kernels.intrinsics import at, mix, prefetch
from beamtok.kernels.jit import kernel, step

_BITS = 21
MAX_ID = (1 << _BITS) - 2
_RANK = (1 << _BITS) - 1
_NO_PAIR = 1 << 62
_MULTIPLIER = 0x2545F4914F6CDD1D


class MergeTable(NamedTuple):
    slots: Int64s
    results: Int32s  # The id that each rank gives.


class Workspace(NamedTuple):
    tree: Int64s  # Twice as long as the longest word.
    following: Int32s
    preceding: Int32s


@kernel
def enter_merges(table: MergeTable, lefts: Int32s, rights: Int32s, ranks: Int32s) -> None:
    """Fill an empty table. A pair that is listed twice keeps its later rank."""
    for index in range(len(lefts)):
        pair = lefts[index] << _BITS | rights[index]
        table.slots[_slot_of(table.slots, pair)] = pair << _BITS | ranks[index] + 1


@kernel
def merge_words(
    table: MergeTable,
    symbols: Int32s,
    offsets: ReadInt32s,
    fewest: int,
    work: Workspace,
    ends: Int32s,
) -> None:
    """Merge each word, down to `fewest` symbols at most, and pack the results into `symbols`."""
    written = 0
    for word in range(len(offsets) - 1):
        current = symbols[offsets[word] : offsets[word + 1]]
        for ahead in range(
            offsets[word + 1], min(offsets[word + 1] + len(current), len(symbols) - 1)
        ):
            prefetch(
                table.slots,
                _home(table.slots, symbols[at(ahead)] << _BITS | symbols[at(ahead + 1)]),
            )
        _merge_word(table, current, fewest, work)
        position = 0
        while position < len(current):
            symbols[at(written)] = current[at(position)]
            written += 1
            position = work.following[at(position)]
        ends[word] = written


@step
def _merge_word(table: MergeTable, symbols: Int32s, fewest: int, work: Workspace) -> None:
    tree, following, preceding = work
    length = len(symbols)
    for position in range(length):
        following[at(position)], preceding[at(position)] = position + 1, position - 1
        tree[at(length + position)] = _pair_at(table, symbols, position, position + 1)
    for node in range(length - 1, 0, -1):
        tree[at(node)] = min(tree[at(2 * node)], tree[at(2 * node + 1)])
    for _ in range(length - fewest):
        if tree[1] == _NO_PAIR:
            break
        left = tree[1] & 0xFFFFFFFF
        right = following[at(left)]
        before, after = preceding[at(left)], following[at(right)]
        symbols[at(left)] = table.results[at(tree[1] >> 32)]
        following[at(left)], preceding[at(after)] = after, left
        _set_leaf(tree, length + right, _NO_PAIR)
        _set_leaf(tree, length + left, _pair_at(table, symbols, left, after))
        if before >= 0:
            _set_leaf(tree, length + before, _pair_at(table, symbols, before, left))


@step
def _pair_at(table: MergeTable, symbols: Int32s, left: int, right: int) -> int:
    if right >= len(symbols):
        return _NO_PAIR
    entry = table.slots[at(_slot_of(table.slots, symbols[at(left)] << _BITS | symbols[at(right)]))]
    prefetch(table.results, entry & _RANK)
    return (entry & _RANK) - 1 << 32 | left if entry else _NO_PAIR


@step
def _home(slots: Int64s, pair: int) -> int:
    return mix(pair, _MULTIPLIER) >> 20 & len(slots) - 1


@step
def _slot_of(slots: Int64s, pair: int) -> int:
    slot = _home(slots, pair)
    # One test for both ways to stop, so that whether the pair exists causes no misprediction.
    while min(at(slots[at(slot)]), at(slots[at(slot)] >> _BITS ^ pair)):
        slot = (slot + 1) & len(slots) - 1
    return slot


@step
def _set_leaf(tree: Int64s, node: int, value: int) -> None:
    while node > 1:
        tree[at(node)] = value
        value = min(value, tree[at(node ^ 1)])
        node >>= 1
    tree[1] = value
