"""Running a BPE model on our kernels: added tokens, normalizer, pre-tokenizer, word cache."""

import functools
from collections import Counter
from collections.abc import Callable

import numpy as np

from beamtok.arrays import Int32s, with_room
from beamtok.kernels import short_text
from beamtok.kernels.gather import SLACK
from beamtok.kernels.short_text import ROOM
from beamtok.ragged import Ragged
from beamtok.tokenizers.added_tokens import AddedTokenMatcher
from beamtok.tokenizers.lexicon import Lexicon
from beamtok.tokenizers.models import byte_names
from beamtok.tokenizers.models.bpe import ABSENT, Bpe, workspace
from beamtok.tokenizers.models.engine import Encoded, Engine
from beamtok.tokenizers.normalizer import Normalizer, collapse_table, order_table
from beamtok.tokenizers.pre_tokenizer import scanner_for

# At either of these the cache starts afresh. Any more words would double its table to 128 MB.
_MOST_WORDS, _MOST_BYTES = 1_000_000, 160 << 20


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

    def _borrow_cache(self) -> "WordCache":
        try:
            return self._idle_caches.pop()
        except IndexError:
            return WordCache(self.model)


class WordCache:
    """Remembers the ids of words, so that the model runs only on new ones. For one thread at a time."""

    def __init__(self, model: Bpe) -> None:
        self._model = model
        self._short_ids = np.empty(ROOM, np.int32)
        self._short_encoder: short_text.Encoder | None = None
        self._clear()

    def encode(self, words: Ragged, rows: Int32s) -> Ragged:
        """Return the ids of each row of words."""
        size = self._lexicon.nbytes + self._ids.nbytes
        if len(self._lexicon) > _MOST_WORDS or size > _MOST_BYTES:
            self._clear()
        known = len(self._lexicon)
        numbers = self._lexicon.add(words)
        self._remember(known, self._model.encode_words(self._lexicon.words(known)))
        # A byte gives one id at most, unless markers are added.
        most = None if self._model.characters else len(words.values)
        return Ragged(self._ids, self._offsets).join(Ragged(numbers, rows), most)

    def encode_short(self, text: bytes) -> list[int] | None:
        """Encode a whole text in one compiled call, if it is short and needs nothing unusual."""
        if len(text) > short_text.LONGEST:
            return None
        encoder = self._short_encoder = self._short_encoder or self._make_short_encoder()
        if encoder is None:
            return None
        count = short_text.encode_short(encoder, np.frombuffer(text, np.uint8), self._short_ids)
        ids: list[int] = self._short_ids[:count].tolist() if count >= 0 else []
        return None if count == short_text.NEEDS_BATCH_PATH else ids

    def _clear(self) -> None:
        self._lexicon = Lexicon()
        self._ids, self._offsets = np.zeros(0, np.int32), np.zeros(1, np.int32)
        whole = self._model.ordinary_ids if self._model.ignore_merges else np.zeros(0, np.int32)
        self._lexicon.add(self._model.tokens.take(whole))
        self._remember(0, Ragged.singles(whole))

    def _remember(self, first: int, ids: Ragged) -> None:
        start, last = self._offsets[first], first + len(ids)
        self._ids = with_room(self._ids, start + len(ids.values) + ROOM)
        self._offsets = with_room(self._offsets, last + 1 + ROOM)
        self._ids[start : start + len(ids.values)] = ids.values
        self._offsets[first : last + 1] = start + ids.offsets
        self._short_encoder = None  # Its arrays may have moved.

    def _make_short_encoder(self) -> short_text.Encoder | None:
        model, form = self._model, self._model.normalizer.unicode
        scanner = len(model.pre_tokenizer.patterns) == 1 and scanner_for(
            model.pre_tokenizer.patterns[0]
        )
        if not scanner:
            return None
        self._lexicon.reserve(2 * ROOM, 2 * ROOM)
        cells, wide_cells = workspace(ROOM)
        return short_text.Encoder(
            orders=np.zeros(0, np.uint8) if form == "none" else order_table(form),
            collapses=collapse_table(model.normalizer.whitespace),
            prefix_space=model.prefix_space,
            scanner=scanner,
            byte_ids=model.byte_ids[: 0 if model.characters or model.lacks_bytes else None],
            merges=model.merges.table,
            cells=cells,
            wide_cells=wide_cells,
            words=self._lexicon.table,
            word_ids=self._ids,
            word_id_offsets=self._offsets,
            scratch_bytes=np.empty(2 * ROOM, np.uint8),
            scratch=np.empty(2 * ROOM, np.int32),
        )
