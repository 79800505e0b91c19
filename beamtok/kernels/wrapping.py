"""Telling hard-wrapped text from text whose lines mean something, and rejoining its lines.

A line is *open* if the paragraph goes on after it and it does not end a sentence. Wrapping leaves
many open lines of nearly one width, few lines that are wider, and sentences that end wherever they
happen to. Lists, code and files of one sentence per line fail at least one of these tests.
Widths are in code points and leave out indentation.
"""

from typing import NamedTuple

from beamtok.arrays import Int32s, ReadBytes, ReadInt32s
from beamtok.kernels.intrinsics import at, bits_at_least, count_bits
from beamtok.kernels.jit import kernel, step
from beamtok.kernels.punctuation import (
    BRACE,
    BULLET,
    CASELESS,
    DIGIT,
    LETTER,
    LINK,
    LONGEST_WORD,
    LOWER,
    MARK,
    PAUSE,
    SPACE,
    STOP,
    UPPER,
    WHITE,
    WIDE,
    Tables,
    kind_at,
    kind_before,
    roles_of,
    skip,
    skip_back,
)
from beamtok.kernels.sentences import AT_LINE, AT_STOP, Pieces
from beamtok.kernels.utf8 import FIRST_LEAD_BYTE, is_continuation

NARROWEST, WIDEST = 16, 160  # Nobody wraps text outside of these widths.
_LINES_PER_SENTENCE = 12  # Text with fewer stops than this implies does not use them.
_MANY_STOPS = 20
_PERIOD, _PARENTHESIS = b".)"


class Scratch(NamedTuple):
    widths: Int32s  # By piece: the width of the line that it ends.
    histogram: Int32s  # Open lines by width, up to WIDEST + 1. All zeros between uses.


@kernel
def rejoin_lines(
    tables: Tables, text: ReadBytes, layouts: ReadInt32s, pieces: Pieces, scratch: Scratch
) -> None:
    """Turn the starts, ends and offsets of pieces into those of sentences, in place."""
    count = piece = 0
    for layout in range(len(layouts) - 1):
        last = pieces.offsets[layouts[layout + 1]]
        width = _typical_width(text, pieces, piece, last, scratch)
        wrapped = NARROWEST <= width <= WIDEST and _is_wrapped(
            tables, text, pieces, piece, last, scratch.widths, width
        )
        for document in range(layouts[layout], layouts[layout + 1]):
            while piece < pieces.offsets[document + 1]:
                pieces.starts[at(count)] = pieces.starts[at(piece)]
                while wrapped and pieces.endings[at(piece)] == AT_LINE:
                    if not _runs_on(tables, text, pieces, piece, scratch.widths[at(piece)], width):
                        break
                    piece += 1
                pieces.ends[at(count)] = pieces.ends[at(piece)]
                count += 1
                piece += 1
            pieces.offsets[document + 1] = count


@step
def _typical_width(text: ReadBytes, pieces: Pieces, first: int, last: int, scratch: Scratch) -> int:
    """Measure the lines, and return the median width of the open ones, or 0 if there are none."""
    open_lines, line_start = 0, first
    for piece in range(first, last):
        ending = pieces.endings[at(piece)]
        if ending & AT_LINE:
            width = _width(text, pieces.starts[at(line_start)], pieces.ends[at(piece)])
            scratch.widths[at(piece)] = width
            scratch.histogram[at(width)] += ending == AT_LINE
            open_lines += ending == AT_LINE
            line_start = piece + 1
    median = seen = width = 0
    while seen < open_lines:
        if 2 * seen <= open_lines:
            median = width
        seen += scratch.histogram[at(width)]
        scratch.histogram[at(width)] = 0
        width += 1
    return median


@step
def _width(text: ReadBytes, start: int, end: int) -> int:
    """Count characters, up to WIDEST + 1."""
    width = 0
    while start < end and width <= WIDEST:
        if start + 64 <= len(text):
            length = end - start if end - start < 64 else 64
            inner = bits_at_least(text, start, 0x80) & ~bits_at_least(text, start, FIRST_LEAD_BYTE)
            width += length - count_bits(inner << 64 - length)
            start += 64
        else:
            width += not is_continuation(text[at(start)])
            start += 1
    return width if width <= WIDEST else WIDEST + 1


@step
def _is_wrapped(
    tables: Tables,
    text: ReadBytes,
    pieces: Pieces,
    first: int,
    last: int,
    widths: Int32s,
    width: int,
) -> bool:
    """Count the evidence. A line is *full* if it is open and about as wide as is typical."""
    full = misfits = roughly_full = rough_misfits = closed = continued = stops = 0
    after_open_line = False
    slack = 6 + width // 8  # About a long word, and more where lines are broken by eye.
    for piece in range(first, last):
        ending = pieces.endings[at(piece)]
        # Only these stops show that sentences ignore lines: others would be there in any layout.
        stops += after_open_line & (ending & AT_STOP != 0) & (ending != AT_LINE | AT_STOP)
        is_open = after_open_line = ending == AT_LINE
        if ending & AT_LINE:
            line = widths[at(piece)]
            fits = line <= width + slack and (line >= width - slack or not is_open)
            fits_roughly = 3 * line <= 5 * width and (3 * line >= 2 * width or not is_open)
            full += fits & is_open
            misfits += not fits
            roughly_full += fits_roughly & is_open
            rough_misfits += not fits_roughly
            closed += ending == AT_LINE | AT_STOP
            if fits & is_open:
                continued += _reads_on(tables, text, pieces, piece)
    if 2 * full < closed or 2 * continued < full or _LINES_PER_SENTENCE * stops < full:
        return False
    # Scanned pages vary in width, which plenty of running prose makes up for.
    is_prose = stops >= _MANY_STOPS and 4 * stops >= roughly_full
    return full >= 2 * misfits or (is_prose and roughly_full >= 7 * rough_misfits)


@step
def _reads_on(tables: Tables, text: ReadBytes, pieces: Pieces, piece: int) -> bool:
    """Do the words around the break after an open line look like the middle of a sentence?"""
    start, end = pieces.starts[at(piece)], pieces.ends[at(piece)]
    before = kind_before(tables, text, end)[0]
    after = kind_at(tables, text, pieces.starts[at(piece + 1)], pieces.ends[at(piece + 1)])[0]
    if before & STOP:  # A title before a name; before lower case it may be a stop after all.
        return not after & LOWER
    if after & (LOWER | CASELESS | WIDE) or before & PAUSE or before & after & UPPER:
        return True
    limit = end - LONGEST_WORD if end - LONGEST_WORD > start else start
    word = skip_back(tables, text, end, limit, LETTER | MARK)
    return roles_of(tables, text, word, end) & LINK != 0


@step
def _runs_on(
    tables: Tables, text: ReadBytes, pieces: Pieces, piece: int, line_width: int, width: int
) -> bool:
    """In wrapped text, was this open line broken for lack of room? Headings and code were not."""
    start, end = pieces.starts[at(piece + 1)], pieces.ends[at(piece + 1)]
    first, after = kind_at(tables, text, start, end)
    if (first | kind_before(tables, text, pieces.ends[at(piece)])[0]) & BRACE:
        return False
    if first & (BULLET | DIGIT):
        marker_end = skip(tables, text, after, end, first & DIGIT)
        if first & DIGIT and marker_end < end and marker_end - start <= 2:
            sign = text[at(marker_end)]
            if (sign == _PERIOD) | (sign == _PARENTHESIS):
                first, marker_end = BULLET, marker_end + 1
        if first & BULLET and kind_at(tables, text, marker_end, end)[0] & SPACE:
            return False
    needed = (2 if first & LOWER else 3) * width
    while 4 * (line_width + 1) < needed:  # A long word, such as a URL, leaves a short line behind.
        kind, start = kind_at(tables, text, start, end)
        if kind & (WHITE | WIDE):
            return False
        line_width += 1
    return True
