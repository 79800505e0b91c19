"""The steps that other libraries' normalizers are made of."""

import abc
import dataclasses
import functools
import re
import struct
from collections.abc import Iterable

import numpy as np
import pyarrow.compute as pc

from beamtok.arrays import Bytes, Flags, Int32s, allocate, check_size
from beamtok.errors import InputError
from beamtok.kernels import rewrite
from beamtok.ragged import Ragged, interleaved
from beamtok.tokenizers.added_tokens import AddedToken, AddedTokenMatcher
from beamtok.tokenizers.normalizer import Normalizer, collapse_table, tidy_spaces
from beamtok.tokenizers.pre_tokenizer import PreTokenizer

METASPACE = "▁"
_UNWANTED = np.zeros(0, np.int32)
# Unicode's rules for graphemes (UAX #29). Runs of ASCII, where none has two characters, stay whole.
_CONTROL, _EXTEND = r"\p{GCB=Control}\r\n", r"[\p{GCB=Extend}\u200d\p{GCB=SpacingMark}]"
_L, _V, _T, _LV, _LVT, _FLAG = (rf"\p{{GCB={name}}}" for name in ("L", "V", "T", "LV", "LVT", "RI"))
_EMOJI, _LINK = r"\p{Extended_Pictographic}", r"\p{InCB=Linker}"
_CONSONANT, _INNER = r"\p{InCB=Consonant}", r"\p{InCB=Extend}"
_GRAPHEME = (
    rf"[ -~]+(?![^\x00-\x7f])|\r\n|[{_CONTROL}]|\p{{GCB=Prepend}}*(?:"
    rf"{_L}*(?:{_V}+|{_LV}{_V}*|{_LVT}){_T}*|{_L}+|{_T}+|{_FLAG}{_FLAG}"
    rf"|{_EMOJI}(?:\p{{GCB=Extend}}*\u200d{_EMOJI})*"
    rf"|{_CONSONANT}(?:{_INNER}*{_LINK}[{_INNER}{_LINK}]*{_CONSONANT})*"
    rf"|[^{_CONTROL}]){_EXTEND}*"
)


class Step(abc.ABC):
    @abc.abstractmethod
    def apply(self, texts: Ragged) -> Ragged: ...

    def apply_to_one(self, text: bytes) -> bytes:
        return self.apply(Ragged.one_row(np.frombuffer(text, np.uint8))).values.tobytes()


@dataclasses.dataclass(frozen=True)
class AtStart(Step):
    """A step for the start of a text, and not for what follows an added token."""

    step: Step

    def apply(self, texts: Ragged) -> Ragged:
        return self.step.apply(texts)

    def apply_to_one(self, text: bytes) -> bytes:
        return self.step.apply_to_one(text)


def in_turn(steps: Iterable[Step], texts: Ragged, at_start: Flags) -> Ragged:
    for step in steps:
        if isinstance(step, AtStart) and not at_start.all():
            texts = interleaved(at_start, step.apply(texts.take(at_start)), texts.take(~at_start))
        else:
            texts = step.apply(texts)
    return texts


@dataclasses.dataclass(frozen=True)
class Ours(Step):
    normalizer: Normalizer

    def apply(self, texts: Ragged) -> Ragged:
        return self.normalizer.apply(texts)


@dataclasses.dataclass(frozen=True)
class Replace(Step):
    old: str
    new: str

    def apply(self, texts: Ragged) -> Ragged:
        _, starts, ends, _ = self.matcher.find(texts).T
        if not len(starts):
            return texts
        replacements = Ragged.from_texts([self.new]).take(np.zeros(len(starts), int))
        return texts.replaced(starts, ends, replacements)

    def apply_to_one(self, text: bytes) -> bytes:
        return text.replace(self.old.encode(), self.new.encode())

    @functools.cached_property
    def matcher(self) -> AddedTokenMatcher:
        return AddedTokenMatcher([AddedToken(0, self.old)])


@dataclasses.dataclass(frozen=True)
class Prepend(Step):
    """An empty text stays empty."""

    prefix: str

    def apply(self, texts: Ragged) -> Ragged:
        filled = texts.lengths > 0
        prefixed = texts.take(filled).surrounded(self.prefix.encode(), b"")
        return prefixed if filled.all() else interleaved(filled, prefixed, texts.take(~filled))

    def apply_to_one(self, text: bytes) -> bytes:
        return text and self.prefix.encode() + text


@dataclasses.dataclass(frozen=True)
class Spaces(Step):
    """Make one space of each run of `collapsed`, and with `prefix`, have each text start with one."""

    collapsed: str = ""
    prefix: bool = False

    def apply(self, texts: Ragged) -> Ragged:
        return tidy_spaces(texts, self.table, self.prefix)

    def apply_to_one(self, text: bytes) -> bytes:
        if self.collapsed:
            text = re.sub(f"[{self.collapsed}]+", " ", text.decode()).encode()
        return b" " + text if self.prefix and text[:1] not in b" " else text

    @functools.cached_property
    def table(self) -> Bytes:
        return np.bincount(np.array([*map(ord, self.collapsed)], int)).astype(np.uint8)


@dataclasses.dataclass(frozen=True)
class Strip(Step):
    left: str = ""  # The characters to remove.
    right: str = ""

    def apply(self, texts: Ragged) -> Ragged:
        strings = texts.to_strings()
        strings = pc.utf8_ltrim(strings, self.left) if self.left else strings
        return Ragged.from_arrow(pc.utf8_rtrim(strings, self.right) if self.right else strings)

    def apply_to_one(self, text: bytes) -> bytes:
        return text.decode().lstrip(self.left).rstrip(self.right).encode()


@functools.cache
def whitespace() -> str:
    return "".join(map(chr, np.flatnonzero(collapse_table("all"))))


class Precompiled(Step):
    """SentencePiece's table of replacements, which Hugging Face applies `by_grapheme`."""

    def __init__(self, content: bytes, by_grapheme: bool) -> None:
        (size,) = struct.unpack("<I", content[:4].ljust(4))
        if size % 4 or not 1024 <= size <= len(content) - 4:
            raise InputError("its precompiled character map is damaged")
        content[4 + size :].decode()  # Kernels rely on valid UTF-8.
        self._graphemes = PreTokenizer((_GRAPHEME,)) if by_grapheme else None
        self._charsmap = rewrite.Charsmap(
            np.frombuffer(content[4 : 4 + size], np.int32),
            np.frombuffer(content[4 + size :], np.uint8),
            np.full(128, rewrite.NOT_ONE_BYTE, np.uint8),
        )
        self._charsmap = self._charsmap._replace(ascii=self._ascii_table())
        self._plain = bytes(byte for byte in range(32, 127) if self._charsmap.ascii[byte] == byte)

    def apply(self, texts: Ragged) -> Ragged:
        if not self._graphemes:
            return self._replace(texts, False)
        graphemes, rows = self._graphemes.split(texts)
        return self._replace(graphemes, True).grouped(rows)

    def apply_to_one(self, text: bytes) -> bytes:
        return super().apply_to_one(text) if text.translate(None, self._plain) else text

    def replacements(self, texts: Ragged) -> tuple[Int32s, Int32s, Ragged]:
        """Return the starts and ends of the keys found, and what each becomes.

        An ASCII character that becomes another one may be left out.
        """
        rows = self._graphemes.split(texts)[0] if self._graphemes else texts
        key_ends = np.zeros(len(texts.values), np.int32)
        self._replace(rows, bool(self._graphemes), key_ends)
        starts = np.flatnonzero(key_ends).astype(np.int32)
        keys = texts.spans(starts, key_ends[starts])
        return starts, key_ends[starts], self._replace(keys, bool(self._graphemes))

    def _replace(self, rows: Ragged, are_graphemes: bool, key_ends: Int32s = _UNWANTED) -> Ragged:
        offsets, room = allocate(len(rows) + 1, np.int32), len(rows.values) * 9 // 8 + 256
        offsets[0] = 0
        while True:
            out = allocate(room, np.uint8)
            if rewrite.apply_charsmap(
                self._charsmap, rows.values, rows.offsets, are_graphemes, out, offsets[1:], key_ends
            ):
                return Ragged(out[: offsets[-1]], offsets)
            check_size(room := 2 * room)

    def _ascii_table(self) -> Bytes:
        """List the bytes that become one byte, whichever ASCII character follows."""
        codes = np.arange(128, dtype=np.uint8)
        singles = self._replace(Ragged.singles(codes), False)
        pairs = Ragged.singles(np.column_stack([codes.repeat(128), np.tile(codes, 128)]).ravel())
        pairs = pairs.grouped(pairs.offsets[::2].copy())
        apart = singles.join(Ragged(pairs.values.astype(np.int32), pairs.offsets))
        if not self._replace(pairs, False).to_binary().equals(apart.to_binary()):
            return np.full(128, rewrite.NOT_ONE_BYTE, np.uint8)
        firsts = np.append(singles.values, 0)[singles.offsets[:-1]]
        return np.where(singles.lengths == 1, firsts, rewrite.NOT_ONE_BYTE).astype(np.uint8)
