"""Confining an extension to some scripts, so that text without their characters keeps its ids.

Two things decide the ids, and neither can change for such a text. The pattern differs only in the
class of marks that the text does not have. And a new token holds bytes that only a character of the
scripts has, so the text does not have the pair that it is merged from.
"""

import dataclasses
import functools
import re

import numpy as np
import regex

from beamtok.arrays import Flags
from beamtok.tokenizers.patterns import unicode
from beamtok.tokenizers.patterns.parser import TOKEN
from beamtok.tokenizers.pre_tokenizer import PreTokenizer

_LETTER, _MARK = r"\p{L}", r"\p{M}"
_START_OF_CHARACTER = re.compile(rb"[\x00-\x7f]|[\xc0-\xff][\x80-\xbf]*")


@dataclasses.dataclass(frozen=True)
class Scripts:
    """The danda, joiners, spaces and all else that Unicode calls Common or Inherited are in none."""

    names: tuple[str, ...]

    def keeping_marks(self, words: PreTokenizer) -> PreTokenizer:
        """Count the scripts' marks as letters, in each pattern that does not know of marks."""
        if not self.names or not (marks := _marks(self.names)):
            return words

        def widened(token: regex.Match[str]) -> str:
            item = token[0].replace(_LETTER, _LETTER + marks)
            return f"[{item}]" if token[0] == _LETTER else item

        return PreTokenizer(
            tuple(
                each if _MARK in each or marks in each else TOKEN.sub(widened, each)
                for each in words.patterns
            )
        )

    def are_in(self, token: bytes) -> bool:
        """Tell whether every text that has these bytes has a character of the scripts."""
        return any(_is_telling(self.names, each) for each in _START_OF_CHARACTER.findall(token))


@functools.cache
def _members(names: tuple[str, ...]) -> Flags:
    return unicode.members("[" + "".join(rf"\p{{Script={name}}}" for name in names) + "]")


@functools.cache
def _marks(names: tuple[str, ...]) -> str:
    """List them as ranges, which every engine reads alike, whichever Unicode it knows."""
    flags = _members(names) & unicode.members(_MARK)
    runs = np.flatnonzero(np.diff(flags, prepend=False)).reshape(-1, 2).tolist()
    return "".join("-".join(map(_escaped, dict.fromkeys([first, end - 1]))) for first, end in runs)


def _escaped(code_point: int) -> str:
    return rf"\u{code_point:04x}" if code_point < 0x10000 else chr(code_point)


@functools.lru_cache(maxsize=1 << 16)
def _is_telling(names: tuple[str, ...], start: bytes) -> bool:
    """Tell whether all the characters whose UTF-8 starts so are in the scripts.

    E0 A4 is Devanagari. But E0 may be Thai, and E0 A5 the danda. Unassigned code points do not
    count, or no character of a script with gaps, such as Tamil, could be built from its bytes.
    """
    length = 1 + sum(start[0] >= lead for lead in (0xC0, 0xE0, 0xF0))
    value = start[0] & (0x7F if length == 1 else 0x7F >> length)
    for byte in start[1:]:
        value = value << 6 | byte & 0x3F
    unknown_bits = 6 * (length - len(start))
    span = slice(value << unknown_bits, value + 1 << unknown_bits)
    own = _members(names)[span]
    return bool(own.any() and (own | ~unicode.assigned()[span]).all())
