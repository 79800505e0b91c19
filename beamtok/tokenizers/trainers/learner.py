"""Choosing and making merges in one body of words, which every kind of BPE training does."""

import bisect

import numpy as np

from beamtok.arrays import Int64s, with_room
from beamtok.kernels import learn
from beamtok.kernels.heap import Heap
from beamtok.kernels.learn import NEVER_MERGES
from beamtok.ragged import Ragged
from beamtok.tokenizers.models import byte_names

Pair = tuple[int, int]

_LEAST_STARTING_LIMIT = 3  # Hugging Face joins two single symbols under any limit.
_PLACES = 1 << 62


class Symbols:
    """What the learners of one vocabulary share.

    `lengths` has an item for every id that is or will be in use. Those of the starting symbols are
    filled in, and NEVER_MERGES keeps a symbol out of all pairs. Ties go to the smallest pair of
    ids, as in `BpeTrainer`. Given the starting symbols' `names`, they go to the greatest pair of
    names, as in `ParityBpeTrainer`.
    """

    def __init__(
        self, lengths: Int64s, length_limit: int | None = None, names: list[str] | None = None
    ) -> None:
        self.lengths = np.append(lengths, NEVER_MERGES)  # The last is the barrier between words.
        self.length_limit = min(length_limit or NEVER_MERGES, NEVER_MERGES)
        kinds = 2 * len(self.lengths) + 1
        self.scratch = np.zeros(kinds, np.int64), np.zeros(kinds, np.int64)
        self.distinct = np.empty(kinds, np.int32)
        self.order = np.zeros(len(lengths) if names else 0, np.int64)
        self._by_name = sorted((name, token) for token, name in enumerate(names or ()))
        self._space_out()

    def add(self, token: int, spelling: bytes) -> None:
        """Give a new token a place in the order, halfway between its neighbours'."""
        known, entry = self._by_name, (byte_names.to_name(spelling), token)
        at = bisect.bisect(known, entry)
        high = self.order.item(known[at - 1][1]) if at else _PLACES
        low = self.order.item(known[at][1]) if at < len(known) else 0
        known.insert(at, entry)
        self.order[token] = (low + high) // 2
        if high - low < 2:
            self._space_out()

    def _space_out(self) -> None:
        tokens = np.array([token for _, token in reversed(self._by_name)], np.int64)
        self.order[tokens] = np.arange(1, len(tokens) + 1) * (_PLACES // (len(tokens) + 1))


class Learner:
    """Merges the commonest pair of symbols, as Hugging Face's `BpeTrainer` does, with 64-bit counts.

    Pairs whose count is below `floor` are ignored. If the counts are weighted, so are pairs that
    are in the text fewer than `fewest` times, by the words' `occurrences`, and a pair that is there
    once counts no more than `most_for_one`. A learner that `follows` can also make others' merges.
    """

    def __init__(
        self,
        words: Ragged,
        counts: Int64s,
        symbols: Symbols,
        floor: int = 1,
        *,
        occurrences: Int64s | None = None,
        fewest: int = 1,
        most_for_one: int = 1,
        follows: bool = False,
    ) -> None:
        self.tokens = int(counts @ words.lengths)  # In the whole corpus, as it is merged so far.
        self._length_limit = symbols.length_limit
        weights, enough, weight_of_word = _shared_weights(counts, occurrences, max(fewest, 2))
        self._limits = enough, fewest, most_for_one
        cells = len(words.values) + len(words) + 2
        self._corpus = learn.Corpus(np.zeros(2 * cells, np.int32), weights, symbols.lengths)
        learn.lay_out(self._corpus, words.values, words.offsets, weight_of_word)
        # The lists and `met` are sized for the worst case, but only pages in use take memory.
        met = np.empty(2 * cells, np.int32)
        self._neighbours = learn.Neighbours(*symbols.scratch, symbols.distinct, met)
        slots = 1 << (10 if follows else 16)  # There may be hundreds of followers.
        self._pairs = learn.Pairs(
            slots=np.zeros(slots, np.int64),
            heap=Heap(np.zeros(0, np.int64), np.zeros(1, np.int64), symbols.order),
            starts=np.zeros(slots if follows else 0, np.int64),
            lists=np.empty(6 * cells, np.int32),
            used=np.zeros(2, np.int64),
            floor=floor,
        )
        position, limit = 0, max(self._length_limit, _LEAST_STARTING_LIMIT)
        while position != learn.NO_PAIR:
            self._grow()
            position = learn.count_pairs(self._corpus, self._pairs, position, limit)
        cursors = np.zeros(len(self._pairs.slots) // 2, np.int64)
        learn.list_pairs(self._corpus, self._pairs, limit, cursors)
        self._best, self._room = (0, 0), 0

    @property
    def ran_out(self) -> bool:
        return self._best[0] == learn.NO_PAIR

    def pop_best(self) -> Pair | None:
        """Take the commonest pair. It stays apart unless `merge` follows."""
        self._best = pair, _ = learn.pop_best(self._corpus, self._pairs, *self._limits)
        return None if pair == learn.NO_PAIR else divmod(pair, 1 << 32)

    def take(self, pair: Pair) -> bool:
        """Take a pair that was chosen elsewhere, unless these words have never had it."""
        key = pair[0] << 32 | pair[1]
        self._best = key, learn.take_pair(self._pairs, key)
        return self._best[1] != learn.NO_PAIR

    def merge(self, token: int) -> None:
        """Replace the pair last taken by `token`, an id that is in no word yet."""
        pair, start = self._best
        self._room -= 2 * self._pairs.lists.item(start)  # Each occurrence forms two pairs at most.
        if self._room < 0:
            self._make_room(min(2 * self._pairs.lists.item(start), len(self._neighbours.sizes)))
        self.tokens -= learn.merge_pair(
            self._corpus, self._pairs, self._neighbours, pair, start, token, self._length_limit
        )

    def _make_room(self, pairs: int) -> None:
        while (room := len(self._pairs.slots) // 4 - self._pairs.used.item(0) - pairs) < 0:
            self._grow()
        self._room = room

    def _grow(self) -> None:
        slots, starts = map(_doubled, (self._pairs.slots, self._pairs.starts))
        entries, size, order = self._pairs.heap
        heap = Heap(with_room(entries[: 3 * size[0]], 3 * (len(slots) // 4 + 1)), size, order)
        self._pairs = self._pairs._replace(slots=slots, starts=starts, heap=heap)


def _doubled(slots: Int64s) -> Int64s:
    larger = np.zeros(2 * len(slots), np.int64)
    learn.move_pairs(slots, larger)
    return larger


def _shared_weights(
    counts: Int64s, occurrences: Int64s | None, enough: int
) -> tuple[Int64s, Int64s, Int64s]:
    """Return weights, their occurrences up to `enough`, and which of them each word has.

    The distinct ones are few, and stay in the CPU's cache.
    """
    weights, of_word = np.unique(counts, return_inverse=True)
    if occurrences is None:
        return weights, weights[:0], of_word
    times, times_of_word = np.unique(np.minimum(occurrences, enough), return_inverse=True)
    kinds, of_word = np.unique(of_word * len(times) + times_of_word, return_inverse=True)
    return weights[kinds // len(times)], times[kinds % len(times)], of_word
