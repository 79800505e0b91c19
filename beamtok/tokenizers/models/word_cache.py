"""What all models share on our kernels: added tokens, words, and a cache of their ids."""

import abc
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from beamtok.arrays import Flags, Int32s, with_room
from beamtok.kernels import short_text
from beamtok.kernels.short_text import ROOM
from beamtok.ragged import Ragged
from beamtok.tokenizers.added_tokens import AddedToken, AddedTokenMatcher
from beamtok.tokenizers.lexicon import Lexicon
from beamtok.tokenizers.models.bpe import Bpe, workspace
from beamtok.tokenizers.models.engine import Encoded, Engine
from beamtok.tokenizers.normalizer import collapse_table, order_table
from beamtok.tokenizers.pre_tokenizer import PreTokenizer

# At either of these the cache starts afresh. Any more words would double its table to 64 MB.
_MOST_WORDS, _MOST_BYTES = 1_000_000, 160 << 20


class CachedEngine(Engine):
    """Cuts at added tokens, normalizes, cuts at normalized ones, prepares, splits and looks up."""

    name = "beamtok"

    def __init__(self, added: Sequence[AddedToken], pre_tokenizer: PreTokenizer) -> None:
        self.pre_tokenizer = pre_tokenizer
        self.special_ids = frozenset(token.id for token in added if token.special)
        self._raw_tokens = AddedTokenMatcher([token for token in added if not token.normalized])
        self._normalized_tokens = AddedTokenMatcher([token for token in added if token.normalized])
        self.added_tokens = self._raw_tokens, self._normalized_tokens
        # A thread borrows a cache for each call, so caches outlive the threads that warmed them.
        self._idle_caches: list[WordCache] = []

    def encode(self, texts: Ragged, allow_special: bool) -> Encoded:
        if not len(texts.values):  # As around the regions of plain DNA.
            return Encoded(Ragged(np.zeros(0, np.int32), texts.offsets))
        losses: Counter[str] = Counter()

        def around(
            tokens: AddedTokenMatcher,
            texts: Ragged,
            at_start: Flags,
            encode: Callable[[Ragged, Flags], Ragged],
        ) -> Ragged:
            if not tokens.applies(allow_special):
                return encode(texts, at_start)
            segments = tokens.cut(texts, allow_special)
            firsts = np.zeros(len(segments.texts), bool)
            firsts[segments.rows[:-1]] = at_start
            with segments.faults_by_text():
                encoded = encode(segments.texts, firsts)
            return encoded if segments.texts is texts else segments.rejoin(encoded)

        def normalize_and_encode(texts: Ragged, at_start: Flags) -> Ragged:
            return around(
                self._normalized_tokens, self._normalize(texts, at_start), at_start, encode_rows
            )

        def encode_rows(texts: Ragged, at_start: Flags) -> Ragged:
            cache = self._borrow_cache()
            ids = self._encode_rows(cache, self._prepare(texts, at_start), losses)
            self._idle_caches.append(cache)
            return ids

        ids = around(self._raw_tokens, texts, np.ones(len(texts), bool), normalize_and_encode)
        return Encoded(ids, losses=+losses)

    def encode_one(self, text: bytes, allow_special: bool) -> list[int]:
        ids = None
        if len(text) <= short_text.LONGEST and not self._raw_tokens.may_match(text, allow_special):
            cache = self._borrow_cache()
            ids = self._encode_short(cache, text, allow_special)
            self._idle_caches.append(cache)
        return super().encode_one(text, allow_special) if ids is None else ids

    @abc.abstractmethod
    def _normalize(self, texts: Ragged, at_start: Flags) -> Ragged:
        """`at_start` flags the texts that do not follow an added token."""

    @abc.abstractmethod
    def _prepare(self, texts: Ragged, at_start: Flags) -> Ragged: ...

    @abc.abstractmethod
    def _encode_rows(self, cache: WordCache, texts: Ragged, losses: Counter[str]) -> Ragged: ...

    @abc.abstractmethod
    def _encode_short(self, cache: WordCache, text: bytes, allow_special: bool) -> list[int] | None:
        """Return None if the text needs the path for batches."""

    @abc.abstractmethod
    def _new_cache(self) -> WordCache: ...

    def _borrow_cache(self) -> WordCache:
        try:
            return self._idle_caches.pop()
        except IndexError:
            return self._new_cache()


class WordCache:
    """Remembers the ids of words, so that the model runs only on new ones. For one thread at a time."""

    _ids: Int32s
    _offsets: Int32s
    _remembered: int  # Words, not counting those that the kernel for short texts has encoded.
    _excess: int  # The most by which a word's ids outnumber its bytes.

    def __init__(self, encode_words: Callable[[Ragged], Ragged], model: Bpe) -> None:
        """`model` is for short texts. Their kernel merges new words itself if it has all bytes."""
        self._encode_words, self._model = encode_words, model
        self._short_ids = np.empty(ROOM, np.int32)
        self._short_encoder: short_text.Encoder | None = None
        self._clear()

    def encode(self, words: Ragged, rows: Int32s) -> Ragged:
        """Return the ids of each row of words."""
        size = self._lexicon.nbytes + self._ids.nbytes
        if len(self._lexicon) > _MOST_WORDS or size > _MOST_BYTES:
            self._clear()
        known = len(self._lexicon)
        numbers, self._short_encoder = self._lexicon.add(words), None  # Its arrays may have moved.
        self._encode_from(known)
        most = len(words.values) + self._excess * len(words) if self._excess <= 1 else None
        return Ragged(self._ids, self._offsets).join(Ragged(numbers, rows), most)

    def encode_short(self, text: bytes) -> list[int] | None:
        """Encode a whole text in one compiled call, if it is short and needs nothing unusual."""
        encoder = self._short_encoder = self._short_encoder or self._make_short_encoder()
        if encoder is None or len(text) > short_text.LONGEST:
            return None
        count = short_text.encode_short(encoder, np.frombuffer(text, np.uint8), self._short_ids)
        if count == short_text.HAS_NEW_WORDS:
            self._encode_from(self._remembered)
            return self.encode_short(text)
        return None if count == short_text.NEEDS_BATCH_PATH else self._short_ids[:count].tolist()

    def _encode_from(self, first: int) -> None:
        if len(self._lexicon) > first:
            ids = self._encode_words(new := self._lexicon.words(first))
            self._excess = max(self._excess, int((ids.lengths - new.lengths).max()))
            self._remember(first, ids)

    def _clear(self) -> None:
        self._lexicon, self._excess = Lexicon(), 0
        self._ids, self._offsets = np.zeros(0, np.int32), np.zeros(1, np.int32)
        whole = self._model.ordinary_ids if self._model.ignore_merges else np.zeros(0, np.int32)
        self._lexicon.add(self._model.tokens.take(whole))
        self._remember(0, Ragged.singles(whole))

    def _remember(self, first: int, ids: Ragged) -> None:
        start, last = self._offsets[first], first + len(ids)
        room, word_room = start + len(ids.values) + ROOM, last + 1 + ROOM
        if room > len(self._ids) or word_room > len(self._offsets):
            self._ids = with_room(self._ids, room)
            self._offsets = with_room(self._offsets, word_room)
            self._short_encoder = None
        self._ids[start : start + len(ids.values)] = ids.values
        self._offsets[first : last + 1], self._remembered = start + ids.offsets, last

    def _make_short_encoder(self) -> short_text.Encoder | None:
        model, form = self._model, self._model.normalizer.unicode
        scanner, *others = model.pre_tokenizer.scanners
        if others or not scanner:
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
