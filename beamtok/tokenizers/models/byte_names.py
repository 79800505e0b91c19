"""Spelling tokens, which are bytes, as strings."""

import codecs
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beamtok.ragged import Ragged, offsets_of

# GPT-2's convention: a printable byte is itself, and the others are U+0100 and on, in turn.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
BYTES_BY_NAME = _PRINTABLE + [byte for byte in range(256) if byte not in _PRINTABLE]
_CODE_POINTS = _PRINTABLE + list(range(256, 256 + 256 - len(_PRINTABLE)))
_CHARACTERS = "".join(chr(_CODE_POINTS[BYTES_BY_NAME.index(byte)]) for byte in range(256))
_ENCODING = codecs.charmap_build(_CHARACTERS)


def to_names(tokens: Ragged) -> list[str]:
    characters = Ragged.from_texts(list(_CHARACTERS))
    names = characters.join(Ragged(tokens.values.astype(np.int32), tokens.offsets))
    return list(names.to_strings().to_pylist())


def to_name(token: bytes) -> str:
    return codecs.charmap_decode(token, "strict", _CHARACTERS)[0]


def is_name(text: str) -> bool:
    return set(text).issubset(_CHARACTERS)


def from_names(names: Sequence[str]) -> Ragged:
    """Raise UnicodeEncodeError if a name is not written in the convention."""
    lengths = pc.utf8_length(pa.array(names, pa.string())).to_numpy()
    spelled = codecs.charmap_encode("".join(names), "strict", _ENCODING)[0]
    return Ragged(np.frombuffer(spelled, np.uint8), offsets_of(lengths))


def readable(token: bytes, markers: Mapping[int, str]) -> str:
    """Show a token as text, with <0xE0> for a byte that is only part of a character."""
    text = token.decode(errors="surrogateescape")
    if text in markers.values():  # The text "▁" is not the marker "▁".
        return "".join(f"<0x{byte:02X}>" for byte in token)
    escaped = {0xDC00 + byte: f"<0x{byte:02X}>" for byte in token if byte >= 0x80}
    named = {byte + (0xDC00 if byte >= 0x80 else 0): name for byte, name in markers.items()}
    return text.translate(escaped | named)
