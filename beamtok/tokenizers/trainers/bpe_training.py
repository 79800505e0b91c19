"""Learning a BPE model from word counts, in stages that each continue the merges of the last."""

import dataclasses
from collections.abc import Callable

import numpy as np

from beamtok.arrays import Int64s
from beamtok.configs.schema import Config, Model
from beamtok.kernels.learn import NEVER_MERGES
from beamtok.ragged import Ragged, starts_character
from beamtok.tokenizers.models.bpe import Bpe, Merges
from beamtok.tokenizers.models.superwords import encode_phrases
from beamtok.tokenizers.trainers.extension import Base
from beamtok.tokenizers.trainers.learner import Learner, Symbols
from beamtok.tokenizers.trainers.parity import Parity, ParityLearner
from beamtok.tokenizers.trainers.vocabulary import are_whole_words, starting_model
from beamtok.tokenizers.trainers.word_counts import WordCounts

Progress = Callable[[int], None]  # Is told now and then how many tokens have been added.
_MOST_WORDS = 4  # In a superword.
_REPORT_EVERY = 100
_FLOOR_DIVISOR = 200
_HIGHEST_COUNT = 2**63 - 1


@dataclasses.dataclass(frozen=True)
class TrainingText:
    """Superwords need `phrases`. With `parity`, both tables have languages."""

    words: WordCounts
    phrases: WordCounts | None = None
    parity: Parity | None = None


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

    def first(self, size: int) -> Learned:
        """Return what training would have given had it stopped at `size`. For byte alphabets."""
        tokens = self.model.tokens.slice(0, min(size, len(self.model.tokens)))
        merges = self.model.merges.take(self.model.merges.results < size)
        model = dataclasses.replace(self.model, tokens=tokens, merges=merges)
        return Learned(model, {at: ratio for at, ratio in self.ratios.items() if at <= size})


def learn_bpe(text: TrainingText, config: Config, base: Base | None, progress: Progress) -> Learned:
    """Learn merges from scratch, or continue those of `base`."""
    size, superwords = config.model.vocab_size, config.model.superwords
    if base:
        model, pieces = base.starting_model(text.words, config), text.words
    else:
        model, pieces = starting_model(text.words, config)
    learned, parity_from = Learned(model, {}), len(model.tokens) + config.mixture.parity_after
    stage = _Stage(pieces, text.words.text_bytes, config.model, text.parity, parity_from, progress)
    if base:
        stage = dataclasses.replace(stage, may_add=base.token_filter(model, config))
    if not (base and superwords):  # Such a base is past its first stage.
        learned = stage.learn(learned, size - superwords)
        size = len(learned.model.tokens) + superwords
    if phrases := text.phrases:
        stage = dataclasses.replace(stage, counts=phrases, text_bytes=phrases.text_bytes)
        learned = dataclasses.replace(stage, joins_words=True).learn(learned, size)
    return learned


@dataclasses.dataclass(frozen=True)
class _Stage:
    """Learns from one table of counts."""

    counts: WordCounts
    text_bytes: int
    settings: Model
    parity: Parity | None
    parity_from: int  # A size of the vocabulary.
    progress: Progress
    joins_words: bool = False
    may_add: Callable[[bytes], bool] | None = None

    def learn(self, learned: Learned, size: int) -> Learned:
        if not self.parity or size <= self.parity_from:
            return self._merge_commonest(learned, size)
        if len(learned.model.tokens) < self.parity_from:
            learned = self._merge_commonest(learned, self.parity_from)
        return self._merge_for_parity(learned, size, self.parity)

    def _merge_commonest(self, learned: Learned, size: int) -> Learned:
        spelled = self._spell(learned.model, self.counts)
        # Tracking rare pairs is most of the work, and it is wasted unless the common ones run out.
        likely_floor = self.text_bytes // (_FLOOR_DIVISOR * self.settings.vocab_size)
        lowest_floor = min(self._fewest * spelled.pieces.lightest, _HIGHEST_COUNT)
        for floor in dict.fromkeys([max(likely_floor, lowest_floor), lowest_floor]):
            symbols = self._symbols(learned.model)
            learner = self._learner(spelled, symbols, floor)
            merged = self._merge(learned, learner, symbols, size)
            if not learner.ran_out:
                break
        return merged

    def _merge_for_parity(self, learned: Learned, size: int, parity: Parity) -> Learned:
        model, languages = learned.model, self.counts.by_language(parity.languages)
        symbols, texts = self._symbols(model), []
        for counts in [*languages, *parity.parallel]:
            spelled = self._spell(model, counts)
            # There is no floor, as a pair that is rare here may be another language's choice.
            learner = self._learner(spelled, symbols, floor=1, follows=True)
            texts.append((learner, np.flatnonzero(np.bincount(spelled.ids.values)).tolist()))
        text_bytes = [counts.text_bytes for counts in languages]
        return self._merge(learned, ParityLearner(texts, text_bytes, parity.ratios), symbols, size)

    @property
    def _fewest(self) -> int:
        return min(max(self.settings.min_frequency, 1), _HIGHEST_COUNT)

    def _spell(self, model: Bpe, counts: WordCounts) -> _Spelled:
        whole = are_whole_words(model, counts.words)
        whole_tokens = int(counts.counts[whole].sum())
        pieces = counts.take(~whole) if whole_tokens else counts
        if self.joins_words:
            return _Spelled(pieces, encode_phrases(model, pieces.words), whole_tokens)
        encode = model.encode_words if len(model.merges) else model.spell
        return _Spelled(pieces, encode(pieces.words), whole_tokens)

    def _symbols(self, model: Bpe) -> Symbols:
        lengths = _symbol_lengths(model, self.settings.vocab_size)
        names = model.names() if self.parity else None
        return Symbols(lengths, self.settings.max_token_length, names)

    def _learner(
        self, spelled: _Spelled, symbols: Symbols, floor: int, follows: bool = False
    ) -> Learner:
        pieces, fewest = spelled.pieces, self._fewest
        learner = Learner(
            spelled.ids,
            pieces.counts,
            symbols,
            floor,
            occurrences=pieces.unweighted if floor < fewest else pieces.occurrences,
            fewest=fewest,
            most_for_one=max(pieces.usual_weight, pieces.lightest),
            follows=follows,
        )
        learner.tokens += spelled.whole_tokens
        return learner

    def _merge(
        self, learned: Learned, learner: Learner | ParityLearner, symbols: Symbols, size: int
    ) -> Learned:
        model, text_bytes = learned.model, self.text_bytes
        tokens: list[bytes] = model.tokens.to_binary().to_pylist()
        whole_words = model.characters.whole_words if model.characters else ()
        unmerged = {tokens[token_id]: token_id for token_id in whole_words}
        # Above all, no merge may spell a special token, or corpus text could produce its id.
        taken = set(tokens) - set(unmerged)
        if model.characters:
            taken |= {name.encode() for name in model.characters.spelling.markers.values()}
        target = self.settings.target_compression if self.settings.stop_at_target else None
        merges, ratios = [], dict(learned.ratios)
        ratio = ratios.setdefault(len(tokens), text_bytes / (learner.tokens or 1))
        while len(tokens) < size and not (target and ratio >= target):
            if not (pair := learner.pop_best()):
                break
            token = tokens[pair[0]] + tokens[pair[1]]
            if token in taken or (self.joins_words and len(token.split()) > _MOST_WORDS):
                continue
            if self.may_add and not self.may_add(token):
                continue
            taken.add(token)
            token_id = unmerged.get(token, len(tokens))
            if token_id == len(tokens):
                tokens.append(token)
            if self.parity:
                symbols.add(token_id, token)
            learner.merge(token_id)
            merges.append((*pair, token_id))
            ratio = ratios[len(tokens)] = text_bytes / (learner.tokens or 1)
            if len(tokens) % _REPORT_EVERY == 0:
                self.progress(_REPORT_EVERY)
        all_merges = model.merges.followed_by(Merges.from_triples(merges))
        model = dataclasses.replace(model, tokens=Ragged.from_texts(tokens), merges=all_merges)
        return Learned(model, ratios)


@dataclasses.dataclass(frozen=True)
class _Spelled:
    pieces: WordCounts
    ids: Ragged  # Of each piece, as it is merged so far.
    whole_tokens: int  # Of the words that have an id of their own, and are not among the pieces.


def _symbol_lengths(model: Bpe, vocab_size: int) -> Int64s:
    lengths = np.full(vocab_size, NEVER_MERGES)
    if model.characters:
        units = np.array(model.characters.units)
        tokens = model.tokens.take(units)
        lengths[units] = tokens.where(starts_character(tokens.values)).lengths
    else:
        lengths[model.ordinary_ids] = model.tokens.lengths[model.ordinary_ids]
    return lengths
