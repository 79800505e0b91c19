"""Remembering the ids of words, so that a model runs only on words that are new."""

import numpy as np

from beamtok.arrays import Int32s
from beamtok.buffers import with_room
from beamtok.kernels import short_text
from beamtok.kernels.short_text import ROOM
from beamtok.ragged import Ragged
from beamtok.tokenizers.lexicon import Lexicon
from beamtok.tokenizers.models.bpe import Bpe
from beamtok.tokenizers.models.merges import workspace
from beamtok.tokenizers.normalizer import collapse_table, order_table
from beamtok.tokenizers.pre_tokenizer import scanner_for

# At either of these the cache starts afresh. Any more words would double its table to 128 MB.
_MOST_WORDS, _MOST_BYTES = 1_000_000, 160 << 20


class WordCache:
    """For one thread at a time."""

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
