"""Running WordPiece, Unigram or SentencePiece's BPE on our kernels."""

import functools
from collections import Counter
from collections.abc import Sequence

import numpy as np

from beamtok.arrays import Flags
from beamtok.kernels.subwords import FRAGILE
from beamtok.ragged import Ragged
from beamtok.tokenizers.added_tokens import AddedToken
from beamtok.tokenizers.models.bpe import Bpe
from beamtok.tokenizers.models.decoder import Decoder
from beamtok.tokenizers.models.engine import Encoded
from beamtok.tokenizers.models.subwords import SubwordModel
from beamtok.tokenizers.models.word_cache import CachedEngine, WordCache
from beamtok.tokenizers.normalizer_steps import Step, in_turn
from beamtok.tokenizers.pre_tokenizer import PreTokenizer


class SubwordEngine(CachedEngine):
    """Text goes through `normalizers`, is cut at normalized tokens, and goes through `spacing`."""

    def __init__(
        self,
        model: SubwordModel,
        added: Sequence[AddedToken],
        normalizers: Sequence[Step],
        spacing: Sequence[Step],
        pre_tokenizer: PreTokenizer,
        decoder: Decoder,
    ) -> None:
        super().__init__(added, pre_tokenizer)
        self.subwords, self.decoder = model, decoder
        self.normalizers, self.spacing = normalizers, spacing
        self._is_control = np.zeros(len(decoder.names) + 1, bool)  # The last is for FRAGILE.
        self._is_control[[*self.special_ids - {model.fallback.unknown}]] = True
        self._has_met_controls = False

    @functools.cached_property
    def tokens(self) -> list[str]:
        return list(self.decoder.names)

    def encode(self, texts: Ragged, allow_special: bool) -> Encoded:
        ids, unknown = super().encode(texts, allow_special).ids, self.subwords.fallback.unknown
        if self._has_met_controls:
            return Encoded(ids, losses=self.count_control_ids(ids, unknown, allow_special))
        unknowns = int(np.count_nonzero(ids.values == unknown))
        return Encoded(ids, losses=+Counter(unknown_tokens=unknowns))

    def decode(self, ids: Ragged) -> Ragged:
        return self.decoder.decode(ids)

    def _normalize(self, texts: Ragged, at_start: Flags) -> Ragged:
        return in_turn(self.normalizers, texts, at_start)

    def _prepare(self, texts: Ragged, at_start: Flags) -> Ragged:
        return in_turn(self.spacing, texts, at_start)

    def _encode_rows(self, cache: WordCache, texts: Ragged, losses: Counter[str]) -> Ragged:
        return self.subwords.encode_rows(cache, *self.pre_tokenizer.split(texts))

    def _encode_short(self, cache: WordCache, text: bytes, allow_special: bool) -> list[int] | None:
        for step in self.normalizers:
            text = step.apply_to_one(text)
        if self._normalized_tokens.may_match(text, allow_special):
            return None
        for step in self.spacing:
            text = step.apply_to_one(text)
        ids = cache.encode_short(text)
        return None if ids and FRAGILE in ids else ids

    def _new_cache(self) -> WordCache:
        return WordCache(self._encode_words, Bpe(self.pre_tokenizer))

    def _encode_words(self, words: Ragged) -> Ragged:
        ids = self.subwords.encode_words(words)
        if self._is_control.take(ids.values).any():
            self._has_met_controls = True  # Until then no batch can hold one, so none is searched.
        return ids
