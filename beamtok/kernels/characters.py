"""What character alphabets do to a word: mark its capitals and its end, and find its clusters.

The two markers are bytes that UTF-8 never holds, so no text can be mistaken for them.
One UPPER raises the next character. Two raise all characters up to the next marker:

    Hello -> ^hello$        NASA -> ^^nasa$        HTTPServer -> ^^http^server$
"""

from typing import NamedTuple

from beamtok.arrays import Bytes, Flags, Int32s, ReadBytes, ReadInt32s
from beamtok.kernels.intrinsics import at, widen
from beamtok.kernels.jit import kernel, step
from beamtok.kernels.utf8 import FIRST_LEAD_BYTE, character_length, read_character, write_character

SPACE, END_OF_WORD, UPPER = 0x20, 0xFE, 0xFF
GROWTH = 4  # No byte of a word becomes more bytes than this, with markers.


class Cases(NamedTuple):
    """By code point, the other half of each pair that maps both ways; 0 for all the rest."""

    lower: Int32s
    upper: Int32s


@kernel
def mark_words(cases: Cases, text: ReadBytes, offsets: ReadInt32s, out: Bytes, ends: Int32s) -> int:
    """Lower-case each word, with markers, and end it unless it is whitespace. Return the size."""
    written = 0
    for word in range(len(offsets) - 1):
        position, end = offsets[word], offsets[word + 1]
        marked_until = markers = 0
        while position < end:
            code_point, length = read_character(text, position)
            lower = cases.lower[at(code_point)]
            if lower and position >= marked_until:
                marked_until, markers = _capitals_from(cases, text, position, end)
                out[written] = out[written + 1] = UPPER
                written += markers
            written = write_character(lower if lower else code_point, out, written)
            position += length
        if markers or text[end - 1] > SPACE:
            out[written] = END_OF_WORD
            written += 1
        ends[word] = written
    return written


@step
def _capitals_from(cases: Cases, text: ReadBytes, start: int, end: int) -> tuple[int, int]:
    """Return how far the markers for the capital at `start` reach, and how many it needs."""
    position, last_capital, capitals = start, start, 0
    while position < end:
        code_point, length = read_character(text, position)
        if cases.upper[code_point]:  # A small letter follows, so the last capital starts anew.
            return (last_capital, min(capitals - 1, 2)) if capitals > 1 else (position, 1)
        if cases.lower[code_point]:
            last_capital, capitals = position, capitals + 1
        position += length
    return end, min(capitals, 2)


@kernel
def unmark_rows(
    cases: Cases, text: ReadBytes, offsets: ReadInt32s, out: Bytes, ends: Int32s
) -> int:
    """Undo `mark_words`, on any bytes at all. Return the size."""
    written = 0
    for row in range(len(offsets) - 1):
        position, end = offsets[row], offsets[row + 1]
        markers = 0
        while position < end:
            byte, length = widen(text[position]), 1
            if byte == UPPER:
                markers = 2 if markers == 1 else 1
            elif byte == END_OF_WORD:
                markers = 0
            else:
                upper = 0
                if markers and _starts_character(text, position, end):
                    code_point, length = read_character(text, position)
                    upper = cases.upper[code_point] if code_point < len(cases.upper) else 0
                if upper:
                    written = write_character(upper, out, written)
                else:
                    out[written], length = byte, 1
                    written += 1
                markers &= 2
            position += length
        ends[row] = written
    return written


@step
def _starts_character(text: ReadBytes, position: int, end: int) -> bool:
    lead = widen(text[position])
    length = character_length(lead)
    whole: bool = (lead < 0x80 or lead >= FIRST_LEAD_BYTE) and position + length <= end
    return whole


@kernel
def flag_clusters(is_mark: Flags, text: ReadBytes, starts: Flags) -> None:
    """Flag the first byte of each character that is not a mark, and each marker."""
    position = 0
    while position < len(text):
        if text[at(position)] >= END_OF_WORD:
            starts[at(position)], length = True, 1
        else:
            code_point, length = read_character(text, position)
            starts[at(position)] = not is_mark[at(code_point)]
        position += length
