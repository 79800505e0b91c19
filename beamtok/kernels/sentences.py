"""Cutting documents into pieces: at every end of a sentence, and at every line break.

A piece is never empty and has no white space at either end. Only white space lies between pieces.
Which line breaks merely wrap a sentence is decided afterwards, in `wrapping`.
"""

from typing import NamedTuple

from beamtok.arrays import Bytes, Int32s, ReadBytes, ReadInt32s
from beamtok.kernels import punctuation as p
from beamtok.kernels.intrinsics import (
    at,
    bits_at_least,
    bits_equal,
    lowest_bit,
    without_lowest_bit,
)
from beamtok.kernels.jit import kernel, step
from beamtok.kernels.punctuation import Text, kind_at, skip, skip_back
from beamtok.kernels.stops import ends_sentence, read_tail
from beamtok.kernels.utf8 import is_continuation

# How a piece ends, as a bit set. The end of a paragraph is the end of a line too.
AT_STOP = 1
AT_LINE = 2
AT_PARAGRAPH = 4

_LINE_FEED, _RETURN, _PERIOD, _QUESTION, _EXCLAMATION = b"\n\r.?!"
_PARAGRAPH_SEPARATOR_LAST_BYTE = "\u2029".encode()[-1]


class Pieces(NamedTuple):
    starts: Int32s
    ends: Int32s
    endings: Bytes
    offsets: Int32s  # Document i has the pieces from `offsets[i]` to `offsets[i + 1]`.


@kernel
def cut_pieces(text: Text, documents: ReadInt32s, pieces: Pieces) -> None:
    """Fill `pieces`, which has room for one per document and one per two bytes."""
    count = 0
    pieces.offsets[0] = 0
    for document in range(len(documents) - 1):
        position, end = documents[document], documents[document + 1]
        start = position = skip(text, position, end, p.WHITE)
        while start < end:
            position, kind = _find_stop_or_break(text, position, end)
            if kind & p.STOP:
                tail = read_tail(text, position, end)
                piece_end = tail.end
                position, ending = _skip_white_space(text, piece_end, end)
                if ending & AT_PARAGRAPH or ends_sentence(text, start, tail, position, end):
                    ending |= AT_STOP
            else:
                piece_end = skip_back(text, position, start, p.SPACE)
                position, ending = _skip_white_space(text, position, end)
            if ending:
                pieces.starts[at(count)] = start
                pieces.ends[at(count)] = piece_end
                pieces.endings[at(count)] = ending
                count += 1
                start = position
        pieces.offsets[document + 1] = count


@step
def _skip_white_space(text: Text, position: int, end: int) -> tuple[int, int]:
    """Return where the white space ends, and whether it ends a line or a paragraph."""
    breaks = 0
    while position < end:
        kind, after = kind_at(text, position, end)
        if not kind & p.WHITE:
            return position, (breaks > 0) * AT_LINE | (breaks > 1) * AT_PARAGRAPH
        if kind & p.BREAK:
            last = text.bytes[at(after - 1)]
            if not (last == _RETURN and after < end and text.bytes[at(after)] == _LINE_FEED):
                breaks += 1 + (last == _PARAGRAPH_SEPARATOR_LAST_BYTE)
        position = after
    return position, AT_LINE | AT_PARAGRAPH


@step
def _find_stop_or_break(text: Text, start: int, end: int) -> tuple[int, int]:
    """Return the position and kind of the next one. The end counts as a line break."""
    while start < end and start + 66 <= len(text.bytes):
        candidates = _find_candidates(text.bytes, start)
        while candidates:
            position = start + lowest_bit(candidates)
            kind = kind_at(text, position, end)[0]
            if kind & (p.STOP | p.BREAK):
                return position if position < end else end, kind
            candidates = without_lowest_bit(candidates)
        start += 64
    while start < end:  # A wide load would overrun the buffer here.
        if not is_continuation(text.bytes[at(start)]):
            kind = kind_at(text, start, end)[0]
            if kind & (p.STOP | p.BREAK):
                return start, kind
        start += 1
    return end, p.BREAK


@step
def _find_candidates(text: ReadBytes, start: int) -> int:
    """Set bit i where a stop or a line break may begin at `start + i`. Reads 66 bytes.

    This has no branch for ASCII on purpose: LLVM would join the two masks one bit at a time.
    """
    candidates = bits_at_least(text, start, _LINE_FEED) & ~bits_at_least(text, start, _RETURN + 1)
    candidates |= bits_equal(text, start, _PERIOD) | bits_equal(text, start, _QUESTION)
    candidates |= bits_equal(text, start, _EXCLAMATION)
    # Lead bytes of blocks without stops are passed over: Latin, Greek and Cyrillic (C3-D5),
    # Han (E4-E9), and the scripts of India and Thailand (E0) except for the dandas.
    candidates |= bits_equal(text, start, 0xC2) | bits_at_least(text, start, 0xEA)
    candidates |= bits_at_least(text, start, 0xD6) & ~bits_at_least(text, start, 0xE0)
    candidates |= bits_at_least(text, start, 0xE1) & ~bits_at_least(text, start, 0xE4)
    dandas = bits_equal(text, start + 2, 0xA4) | bits_equal(text, start + 2, 0xA5)
    return candidates | bits_equal(text, start, 0xE0) & bits_equal(text, start + 1, 0xA5) & dandas
