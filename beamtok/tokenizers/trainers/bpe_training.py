"""Learning a BPE model from word counts."""

import dataclasses
from collections.abc import Callable

import numpy as np

from beamtok.arrays import Int64s, with_room
from beamtok.configs.schema import Config, Model
from beamtok.kernels import learn
from beamtok.kernels.heap import Heap
from beamtok.kernels.learn import NEVER_MERGES
from beamtok.ragged import Ragged, starts_character
from beamtok.tokenizers.models.bpe import Bpe, Merges
from beamtok.tokenizers.trainers.vocabulary import are_whole_words, starting_model
from beamtok.tokenizers.trainers.word_counts import WordCounts

Progress = Callable[[int], None]  # Is told now and then how many tokens have been added.
_REPORT_EVERY = 100
_FLOOR_DIVISOR = 200
_HIGHEST_COUNT = 2**63 - 1
_LEAST_STARTING_LIMIT = 3  # Hugging Face joins two single symbols under any limit.


@dataclasses.dataclass(frozen=True)
class Learned:
    model: Bpe
    ratios: dict[int, float]  # Bytes per token at each size that the vocabulary has had.

    @property
    def compression(self) -> list[tuple[int, float]]:
        """The ratios at the first size, at round ones, and at the last."""
        ends = (min(self.ratios), max(self.ratios))
        return [
            (size, ratio)
            for size, ratio in self.ratios.items()
            if size in ends or size % _REPORT_EVERY == 0
        ]

    def first(self, size: int) -> "Learned":
        """Return what training would have given had it stopped at `size`. For byte alphabets."""
        tokens = self.model.tokens.slice(0, min(size, len(self.model.tokens)))
        merges = self.model.merges.take(self.model.merges.results < size)
        model = dataclasses.replace(self.model, tokens=tokens, merges=merges)
        return Learned(model, {at: ratio for at, ratio in self.ratios.items() if at <= size})


def learn_bpe(counts: WordCounts, config: Config, base: Bpe | None, progress: Progress) -> Learned:
    """Learn merges from scratch, or continue those of `base`."""
    text_bytes = counts.text_bytes
    model, pieces = (base, counts) if base else starting_model(counts, config)
    whole = are_whole_words(model, pieces.words)
    whole_tokens = int(pieces.counts[whole].sum())
    pieces = pieces.take(~whole) if whole_tokens else pieces
    symbols = model.encode_words(pieces.words) if base else model.spell(pieces.words)
    settings = config.model
    lengths = _symbol_lengths(model, settings.vocab_size)
    # Tracking rare pairs is most of the work, and it is wasted unless the common ones run out.
    likely_floor = text_bytes // (_FLOOR_DIVISOR * settings.vocab_size)
    fewest = min(max(settings.min_frequency, 1), _HIGHEST_COUNT)
    lowest_floor = min(fewest * pieces.lightest, _HIGHEST_COUNT)
    for floor in dict.fromkeys([max(likely_floor, lowest_floor), lowest_floor]):
        learner = Learner(
            symbols,
            pieces.counts,
            lengths,
            floor,
            settings.max_token_length,
            pieces.occurrences,
            fewest,
        )
        learned = _merge(model, learner, settings, (text_bytes, whole_tokens), progress)
        if not learner.ran_out:
            break
    return learned


def _symbol_lengths(model: Bpe, vocab_size: int) -> Int64s:
    lengths = np.full(vocab_size, NEVER_MERGES)
    if model.characters:
        units = np.array(model.characters.units)
        tokens = model.tokens.take(units)
        lengths[units] = tokens.where(starts_character(tokens.values)).lengths
    else:
        lengths[model.ordinary_ids] = model.tokens.lengths[model.ordinary_ids]
    return lengths


def _merge(
    model: Bpe, learner: "Learner", settings: Model, totals: tuple[int, int], progress: Progress
) -> Learned:
    text_bytes, whole_tokens = totals

    def ratio() -> float:
        return text_bytes / max(1, learner.tokens + whole_tokens)

    tokens: list[bytes] = model.tokens.to_binary().to_pylist()
    whole_words = model.characters.whole_words if model.characters else ()
    unmerged = {tokens[token_id]: token_id for token_id in whole_words}
    # Above all, no merge may spell a special token, or corpus text could produce its id.
    taken = set(tokens) - set(unmerged)
    if model.characters:
        taken |= {name.encode() for name in model.characters.spelling.markers.values()}
    target = settings.target_compression if settings.stop_at_target else None
    merges, ratios = [], {len(tokens): ratio()}
    while len(tokens) < settings.vocab_size and not (target and ratio() >= target):
        if not (pair := learner.pop_best()):
            break
        token = tokens[pair[0]] + tokens[pair[1]]
        if token in taken:
            continue
        taken.add(token)
        token_id = unmerged.get(token, len(tokens))
        if token_id == len(tokens):
            tokens.append(token)
        learner.merge(token_id)
        merges.append((*pair, token_id))
        ratios[len(tokens)] = ratio()
        if len(tokens) % _REPORT_EVERY == 0:
            progress(_REPORT_EVERY)
    all_merges = model.merges.followed_by(Merges.from_triples(merges))
    learned = dataclasses.replace(model, tokens=Ragged.from_texts(tokens), merges=all_merges)
    return Learned(learned, ratios)


class Learner:
    """Merges the commonest pair of symbols, as Hugging Face's `BpeTrainer` does, with 64-bit counts.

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
        self._fewest = fewest
        self._occurrences = counts[:0] if occurrences is None or fewest <= 1 else occurrences
        self._length_limit = min(length_limit or NEVER_MERGES, NEVER_MERGES)
        lengths = np.append(lengths, NEVER_MERGES)
        self._corpus = _lay_out(words, counts, lengths, share_weights=not len(self._occurrences))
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
            floor=floor,
        )
        position, limit = 0, max(self._length_limit, _LEAST_STARTING_LIMIT)
        while position != learn.NO_PAIR:
            self._grow()
            position = learn.count_pairs(self._corpus, self._pairs, position, limit)
        cursors = np.zeros(len(self._pairs.slots) // 2, np.int64)
        learn.list_pairs(self._corpus, self._pairs, limit, cursors)
        self._best = (0, 0)

    @property
    def ran_out(self) -> bool:
        return self._best[0] == learn.NO_PAIR

    def pop_best(self) -> tuple[int, int] | None:
        """Take the commonest pair, the smallest on ties. It stays apart unless `merge` follows."""
        self._best = learn.pop_best(self._corpus, self._pairs, self._occurrences, self._fewest)
        return None if self.ran_out else divmod(self._best[0], 1 << 32)

    def merge(self, token: int) -> None:
        """Replace the pair last taken by `token`, an id that is in no word yet."""
        while 4 * (self._pairs.used.item(0) + len(self._neighbours.sizes)) > len(self._pairs.slots):
            self._grow()
        pair, start = self._best
        self.tokens -= learn.merge_pair(
            self._corpus, self._pairs, self._neighbours, pair, start, token, self._length_limit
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
