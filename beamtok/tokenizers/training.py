"""Learning a BPE model from word counts."""

import dataclasses
from collections.abc import Callable

import numpy as np

from beamtok.arrays import Int64s
from beamtok.configs.schema import Config, Model
from beamtok.kernels.learn import NEVER_MERGES
from beamtok.tokenizers.bpe import Bpe
from beamtok.tokenizers.counts import WordCounts
from beamtok.tokenizers.learner import Learner
from beamtok.tokenizers.merges import Merges
from beamtok.tokenizers.ragged import Ragged
from beamtok.tokenizers.vocabulary import are_whole_words, starting_model

Progress = Callable[[int], None]  # Is told the vocabulary's size now and then.
_REPORT_EVERY = 100


@dataclasses.dataclass(frozen=True)
class Learned:
    model: Bpe
    compression: list[tuple[int, float]]  # Vocabulary size, and bytes per token at that size.


def learn_bpe(counts: WordCounts, config: Config, progress: Progress = lambda _: None) -> Learned:
    text_bytes = int(counts.counts @ counts.words.lengths)
    model, pieces = starting_model(counts, config)
    whole = are_whole_words(model, pieces.words)
    whole_tokens = int(pieces.counts[whole].sum())
    pieces = pieces.take(~whole) if whole_tokens else pieces
    learner = Learner(
        model.spell(pieces.words),
        pieces.counts,
        _symbol_lengths(model, config.model.vocab_size),
        config.model.min_frequency,
        config.model.max_token_length,
    )
    return _merge(
        model,
        learner,
        config.model,
        lambda: text_bytes / max(1, learner.tokens + whole_tokens),
        progress,
    )


def _symbol_lengths(model: Bpe, vocab_size: int) -> Int64s:
    lengths = np.full(vocab_size, NEVER_MERGES)
    if model.characters:
        units = np.array(model.characters.units)
        tokens = model.tokens.take(units)
        lengths[units] = tokens.where(tokens.values & 0xC0 != 0x80).lengths
    else:
        lengths[model.ordinary_ids] = model.tokens.lengths[model.ordinary_ids]
    return lengths


def _merge(
    model: Bpe, learner: Learner, settings: Model, ratio: Callable[[], float], progress: Progress
) -> Learned:
    tokens: list[bytes] = model.tokens.to_binary().to_pylist()
    whole_words = model.characters.whole_words if model.characters else ()
    unmerged = {tokens[token_id]: token_id for token_id in whole_words}
    # Above all, no merge may spell a special token, or corpus text could produce its id.
    taken = set(tokens) - set(unmerged)
    if model.characters:
        taken |= {name.encode() for name in model.characters.spelling.markers.values()}
    target = settings.target_compression if settings.stop_at_target else None
    merges, compression = [], {len(tokens): ratio()}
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
        if len(tokens) % _REPORT_EVERY == 0:
            compression[len(tokens)] = ratio()
            progress(len(tokens))
    compression[len(tokens)] = ratio()
    learned = dataclasses.replace(
        model, tokens=Ragged.from_texts(tokens), merges=Merges.from_triples(merges)
    )
    return Learned(learned, list(compression.items()))
