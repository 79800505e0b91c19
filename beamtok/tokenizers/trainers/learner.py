"""The merge learner: finds the commonest pair of symbols in weighted words, and merges it."""

import numpy as np

from beamtok.arrays import Int64s
from beamtok.buffers import with_room
from beamtok.kernels import learn
from beamtok.kernels.heap import Heap
from beamtok.ragged import Ragged

_LEAST_STARTING_LIMIT = 3  # Hugging Face joins two single symbols under any limit.


class Learner:
    """Follows the rules of Hugging Face's `BpeTrainer`, with 64-bit counts.

    `lengths` has an item for every id that is or will be in use. Those of the starting symbols are
    filled in, and NEVER_MERGES keeps a symbol out of all pairs.
    Pairs whose count is below `floor` are ignored. If the counts are weighted, so are pairs that
    are in the text fewer than `fewest` times, by the words' `occurrences`.
    """

    def __init__(
        self,
        words: Ragged,
        counts: Int64s,
        lengths: Int64s,
        floor: int,
        length_limit: int | None,
        occurrences: Int64s | None = None,
        fewest: int = 0,
    ) -> None:
        self.tokens = int(counts @ words.lengths)  # In the whole corpus, as it is merged so far.
        self._floor, self._fewest = floor, fewest
        self._occurrences = occurrences if fewest > 1 else None
        self._length_limit = min(length_limit or learn.NEVER_MERGES, learn.NEVER_MERGES)
        lengths = np.append(lengths, learn.NEVER_MERGES)
        self._corpus = _lay_out(words, counts, lengths, share_weights=self._occurrences is None)
        cells, kinds = len(self._corpus.cells) // 2, 2 * len(self._corpus.lengths) + 1
        # The lists and `met` are sized for the worst case, but only pages in use take memory.
        self._neighbours = learn.Neighbours(
            weights=np.zeros(kinds, np.int64),
            sizes=np.zeros(kinds, np.int64),
            distinct=np.empty(kinds, np.int32),
            met=np.empty(2 * cells, np.int32),
        )
        self._pairs = learn.Pairs(
            slots=np.zeros(1 << 16, np.int64),
            heap=Heap(np.zeros(0, np.int64), np.zeros(1, np.int64)),
            lists=np.empty(6 * cells, np.int32),
            used=np.zeros(2, np.int64),
        )
        position, limit = 0, max(self._length_limit, _LEAST_STARTING_LIMIT)
        while position != learn.NO_PAIR:
            self._grow()
            position = learn.count_pairs(self._corpus, self._pairs, position, limit)
        cursors = np.zeros(len(self._pairs.slots) // 2, np.int64)
        learn.list_pairs(self._corpus, self._pairs, self._floor, limit, cursors)
        self._best = (0, 0)

    @property
    def ran_out(self) -> bool:
        return self._best[0] == learn.NO_PAIR

    def pop_best(self) -> tuple[int, int] | None:
        """Take the commonest pair, the smallest on ties. It stays apart unless `merge` follows."""
        if self._occurrences is None:
            self._best = learn.pop_best(self._pairs, self._floor)
        else:
            self._best = learn.pop_best_occurring(
                self._corpus, self._pairs, self._floor, self._occurrences, self._fewest
            )
        return None if self.ran_out else divmod(self._best[0], 1 << 32)

    def merge(self, token: int) -> None:
        """Replace the pair last taken by `token`, an id that is in no word yet."""
        while 4 * (self._pairs.used.item(0) + len(self._neighbours.sizes)) > len(self._pairs.slots):
            self._grow()
        pair, start = self._best
        self.tokens -= learn.merge_pair(
            self._corpus,
            self._pairs,
            self._neighbours,
            pair,
            start,
            token,
            self._floor,
            self._length_limit,
        )

    def _grow(self) -> None:
        slots = np.zeros(2 * len(self._pairs.slots), np.int64)
        learn.move_pairs(self._pairs.slots, slots)
        entries, size = self._pairs.heap
        heap = Heap(with_room(entries[: 3 * size[0]], 3 * (len(slots) // 4 + 1)), size)
        self._pairs = self._pairs._replace(slots=slots, heap=heap)


def _lay_out(words: Ragged, counts: Int64s, lengths: Int64s, share_weights: bool) -> learn.Corpus:
    if share_weights:  # The distinct ones are few, and stay in the CPU's cache.
        weights, weight_of_word = np.unique(counts, return_inverse=True)
    else:
        weights, weight_of_word = counts.copy(), np.arange(len(counts))
    cells = np.zeros(2 * (len(words.values) + len(words) + 2), np.int32)
    corpus = learn.Corpus(cells, weights, lengths)
    learn.lay_out(corpus, words.values, words.offsets, weight_of_word)
    return corpus
