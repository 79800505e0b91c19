"""Running byte-level BPE, or one of our own alphabets, on our kernels."""

import functools
from collections import Counter

import numpy as np

from beamtok.arrays import Flags
from beamtok.kernels.gather import SLACK
from beamtok.ragged import Ragged
from beamtok.tokenizers.models import byte_names
from beamtok.tokenizers.models.bpe import ABSENT, Bpe
from beamtok.tokenizers.models.engine import Encoded
from beamtok.tokenizers.models.superwords import PhraseCache, Stages
from beamtok.tokenizers.models.word_cache import CachedEngine, WordCache
from beamtok.tokenizers.normalizer import Normalizer
from beamtok.tokenizers.normalizer_steps import AtStart, Ours, Spaces, in_turn


class BpeEngine(CachedEngine):
    model: Bpe

    def __init__(self, model: Bpe) -> None:
        super().__init__(model.added, model.pre_tokenizer)
        self.model, self.normalizer = model, model.normalizer
        self._merges_reach_specials = bool(np.isin(model.merges.results, [*self.special_ids]).any())
        # Unless tokens are matched in between, one pass both normalizes and adds the prefix.
        self._early, self._late = Normalizer(), model.normalizer
        if self._normalized_tokens.tokens:
            self._early, self._late = self._late, self._early
        self._rewrites_tokens = self._early != Normalizer()

    @functools.cached_property
    def tokens(self) -> list[str]:
        if self.model.characters:
            return list(map(self.piece, range(self.size)))
        return self.model.names()

    @property
    def size(self) -> int:
        return len(self.model.tokens)

    def piece(self, token_id: int) -> str:
        markers = self.model.characters.spelling.markers if self.model.characters else {}
        token = self.model.tokens.slice(token_id, token_id + 1).values.tobytes()
        is_added = token_id in self.special_ids or token_id in self.model.only_added
        return byte_names.readable(token, {} if is_added else markers)

    def encode(self, texts: Ragged, allow_special: bool) -> Encoded:
        encoded = super().encode(texts, allow_special)
        if self._merges_reach_specials:
            encoded.losses.update(self.count_control_ids(encoded.ids, None, allow_special))
        return encoded

    def can_cut(self, texts: Ragged, allow_special: bool) -> bool:
        # In a long phrase, what lies beyond the span can decide which words are joined.
        may_join = self._superwords and self._superwords.may_join(texts.slice(1, 3))
        return not may_join and super().can_cut(texts, allow_special)

    def decode(self, ids: Ragged) -> Ragged:
        texts = self._spellings.join(ids)
        if self.model.characters:
            texts = self.model.characters.spelling.unmark(texts)
        if self.model.prefix_space and len(texts.values):
            starts, ends = texts.offsets[:-1], texts.offsets[1:]
            spaced = (texts.values.take(starts, mode="clip") == ord(" ")) & (starts < ends)
            texts = texts.spans(starts + spaced, ends)
        return texts

    def _normalize(self, texts: Ragged, at_start: Flags) -> Ragged:
        return self._early.apply(texts)

    def _prepare(self, texts: Ragged, at_start: Flags) -> Ragged:
        if self.model.prefix_once and not at_start.all():
            return in_turn([Ours(self._late), AtStart(Spaces(prefix=True))], texts, at_start)
        return self._late.apply(texts, prefix_space=self.model.prefix_space)

    def _encode_rows(self, cache: WordCache, texts: Ragged, losses: Counter[str]) -> Ragged:
        if self.model.lacks_bytes:
            present = np.flatnonzero(self.model.byte_ids != ABSENT).astype(np.uint8).tobytes()
            losses["dropped_bytes"] += len(texts.values.tobytes().translate(None, present))
        return cache.encode(*self.pre_tokenizer.split(texts, any_length=bool(self._superwords)))

    def _encode_short(self, cache: WordCache, text: bytes, allow_special: bool) -> list[int] | None:
        tokens = self._normalized_tokens
        if tokens.applies(allow_special) and (
            self._rewrites_tokens or tokens.may_match(text, True)
        ):
            return None
        return cache.encode_short(text)

    def _new_cache(self) -> WordCache:
        if self._superwords:
            return PhraseCache(self.model, self._superwords)
        return WordCache(self.model.encode_words, self.model)

    @functools.cached_property
    def _superwords(self) -> Stages | None:
        stages = Stages.of(self.model)
        return stages if stages and len(stages.late) else None

    @functools.cached_property
    def _spellings(self) -> Ragged:
        """The tokens with the spare bytes that `join` would otherwise add on every call."""
        return Ragged(np.pad(self.model.tokens.values, (0, SLACK)), self.model.tokens.offsets)
