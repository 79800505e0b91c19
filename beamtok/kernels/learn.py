"""The steps of BPE training. A merge costs time only where its pair occurs.

All distinct words lie in one row of cells, with a barrier symbol around each. A token keeps the
cells of the symbols that it was made from, so nothing ever moves. Its first cell has its id, and
its second and last have minus its length, which lets both neighbours step over it:

    before   | # | h | e | l | l | o | # |
    after    | # |hel| -3| -3| l | o | # |

Each pair has a count, and an ascending list of the positions where it stood when it was first
formed. Every occurrence of a pair forms in the one step that makes its newer token, so lists never
grow and counts only fall. Outdated positions and heap entries are noticed when they come up.
"""

from typing import NamedTuple

from beamtok.arrays import Int32s, Int64s, ReadInt32s, ReadInt64s
from beamtok.kernels.heap import Heap, pop, push
from beamtok.kernels.intrinsics import at, mix, prefetch, widen
from beamtok.kernels.jit import frequent_kernel, kernel, step

NEVER_MERGES = 1 << 40  # As the length of a symbol, keeps it out of all pairs.
NO_PAIR = -1

_BEFORE, _AFTER = 0, 1
_MULTIPLIER = 0x2545F4914F6CDD1D
_LOOK_AHEAD = 12


class Corpus(NamedTuple):
    cells: Int32s  # Two integers each: the symbol, and its word's index into `weights`.
    weights: Int64s
    lengths: Int64s  # Of each symbol, for the length limit.


class Pairs(NamedTuple):
    slots: Int64s  # Two integers each: left << 32 | right, plus 1 so that 0 is empty; the count.
    heap: Heap  # An entry's payload is where its list starts.
    starts: Int64s  # Like `slots`, with that in place of the count. Empty without `take_pair`.
    lists: Int32s  # Each is a length and then that many positions.
    used: Int64s  # Two items: slots, and items of `lists`.
    floor: int  # Pairs with a lower count are never queued.


class Neighbours(NamedTuple):
    """What one merge found beside its occurrences. A neighbour is 2 * symbol + side."""

    weights: Int64s
    sizes: Int64s  # Occurrences; then, while lists are filled, where the next position goes.
    distinct: Int32s
    met: Int32s  # Two integers each: the neighbour, and the position of its pair with the token.


@kernel
def lay_out(corpus: Corpus, symbols: ReadInt32s, offsets: ReadInt32s, weights: Int64s) -> None:
    """Fill the cells. `weights` has each word's index into the corpus's own."""
    cells, barrier = corpus.cells, len(corpus.lengths) - 1
    for word in range(len(weights)):
        for index in range(offsets[at(word)], offsets[at(word + 1)]):
            cell = 2 * (index + word + 1)
            cells[at(cell)], cells[at(cell + 1)] = symbols[at(index)], weights[at(word)]
        cells[at(2 * (offsets[at(word)] + word))] = barrier
    cells[-4] = cells[-2] = barrier  # Two, since the cell after a token's first is always read.


@kernel
def count_pairs(corpus: Corpus, pairs: Pairs, position: int, length_limit: int) -> int:
    """Count pairs from `position` on. Return where the table got half full, or else NO_PAIR."""
    for left in range(position, len(corpus.cells) // 2 - 1):
        pair = _starting_pair(corpus, left, length_limit)
        if pair != NO_PAIR:
            if 4 * pairs.used[0] >= len(pairs.slots):
                return left
            pairs.slots[at(_enter(pairs, pair) + 1)] += _weight(corpus, left)
    return NO_PAIR


@kernel
def list_pairs(corpus: Corpus, pairs: Pairs, length_limit: int, cursors: Int64s) -> None:
    """List and queue the counted pairs that reach the floor. `cursors` has a zero for each slot."""
    last = len(corpus.cells) // 2 - 1
    for position in range(last):
        pair = _starting_pair(corpus, position, length_limit)
        if pair != NO_PAIR:
            cursors[at(_slot_of(pairs.slots, pair) >> 1)] += 1
    for slot in range(len(cursors)):
        pair, count = pairs.slots[2 * slot] - 1, pairs.slots[2 * slot + 1]
        cursors[slot] = _queue(pairs, pair, count, cursors[slot]) if count >= pairs.floor else 0
    for position in range(last):
        pair = _starting_pair(corpus, position, length_limit)
        if pair != NO_PAIR:
            _append(pairs, cursors, _slot_of(pairs.slots, pair) >> 1, position)


@kernel
def move_pairs(old: Int64s, new: Int64s) -> None:
    """Enter the pairs of a full table into a larger, empty one."""
    for source in range(0, len(old), 2):
        if old[source]:
            slot = _slot_of(new, old[source] - 1)
            new[slot], new[slot + 1] = old[source], old[source + 1]


@frequent_kernel
def pop_best(
    corpus: Corpus, pairs: Pairs, occurrences: ReadInt64s, fewest: int, most_for_one: int
) -> tuple[int, int]:
    """Remove the commonest pair that reaches the floor. Return it and where its list starts.

    If there are `occurrences`, one for each of the corpus's weights, then whatever a pair weighs,
    it is dropped if it occurs fewer than `fewest` times. If once, it counts `most_for_one` at most.
    """
    while pairs.heap.size[0]:
        queued, pair, start = pop(pairs.heap)
        slot = _slot_of(pairs.slots, pair)
        count = pairs.slots[slot + 1]
        if count == queued and len(occurrences):
            found = _occurrences(corpus, pairs, pair, start, occurrences, max(fewest, 2))
            if found < fewest:
                continue
            if found == 1:
                count = pairs.slots[slot + 1] = min(count, most_for_one)
        if count == queued:
            return pair, start
        if count >= pairs.floor:
            push(pairs.heap, (count, pair, start))
    return NO_PAIR, 0


@frequent_kernel
def take_pair(pairs: Pairs, pair: int) -> int:
    """Remove a pair that was chosen elsewhere. Return where its list starts, or NO_PAIR."""
    slot = _slot_of(pairs.starts, pair)
    if not pairs.starts[slot]:
        return NO_PAIR
    pairs.slots[_slot_of(pairs.slots, pair) + 1] = 0
    start: int = pairs.starts[slot + 1]
    return start


@step
def _occurrences(
    corpus: Corpus, pairs: Pairs, pair: int, start: int, occurrences: ReadInt64s, enough: int
) -> int:
    cells, found = corpus.cells, 0
    for position in pairs.lists[start + 1 : start + 1 + pairs.lists[start]]:
        first = widen(position)
        if cells[at(2 * first)] != pair >> 32:
            continue
        if cells[at(2 * (first + _span(cells, first + 1)))] == pair & 0xFFFFFFFF:
            found += occurrences[at(cells[at(2 * first + 1)])]
            if found >= enough:
                break
    return found


@frequent_kernel
def merge_pair(
    corpus: Corpus,
    pairs: Pairs,
    neighbours: Neighbours,
    pair: int,
    start: int,
    token: int,
    length_limit: int,
) -> int:
    """Replace a pair by `token` everywhere, and return how many tokens that saves in the corpus."""
    left, right = pair >> 32, pair & 0xFFFFFFFF
    corpus.lengths[token] = corpus.lengths[left] + corpus.lengths[right]
    positions = pairs.lists[start + 1 : start + 1 + pairs.lists[start]]
    saved, met, distinct = _replace(corpus, neighbours, positions, left, right, token)
    # In "abab" the first token's new neighbour is taken by the second. That pair is not kept.
    taken = 2 * token + _BEFORE
    neighbours.weights[2 * left + _AFTER] -= neighbours.weights[taken]
    _subtract(pairs, right << 32 | left, neighbours.weights[taken])
    for neighbour in neighbours.distinct[:distinct]:
        symbol, weight = neighbour >> 1, neighbours.weights[at(neighbour)]
        if neighbour & 1 == _BEFORE:
            lost, formed = symbol << 32 | left, symbol << 32 | token
        else:
            lost, formed = right << 32 | symbol, token << 32 | symbol
        if neighbour != taken:
            _subtract(pairs, lost, weight)
        size, cursor = neighbours.sizes[at(neighbour)], 0
        if weight >= pairs.floor and corpus.lengths[symbol] + corpus.lengths[token] < length_limit:
            pairs.slots[at(_enter(pairs, formed) + 1)] = weight
            cursor = _queue(pairs, formed, weight, size)
        neighbours.sizes[at(neighbour)] = cursor
    for index in range(0, met, 2):
        _append(pairs, neighbours.sizes, neighbours.met[at(index)], neighbours.met[at(index + 1)])
    for neighbour in neighbours.distinct[:distinct]:
        neighbours.weights[at(neighbour)] = neighbours.sizes[at(neighbour)] = 0
    return saved


@step
def _replace(
    corpus: Corpus, neighbours: Neighbours, positions: Int32s, left: int, right: int, token: int
) -> tuple[int, int, int]:
    cells = corpus.cells
    saved = met = distinct = 0
    for index in range(len(positions)):
        prefetch(cells, 2 * positions[at(min(index + _LOOK_AHEAD, len(positions) - 1))])
        first = widen(positions[at(index)])
        if cells[at(2 * first)] != left:
            continue
        second = first + _span(cells, first + 1)
        if cells[at(2 * second)] != right:
            continue
        before, after = first - _span(cells, first - 1), second + _span(cells, second + 1)
        cells[at(2 * first)] = token
        cells[at(2 * first + 2)] = cells[at(2 * second)] = cells[at(2 * after - 2)] = first - after
        weight = _weight(corpus, first)
        saved += weight
        for neighbour, position in (
            (2 * cells[at(2 * before)] + _BEFORE, before),
            (2 * cells[at(2 * after)] + _AFTER, first),
        ):
            neighbours.distinct[at(distinct)] = neighbour
            distinct += neighbours.sizes[at(neighbour)] == 0
            neighbours.sizes[at(neighbour)] += 1
            neighbours.weights[at(neighbour)] += weight
            neighbours.met[at(met)], neighbours.met[at(met + 1)] = neighbour, position
            met += 2
    return saved, met, distinct


@step
def _span(cells: Int32s, position: int) -> int:
    """Return the length in cells of a token, given its last cell or the cell after its first."""
    span: int = max(1, -cells[at(2 * position)])
    return span


@step
def _weight(corpus: Corpus, position: int) -> int:
    weight: int = corpus.weights[at(corpus.cells[at(2 * position + 1)])]
    return weight


@step
def _starting_pair(corpus: Corpus, position: int, length_limit: int) -> int:
    left, right = corpus.cells[at(2 * position)], corpus.cells[at(2 * position + 2)]
    merges = corpus.lengths[at(left)] + corpus.lengths[at(right)] < length_limit
    return left << 32 | right if merges else NO_PAIR


@step
def _slot_of(slots: Int64s, pair: int) -> int:
    slot = mix(pair, _MULTIPLIER) >> 20 & len(slots) - 2
    while slots[at(slot)] and slots[at(slot)] != pair + 1:
        slot = (slot + 2) & len(slots) - 2
    return slot


@step
def _enter(pairs: Pairs, pair: int) -> int:
    slot = _slot_of(pairs.slots, pair)
    if not pairs.slots[at(slot)]:
        pairs.slots[at(slot)] = pair + 1
        pairs.used[0] += 1
    return slot


@step
def _subtract(pairs: Pairs, pair: int, weight: int) -> None:
    slot = _slot_of(pairs.slots, pair)
    if pairs.slots[at(slot)]:
        pairs.slots[at(slot + 1)] -= weight


@step
def _queue(pairs: Pairs, pair: int, count: int, size: int) -> int:
    """Queue a pair with room for `size` positions, and return where the first goes."""
    start: int = pairs.used[1]
    pairs.used[1] += 1 + size
    pairs.lists[start] = size
    push(pairs.heap, (count, pair, start))
    if len(pairs.starts):
        slot = _slot_of(pairs.starts, pair)
        pairs.starts[at(slot)], pairs.starts[at(slot + 1)] = pair + 1, start
    return start + 1


@step
def _append(pairs: Pairs, cursors: Int64s, owner: int, position: int) -> None:
    """Add a position to a list. A cursor of 0 marks a pair that is not listed."""
    if cursors[at(owner)]:
        pairs.lists[at(cursors[at(owner)])] = position
        cursors[at(owner)] += 1
