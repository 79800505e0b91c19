"""Encoding with merges that join words, whose pattern finds phrases.

Phrases seldom repeat, so caching them gains little. But every merge that joins words ranks after
those that do not. So the early merges can run on words, which are cached, and the late ones on the
ids that these give. All this is read off the model, so it holds for any such `tokenizer.json`.
"""

import dataclasses
import functools

import numpy as np
import regex

from beamtok.arrays import Int32s
from beamtok.errors import BadRows
from beamtok.kernels import short_text
from beamtok.ragged import BATCH_BYTES, Ragged, owners
from beamtok.tokenizers.models.bpe import Bpe, Merges
from beamtok.tokenizers.models.word_cache import WordCache
from beamtok.tokenizers.pre_tokenizer import PreTokenizer

_SPACE = ord(" ")
_ENDS_IN_LETTER = regex.compile(r"[\p{L}\p{M}]\z")


@dataclasses.dataclass(frozen=True)
class Stages:
    early: Bpe  # The model without its late merges.
    late: Merges
    words: PreTokenizer  # Cuts before the spaces that no early merge can cross.

    @classmethod
    def of(cls, model: Bpe) -> Stages | None:
        """Return None if the merges cannot be run in two stages. There may be no late ones."""
        merges, tokens = model.merges, model.tokens
        if model.characters or model.ignore_merges or model.lacks_bytes or merges.ranks is not None:
            return None
        lasts = tokens.values[tokens.offsets[merges.lefts + 1] - 1]
        at_space = tokens.values.take(tokens.offsets[merges.rights], mode="clip") == _SPACE
        joins_words = (
            rank
            for rank in np.flatnonzero(at_space & (lasts > _SPACE)).tolist()
            if _ENDS_IN_LETTER.search(_spelling(model, merges.lefts[rank]).decode(errors="ignore"))
        )
        first = next(joins_words, len(merges))
        early, late = merges.take(slice(first)), merges.take(slice(first, None))
        if np.isin(late.results, [early.lefts, early.rights, early.results], kind="table").any():
            return None
        cuts = np.zeros((256, 256), bool)
        cuts[_SPACE + 1 :, _SPACE] = True
        cuts[lasts[:first][at_space[:first]], _SPACE] = False
        return cls(dataclasses.replace(model, merges=early), late, PreTokenizer.between(cuts))

    def new_cache(self) -> WordCache:
        return WordCache(self.early.encode_words, self.early)

    def encode(self, cache: WordCache, phrases: Ragged) -> Ragged:
        ids = cache.encode(*self.words.split(phrases))
        return self.late.apply(ids) if len(self.late) else ids

    def may_join(self, texts: Ragged) -> bool:
        """Tell whether any text around these two could lead to a token that has part of each."""
        words, rows = self.early.words(texts)
        ids = self.early.encode_words(words).grouped(rows)
        if not ids.lengths.all():
            return False
        left, right = ids.values[ids.offsets[1] - 1 :][:2]
        return _spelling(self.early, left) + _spelling(self.early, right) in self._late_spellings

    @functools.cached_property
    def _late_spellings(self) -> bytes:
        return self.early.tokens.take(self.late.results).surrounded([], [0xFF]).values.tobytes()


class PhraseCache(WordCache):
    """Only the phrases of short texts are cached themselves, as one kernel encodes those whole."""

    def __init__(self, model: Bpe, stages: Stages) -> None:
        super().__init__(model.encode_words, model)
        self._stages, self._words = stages, stages.new_cache()

    def encode(self, words: Ragged, rows: Int32s) -> Ragged:
        if len(words.values) <= short_text.LONGEST:
            return super().encode(words, rows)
        try:
            return self._stages.encode(self._words, words).grouped(rows)
        except BadRows:
            with BadRows.among(owners(rows)):
                raise


def encode_phrases(model: Bpe, phrases: Ragged) -> Ragged:
    """Give the same as `model.encode_words`, and sooner if the phrases have several words."""
    if not (stages := Stages.of(model)):
        return model.encode_words(phrases)
    cache = stages.new_cache()
    return Ragged.concatenate([stages.encode(cache, some) for some in phrases.batches(BATCH_BYTES)])


def _spelling(model: Bpe, token: int) -> bytes:
    return model.tokens.slice(token, token + 1).values.tobytes()
