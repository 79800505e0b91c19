"""Running a BPE model on our kernels: added tokens, normalizer, pre_tokenizer, word cache."""

import functools
from collections import Counter
from collections.abc import Callable

import numpy as np

from beamtok.kernels.gather import SLACK
from beamtok.ragged import Ragged
from beamtok.tokenizers.added_tokens import AddedTokenMatcher
from beamtok.tokenizers.models import byte_names
from beamtok.tokenizers.models.bpe import ABSENT, Bpe
from beamtok.tokenizers.models.engine import Encoded, Engine
from beamtok.tokenizers.models.word_cache import WordCache
from beamtok.tokenizers.normalizer import Normalizer


class BpeEngine(Engine):
    name = "beamtok"
    model: Bpe

    def __init__(self, model: Bpe) -> None:
        self.model = model
        self.normalizer = model.normalizer
        self.special_ids = frozenset(token.id for token in model.added if token.special)
        self._raw_tokens = AddedTokenMatcher(
            [token for token in model.added if not token.normalized]
        )
        self._normalized_tokens = AddedTokenMatcher(
            [token for token in model.added if token.normalized]
        )
        self._always_cuts = not all(token.special for token in model.added)
        self._merges_reach_specials = bool(np.isin(model.merges.results, [*self.special_ids]).any())
        # A thread borrows a cache for each call, so caches outlive the threads that warmed them.
        self._idle_caches: list[WordCache] = []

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
        return byte_names.readable(token, {} if token_id in self.special_ids else markers)

    def encode(self, texts: Ragged, allow_special: bool) -> Encoded:
        if not len(texts.values):  # As around the regions of plain DNA.
            return Encoded(Ragged(np.zeros(0, np.int32), texts.offsets))
        losses: Counter[str] = Counter()
        model = self.model

        def around(
            tokens: AddedTokenMatcher, texts: Ragged, encode: Callable[[Ragged], Ragged]
        ) -> Ragged:
            if not any(allow_special or not token.special for token in tokens.tokens):
                return encode(texts)
            segments = tokens.cut(texts, allow_special)
            with segments.faults_by_text():
                encoded = encode(segments.texts)
            return encoded if segments.texts is texts else segments.rejoin(encoded)

        def normalize_and_encode(texts: Ragged) -> Ragged:
            if not self._normalized_tokens.tokens:
                return encode_words(model.normalizer.apply(texts, prefix_space=model.prefix_space))
            return around(self._normalized_tokens, model.normalizer.apply(texts), prefix_and_encode)

        def prefix_and_encode(texts: Ragged) -> Ragged:
            return encode_words(Normalizer().apply(texts, prefix_space=model.prefix_space))

        def encode_words(texts: Ragged) -> Ragged:
            if model.lacks_bytes:
                present = np.flatnonzero(model.byte_ids != ABSENT).astype(np.uint8).tobytes()
                losses["dropped_bytes"] += len(texts.values.tobytes().translate(None, present))
            cache = self._borrow_cache()
            ids = cache.encode(*model.pre_tokenizer.split(texts))
            self._idle_caches.append(cache)
            return ids

        ids = around(self._raw_tokens, texts, normalize_and_encode)
        if self._merges_reach_specials:
            losses += self.count_control_ids(ids, None, allow_special)
        return Encoded(ids, losses=+losses)

    def encode_one(self, text: bytes, allow_special: bool) -> list[int]:
        ids = None
        if not (allow_special or self._always_cuts) or not self._may_hold_added_token(text):
            cache = self._borrow_cache()
            ids = cache.encode_short(text)
            self._idle_caches.append(cache)
        return super().encode_one(text, allow_special) if ids is None else ids

    def decode(self, ids: Ragged) -> Ragged:
        texts = self._spellings.join(ids)
        if self.model.characters:
            texts = self.model.characters.spelling.unmark(texts)
        if self.model.prefix_space and len(texts.values):
            starts, ends = texts.offsets[:-1], texts.offsets[1:]
            spaced = (texts.values.take(starts, mode="clip") == ord(" ")) & (starts < ends)
            texts = texts.spans(starts + spaced, ends)
        return texts

    def _may_hold_added_token(self, text: bytes) -> bool:
        rewritten = self._normalized_tokens.tokens and self.normalizer != Normalizer()
        return bool(rewritten) or any(opening in text for opening in self._openings)

    @functools.cached_property
    def _spellings(self) -> Ragged:
        """The tokens with the spare bytes that `join` would otherwise add on every call."""
        return Ragged(np.pad(self.model.tokens.values, (0, SLACK)), self.model.tokens.offsets)

    @functools.cached_property
    def _openings(self) -> set[bytes]:
        return {token.content.encode()[:2] for token in self.model.added}

    def _borrow_cache(self) -> WordCache:
        try:
            return self._idle_caches.pop()
        except IndexError:
            return WordCache(self.model)
