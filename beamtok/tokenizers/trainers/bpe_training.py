"""Learning a BPE model from word counts."""

import dataclasses
from collections.abc import Callable

import numpy as np

from beamtok.arrays import Int64s
from beamtok.configs.schema import Config, Model
from beamtok.kernels.learn import NEVER_MERGES
from beamtok.ragged import Ragged, starts_character
from beamtok.tokenizers.models.bpe import Bpe
from beamtok.tokenizers.models.merges import Merges
from beamtok.tokenizers.trainers.learner import Learner
from beamtok.tokenizers.trainers.vocabulary import are_whole_words, starting_model
from beamtok.tokenizers.trainers.word_counts import WordCounts

Progress = Callable[[int], None]  # Is told now and then how many tokens have been added.
_REPORT_EVERY = 100
_FLOOR_DIVISOR = 200
_HIGHEST_COUNT = 2**63 - 1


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
    model: Bpe, learner: Learner, settings: Model, totals: tuple[int, int], progress: Progress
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
