"""Applying BPE merges to words: lowest rank first, leftmost on ties.

Words are merged in groups, laid out in cells that form a linked list, with a border around each:

    symbols    |  t   he  ·  |  c   a   t  |       (| is a border, · a cell that was merged away)
    pairs      -  9   -   -  -  40  7   -  -       (the rank of the pair that starts in the cell)

A group goes in rounds: every word makes one merge, and then all the new pairs are looked up. No step
waits for the one before, so the CPU overlaps their cache misses. A word's best pair is found with a
few vector instructions. A word that is alone, or too long for that, uses a tournament tree.

Ranks come from a hash table, in which a merge is one integer: left id, right id and rank, 21 bits
each. A pair's home is a bucket of two slots, which are searched without a branch. A full bucket
overflows into the next.
"""

from typing import NamedTuple

from beamtok.arrays import Int32s, Int64s, ReadInt32s
from beamtok.kernels.gather import copy_items
from beamtok.kernels.intrinsics import at, prefetch, smallest, widen
from beamtok.kernels.jit import kernel, step

_ID_BITS = 21
NO_RANK = NO_ID = (1 << _ID_BITS) - 1
MAX_ID = NO_ID - 1
EMPTY = TIED = -1
_MULTIPLIER = 0x2545F4914F6CDD1D

_BORDER, _GONE = NO_ID, NO_ID + 1
_VECTOR = 64  # Symbols: as many as `smallest` looks at.
_SHORT = 4 * _VECTOR  # Most clauses of Chinese or Thai are no longer.
_CELL_BITS = 10
GROUP_CELLS = 1 << _CELL_BITS
_CELL = GROUP_CELLS - 1
_ONE_MERGE = 1 << 2 * _CELL_BITS


class MergeTable(NamedTuple):
    slots: Int64s
    results: Int32s  # The id that each rank gives, or TIED if that depends on the pair.
    ties: Int64s  # Like `slots`, with the result in place of the rank.


class Workspace(NamedTuple):
    # These have an item for each cell, and `tree` has two.
    symbols: Int32s
    following: Int32s
    preceding: Int32s
    tree: Int64s
    # These are only for groups of short words.
    pairs: Int32s  # Rank << 10 | cell, so that the smallest is also the leftmost.
    changed: Int32s  # The cells whose pairs are to be looked up.
    unfinished: Int32s  # Each word's first cell | its length << 10 | merges it may make << 20.
    keys: Int64s  # The pairs in the changed cells.


@kernel
def merge_words(
    table: MergeTable,
    symbols: Int32s,
    offsets: ReadInt32s,
    fewest: int,
    narrow: Int32s,
    wide: Int64s,
    ends: Int32s,
) -> None:
    """Merge each word, down to `fewest` symbols at most, and pack the results into `symbols`."""
    work = _workspace(narrow, wide)
    first = written = 0
    while first < len(offsets) - 1:
        words, cells = _lay_out(symbols, offsets[first:], fewest, work)
        if words == 1:
            _merge_alone(table, work, cells, fewest)
        else:
            _merge_group(table, work, words, cells)
        written = _write_out(work.symbols[1:cells], symbols, written, ends[first:])
        first += words


@step
def _workspace(narrow: Int32s, wide: Int64s) -> Workspace:
    """Divide up two arrays that have 6 and 3 items for each cell."""
    size = len(wide) // 3
    return Workspace(
        narrow[:size],
        narrow[size : 2 * size],
        narrow[2 * size : 3 * size],
        wide[size:],
        narrow[3 * size : 4 * size],
        narrow[4 * size : 5 * size],
        narrow[5 * size :],
        wide[:size],
    )


@step
def _lay_out(symbols: Int32s, offsets: ReadInt32s, fewest: int, work: Workspace) -> tuple[int, int]:
    """Take as many short words as fit, or one long one. Count the words and the cells."""
    work.symbols[0] = _BORDER
    words, cells = 0, 1
    while words < len(offsets) - 1 and cells < GROUP_CELLS - _SHORT:
        start = offsets[at(words)]
        length = offsets[at(words + 1)] - start
        if words and length > _SHORT:
            break
        copy_items(symbols, start, length, work.symbols, cells)
        work.symbols[at(cells + length)] = _BORDER
        work.unfinished[at(words)] = cells | length << _CELL_BITS | (length - fewest) * _ONE_MERGE
        words, cells = words + 1, cells + length + 1
        if length > _SHORT:
            break
    for cell in range(cells):
        work.following[at(cell)], work.preceding[at(cell)] = cell + 1, cell - 1
    return words, cells


@step
def _merge_group(table: MergeTable, work: Workspace, words: int, cells: int) -> None:
    changes = cells - 1
    for cell in range(changes):
        work.changed[at(cell)] = cell
    while words:
        _look_up_changed(table, work, changes)
        words = _choose_pairs(work, words)
        changes = 2 * words
        for index in range(0, changes, 2):
            rank, left = work.changed[at(index)] >> _CELL_BITS, work.changed[at(index)] & _CELL
            work.pairs[at(_join(table, work, left, rank))] = NO_RANK << _CELL_BITS
            work.changed[at(index)], work.changed[at(index + 1)] = work.preceding[at(left)], left


@step
def _look_up_changed(table: MergeTable, work: Workspace, changes: int) -> None:
    for index in range(changes):
        work.keys[at(index)] = pair = _pair_at(work, work.changed[at(index)])
        prefetch(table.slots, _home(table.slots, pair))
    for index in range(changes):
        cell = work.changed[at(index)]
        work.pairs[at(cell)] = _rank_of(table.slots, work.keys[at(index)]) << _CELL_BITS | cell


@step
def _choose_pairs(work: Workspace, words: int) -> int:
    """Drop the finished words, and put each other's best pair in an even item of `changed`."""
    kept = 0
    for index in range(words):
        word = work.unfinished[at(index)]
        first, length = word & _CELL, word >> _CELL_BITS & _CELL
        best = smallest(work.pairs, first, length)
        while length > _VECTOR:
            first, length = first + _VECTOR, length - _VECTOR
            best = min(best, smallest(work.pairs, first, length))
        work.unfinished[at(kept)], work.changed[at(2 * kept)] = word - _ONE_MERGE, best
        kept += (best >> _CELL_BITS < NO_RANK) & (word >= _ONE_MERGE)
    return kept


@step
def _merge_alone(table: MergeTable, work: Workspace, cells: int, fewest: int) -> None:
    """Leaf `leaves + i` holds rank << 32 | i, and node n the smaller of nodes 2n and 2n + 1."""
    tree, leaves = work.tree, cells - 1
    for cell in range(leaves):
        tree[at(leaves + cell)] = _rank_of(table.slots, _pair_at(work, cell)) << 32 | cell
    for node in range(leaves - 1, 0, -1):
        tree[at(node)] = min(tree[at(2 * node)], tree[at(2 * node + 1)])
    for _ in range(cells - 2 - fewest):
        rank, left = tree[1] >> 32, tree[1] & 0xFFFFFFFF
        if rank == NO_RANK:
            break
        _set_leaf(tree, leaves + _join(table, work, left, rank), NO_RANK << 32)
        for cell in (widen(work.preceding[at(left)]), left):
            _set_leaf(tree, leaves + cell, _rank_of(table.slots, _pair_at(work, cell)) << 32 | cell)


@step
def _set_leaf(tree: Int64s, node: int, value: int) -> None:
    while node > 1:
        tree[at(node)] = value
        value = min(value, tree[at(node ^ 1)])
        node >>= 1
    tree[1] = value


@step
def _pair_at(work: Workspace, cell: int) -> int:
    return _pair_of(work.symbols[at(cell)], work.symbols[at(work.following[at(cell)])])


@step
def _join(table: MergeTable, work: Workspace, left: int, rank: int) -> int:
    """Merge a cell with the next, and return that one, which is gone."""
    right: int = work.following[at(left)]
    after = work.following[at(right)]
    result = widen(table.results[at(rank)])
    if result == TIED:
        result = _rank_of(table.ties, _pair_at(work, left))
    work.symbols[at(left)], work.symbols[at(right)] = result, _GONE
    work.following[at(left)], work.preceding[at(after)] = after, left
    return right


@step
def _write_out(cells: Int32s, out: Int32s, written: int, ends: Int32s) -> int:
    kept = word = 0
    for index in range(len(cells)):
        symbol = cells[at(kept)] = cells[at(index)]
        ends[at(word)] = written + kept
        kept += symbol < _BORDER
        word += symbol == _BORDER
    for index in range(kept):
        out[at(written + index)] = cells[at(index)]
    return written + kept


@kernel
def enter_merges(slots: Int64s, lefts: Int32s, rights: Int32s, ranks: Int32s) -> None:
    """Fill slots that are all EMPTY. A pair that is listed twice keeps its later rank."""
    for index in range(len(lefts)):
        pair = _pair_of(lefts[index], rights[index])
        slot = _home(slots, pair)
        while slots[slot] != EMPTY and slots[slot] >> _ID_BITS != pair:
            slot = (slot + 1) & len(slots) - 1
        slots[slot] = pair << _ID_BITS | ranks[index]


@step
def look_up(slots: Int64s, left: int, right: int) -> int:
    """Return what was entered for a pair, or NO_RANK."""
    return _rank_of(slots, _pair_of(left, right))


@step
def _pair_of(left: int, right: int) -> int:
    return left << _ID_BITS | right


@step
def _rank_of(slots: Int64s, pair: int) -> int:
    slot = _home(slots, pair)
    while True:
        first, second = slots[at(slot)], slots[at(slot + 1)]
        # The pair cancels itself in its own slot, which leaves the rank.
        rank = min(at(first ^ pair << _ID_BITS), at(second ^ pair << _ID_BITS))
        # One test for both ways to stop, so that whether the pair exists causes no misprediction.
        if min(rank, at(second ^ EMPTY)) < at(NO_RANK):
            return int(min(rank, at(NO_RANK))) & NO_RANK
        slot = (slot + 2) & len(slots) - 2


@step
def _home(slots: Int64s, pair: int) -> int:
    return int(at(pair) * at(_MULTIPLIER) >> at(40)) & len(slots) - 2
