"""Decoding ids as a model gives them, into pieces that add up to what `decode` gives for all."""

import codecs
import functools
import operator
import re
from collections.abc import Collection, Iterable
from typing import Protocol, SupportsIndex

import numpy as np

from beamtok.errors import InputError, UsageError
from beamtok.kernels.characters import END_OF_WORD, UPPER
from beamtok.ragged import Ragged
from beamtok.tokenizers.models.bpe import Bpe
from beamtok.tokenizers.models.decoder import Decoder
from beamtok.tokenizers.models.dna import DnaEngine
from beamtok.tokenizers.models.engine import Engine
from beamtok.tokenizers.models.subword_engine import SubwordEngine

_Utf8 = codecs.getincrementaldecoder("utf-8")
_REPLACEMENT = "\ufffd"
_ESCAPES = dict.fromkeys(range(0xDC80, 0xDD00), _REPLACEMENT)
_UNFINISHED = re.compile(rb"(?s)(?:[\xc0-\xfd]|[\xe0-\xfd].|[\xf0-\xfd]..)\Z")
_BYTE_NAME = re.compile(r"<0x[0-9A-Fa-f]{2}>")
_CONTEXT = 8  # Ids that a library's decoder gets to see before the new ones.


class DecodeStream:
    """The decoder of one sequence. For one thread at a time."""

    def __init__(self, engine: Engine, skipped: Collection[int], oov_as_bases: bool) -> None:
        self._size, self._skipped = engine.size, frozenset(skipped)
        self._start = functools.partial(_speller, engine, oov_as_bases)
        self._speller, self._utf8 = self._start(), _Utf8("replace")

    def step(self, ids: SupportsIndex | Iterable[SupportsIndex]) -> str:
        """Take one id or several, and return the text that no later id can change."""
        tokens = [token for token in self._checked(ids) if token not in self._skipped]
        return self._utf8.decode(b"".join(map(self._speller.push, tokens)))

    def finish(self) -> str:
        """Return whatever was held back, and start a new sequence."""
        rest, self._speller = self._speller.flush(), self._start()
        return self._utf8.decode(rest, final=True)

    def _checked(self, ids: object) -> list[int]:
        given = ids.tolist() if hasattr(ids, "tolist") else ids
        try:
            tokens = [*map(operator.index, given if isinstance(given, Iterable) else [given])]  # type: ignore[arg-type]
        except TypeError as error:
            raise UsageError("`step` takes one integer id, or a list of them.") from error
        for token in tokens:
            if not 0 <= token < self._size:
                raise InputError(
                    f"There is no id {token}: this tokenizer's are 0 to {self._size - 1}."
                )
        return tokens


class _Speller(Protocol):
    """Gives the bytes of `Engine.decode`, a token at a time."""

    def push(self, token: int) -> bytes: ...

    def flush(self) -> bytes: ...


def _speller(engine: Engine, oov_as_bases: bool = False) -> _Speller:
    if isinstance(engine, DnaEngine):
        return _Dna(engine, oov_as_bases)
    if isinstance(engine, SubwordEngine):
        return _Subwords(engine.decoder)
    return _Bpe(engine.model) if engine.model else _Library(engine)


def _row(rows: Ragged, number: int) -> bytes:
    return rows.values[rows.offsets[number] : rows.offsets[number + 1]].tobytes()


class _Bpe:
    def __init__(self, model: Bpe) -> None:
        spelling = model.characters and model.characters.spelling
        self._marking = spelling if spelling and spelling.end_of_word else None
        self._tokens, self._prefix = model.tokens, b" " * model.prefix_space
        self._held, self._capitals = bytearray(), 0  # How many UPPER markers are in force.

    def push(self, token: int) -> bytes:
        self._held += _row(self._tokens, token)
        if self._marking and _UNFINISHED.search(self._held[-3:]):  # It may have to be raised.
            return b""
        return self._release(b"aa")

    def flush(self) -> bytes:
        return self._release(b"")

    def _release(self, probe: bytes) -> bytes:
        """How many letters of the probe are raised shows which markers are left in force."""
        text, self._held = bytes(self._held), bytearray()
        if self._marking and (self._capitals or UPPER in text):
            marked = np.frombuffer(bytes([UPPER] * self._capitals) + text + probe, np.uint8)
            text = self._marking.unmark(Ragged.one_row(marked)).values.tobytes()
            end = len(text) - len(probe)
            text, self._capitals = text[:end], text.count(b"A", end)
        elif self._marking:
            text = text.replace(bytes([END_OF_WORD]), b"")
        if text:
            text, self._prefix = text.removeprefix(self._prefix), b""
        return text


class _Subwords:
    def __init__(self, decoder: Decoder) -> None:
        self._decoder, self._is_first = decoder, True
        self._run: list[bytes] = []  # Of byte tokens, while a later one could still spoil it.
        self._utf8 = _Utf8("surrogateescape")

    def push(self, token: int) -> bytes:
        decoder = self._decoder
        text = _row(decoder.spellings, token + self._is_first * len(decoder.names))
        stays_first = self._is_first and decoder.skips_blanks and not text
        self._is_first = stays_first or token in decoder.restart_after
        if not decoder.has_bytes:
            return text
        if not decoder.is_byte[token]:
            return self.flush() + text
        if decoder.spoils_runs:
            self._run.append(text)
            return b""
        return self._utf8.decode(text).translate(_ESCAPES).encode()

    def flush(self) -> bytes:
        run, self._run = self._run, []
        text = self._utf8.decode(b"".join(run), final=True)
        mended = text.translate(_ESCAPES)
        return (_REPLACEMENT * len(run) if run and mended != text else mended).encode()


class _Dna:
    def __init__(self, engine: DnaEngine, oov_as_bases: bool) -> None:
        self._engine, self._oov_as_bases = engine, oov_as_bases
        self._text: _Speller | None = _speller(engine.base)
        self._excess = 0  # The bytes of an anchor that are yet to be dropped.

    def push(self, token: int) -> bytes:
        engine = self._engine
        if token >= engine.base.size:
            held, self._text = self.flush(), None
            is_bases = self._oov_as_bases and token == engine.oov_id
            return (
                held
                + ("N" * engine.regions.settings.k if is_bases else engine.piece(token)).encode()
            )
        anchor: list[int] = []
        if self._text is None:
            self._text, (anchor, self._excess) = _speller(engine.base), engine.anchors.for_decoding
        return self._without_anchor(b"".join(map(self._text.push, [*anchor, token])))

    def flush(self) -> bytes:
        return self._without_anchor(self._text.flush()) if self._text else b""

    def _without_anchor(self, text: bytes) -> bytes:
        text, self._excess = text[self._excess :], max(self._excess - len(text), 0)
        return text


class _Library:
    """Decodes the last few ids again with each new one, and gives out what that adds."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._given = engine, 0  # Bytes of the text of `_ids`.
        self._ids: list[int] = []

    def push(self, token: int) -> bytes:
        self._ids.append(token)
        if _BYTE_NAME.fullmatch(self._engine.tokens[token]):
            return b""
        text = self._decode(self._ids)
        settled = text.removesuffix(_REPLACEMENT.encode())  # It may yet become a character.
        new, self._given = settled[self._given :], max(self._given, len(settled))
        if len(self._ids) > 4 * _CONTEXT:
            recent = self._ids[-_CONTEXT:]
            # Spaces count only after some text, so if the recent ids are blank, older ones stay.
            self._ids = recent if self._decode(recent) else self._ids[:-_CONTEXT] + recent[-1:]
            self._given += len(self._decode(self._ids)) - len(text)
        return new

    def flush(self) -> bytes:
        return self._decode(self._ids)[self._given :]

    def _decode(self, ids: list[int]) -> bytes:
        return self._engine.decode(Ragged.one_row(np.array(ids, np.int32))).values.tobytes()
