"""Telling hard-wrapped text from text whose lines mean something, and rejoining its lines.

A line is *open* if the paragraph goes on after it and it does not end a sentence. Wrapping leaves
many open lines of nearly one width, few lines that are wider, and sentences that end wherever they
happen to. Lists, code and files of one sentence per line fail at least one of these tests.
Widths are in code points and leave out indentation.

Text is judged by *passages*: a paragraph, or some lines of a long one. The verdict is a *margin*,
the width that the passage is wrapped at, or 0. A passage that is too short to judge follows
the few lines on either side of it. Nothing further away counts, so prose and lists can share a file.
"""

from typing import NamedTuple

from beamtok.arrays import Int32s, ReadBytes, ReadInt32s
from beamtok.kernels import punctuation as p
from beamtok.kernels.intrinsics import at, bits_at_least, count_bits
from beamtok.kernels.jit import kernel, step
from beamtok.kernels.numbers import word_before
from beamtok.kernels.punctuation import Text, kind_at, kind_before, roles_of, skip
from beamtok.kernels.sentences import AT_LINE, AT_PARAGRAPH, AT_STOP, Pieces
from beamtok.kernels.utf8 import FIRST_LEAD_BYTE, is_continuation

NARROWEST, WIDEST = 16, 160  # Nobody wraps text outside of these widths.
_SHORT_PASSAGE, _LONG_PASSAGE = 8, 32  # In lines. If it can, a passage ends with a sentence.
_ENOUGH_LINES = 3  # Fewer lines than this can look wrapped, or like a list, by chance.
_NEARBY = 16  # Lines.
_LINES_PER_SENTENCE = 12  # Text with fewer stops than this implies does not use them.
_PERIOD, _PARENTHESIS = b".)"


class Passages(NamedTuple):
    """Those of more than one line, in order."""

    firsts: Int32s  # Passage i has the pieces from `firsts[i]` to `lasts[i]`.
    lasts: Int32s
    documents: Int32s
    breaks: Int32s  # Its line breaks, except one that ends the paragraph.
    own_margins: Int32s  # As it is judged alone.
    margins: Int32s


class Scratch(NamedTuple):
    widths: Int32s  # By piece: the width of the line that it ends.
    histogram: Int32s  # Open lines by width, up to WIDEST + 1. All zeros between uses.


class Evidence(NamedTuple):
    open_lines: int
    full: int  # Open lines that end near the margin.
    misfits: int  # Other open lines, and any that go beyond it.
    overlong: int  # Lines of twice that width.
    closed: int  # Lines that end a sentence, but not the paragraph.
    continued: int  # Open lines that read on.
    stops: int


@kernel
def find_passages(pieces: Pieces, passages: Passages) -> int:
    """Fill in where they are, and count them."""
    count = 0
    for document in range(len(pieces.offsets) - 1):
        first = pieces.offsets[document]
        breaks = last = counted = 0  # It could end at the piece `last`, with `counted` breaks.
        for piece in range(first, pieces.offsets[document + 1]):
            ending = pieces.endings[at(piece)]
            if not ending & AT_LINE:
                continue
            breaks += not ending & AT_PARAGRAPH
            if ending != AT_LINE or (breaks == _LONG_PASSAGE and not counted):
                last, counted = piece + 1, breaks
            if ending & AT_PARAGRAPH or counted >= _SHORT_PASSAGE or breaks == _LONG_PASSAGE:
                if counted:
                    passages.firsts[at(count)], passages.lasts[at(count)] = first, last
                    passages.documents[at(count)], passages.breaks[at(count)] = document, counted
                    count += 1
                first, breaks, counted = last, breaks - counted, 0
    return count


@kernel
def find_margins(
    text: Text, pieces: Pieces, passages: Passages, files: ReadInt32s, scratch: Scratch
) -> None:
    """Judge every passage. Only those with the same number in `files` bear on each other."""
    for passage in range(len(files)):
        first, last = passages.firsts[passage], passages.lasts[passage]
        width = _typical_width(text, pieces, first, last, scratch)
        is_wrapped = NARROWEST <= width <= WIDEST and _is_wrapped(
            _weigh(text, pieces, first, last, scratch.widths, width)
        )
        passages.own_margins[passage] = width if is_wrapped else 0
    for passage in range(len(files)):
        margin = passages.own_margins[passage]
        if not margin or passages.breaks[passage] < _ENOUGH_LINES:
            first, last = passages.firsts[passage], passages.lasts[passage]
            before = _margin_nearby(passages, files, passage, -1)
            nearby = before or _margin_nearby(passages, files, passage, 1)
            if not nearby:
                margin = 0
            elif _may_be_wrapped(_weigh(text, pieces, first, last, scratch.widths, nearby)):
                margin = nearby
        passages.margins[passage] = margin


@kernel
def rejoin_lines(text: Text, pieces: Pieces, passages: Passages, widths: Int32s) -> None:
    """Turn the starts, ends and offsets of pieces into those of sentences, in place."""
    count = piece = passage = 0
    for document in range(len(pieces.offsets) - 1):
        while piece < pieces.offsets[document + 1]:
            pieces.starts[at(count)] = pieces.starts[at(piece)]
            while pieces.endings[at(piece)] == AT_LINE:
                while passages.lasts[at(passage)] <= piece:
                    passage += 1
                margin = passages.margins[at(passage)]
                if not margin or not _runs_on(text, pieces, piece, widths[at(piece)], margin):
                    break
                piece += 1
            pieces.ends[at(count)] = pieces.ends[at(piece)]
            count += 1
            piece += 1
        pieces.offsets[document + 1] = count


@step
def _margin_nearby(passages: Passages, files: ReadInt32s, passage: int, direction: int) -> int:
    """If most lines from a passage on are wrapped, return the margin of their longest passage."""
    lines = wrapped = longest = margin = 0
    other = passage
    while _is_in_file(files, other, files[passage]) and lines < _NEARBY:
        breaks = passages.breaks[other]
        if other == passage and breaks > _ENOUGH_LINES:
            breaks = _ENOUGH_LINES  # Or one long sentence would outvote the rest.
        lines += breaks
        if passages.own_margins[other]:
            wrapped += breaks
            if breaks > longest:
                longest, margin = breaks, passages.own_margins[other]
        other += direction
    # At a file's edge, only the other side counts.
    if other == passage + direction and _is_in_file(files, passage - direction, files[passage]):
        return 0
    return margin if 2 * wrapped > lines else 0


@step
def _is_in_file(files: ReadInt32s, passage: int, file: int) -> bool:
    return 0 <= passage < len(files) and files[at(passage)] == file


@step
def _typical_width(text: Text, pieces: Pieces, first: int, last: int, scratch: Scratch) -> int:
    """Measure the lines, and return the median width of the open ones, or 0 if there are none."""
    open_lines, line_start = 0, first
    for piece in range(first, last):
        ending = pieces.endings[at(piece)]
        if ending & AT_LINE:
            width = _width(text.bytes, pieces.starts[at(line_start)], pieces.ends[at(piece)])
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
def _weigh(
    text: Text, pieces: Pieces, first: int, last: int, widths: Int32s, margin: int
) -> Evidence:
    open_lines = full = misfits = overlong = closed = continued = stops = 0
    after_open_line = False
    slack = 6 + margin // 8  # About a long word, and more where lines are broken by eye.
    for piece in range(first, last):
        ending = pieces.endings[at(piece)]
        # Only these stops show that sentences ignore lines: others would be there in any layout.
        stops += after_open_line & (ending & AT_STOP != 0) & (ending != AT_LINE | AT_STOP)
        is_open = after_open_line = ending == AT_LINE
        if ending & AT_LINE:
            line = widths[at(piece)]
            fits = line <= margin + slack and (line >= margin - slack or not is_open)
            open_lines += is_open
            full += fits & is_open
            misfits += not fits
            overlong += line > 2 * margin or line > WIDEST
            closed += ending == AT_LINE | AT_STOP
            if is_open:
                continued += _reads_on(text, pieces, piece)
    return Evidence(open_lines, full, misfits, overlong, closed, continued, stops)


@step
def _is_wrapped(found: Evidence) -> bool:
    is_even = found.full >= 2 * found.misfits and 2 * found.full >= found.closed
    has_stops = _LINES_PER_SENTENCE * found.stops >= found.full
    return is_even and has_stops and 2 * found.continued >= found.open_lines


@step
def _may_be_wrapped(found: Evidence) -> bool:
    """Beside wrapped text, any two of stops, its margin and lines that read on are enough."""
    lines = found.open_lines
    has_stops = _LINES_PER_SENTENCE * found.stops >= lines
    reads_on = lines < _ENOUGH_LINES or 3 * found.continued >= lines
    return 4 * found.overlong <= lines and has_stops + reads_on + (2 * found.full > lines) >= 2


@step
def _reads_on(text: Text, pieces: Pieces, piece: int) -> bool:
    """Do the words around the break after an open line look like the middle of a sentence?"""
    before = kind_before(text, pieces.ends[at(piece)])[0]
    after = kind_at(text, pieces.starts[at(piece + 1)], pieces.ends[at(piece + 1)])[0]
    if before & p.STOP:  # A title before a name; before lower case it may be a stop after all.
        return not after & p.LOWER
    if after & (p.LOWER | p.CASELESS | p.WIDE) or before & p.PAUSE or before & after & p.UPPER:
        return True
    return _last_roles(text, pieces, piece) & p.LINK != 0


@step
def _last_roles(text: Text, pieces: Pieces, piece: int) -> int:
    first, last = word_before(text, pieces.starts[at(piece)], pieces.ends[at(piece)])
    return roles_of(text, first, last)


@step
def _runs_on(text: Text, pieces: Pieces, piece: int, line_width: int, width: int) -> bool:
    """In wrapped text, was this open line broken for lack of room? Headings and code were not."""
    start, end = pieces.starts[at(piece + 1)], pieces.ends[at(piece + 1)]
    first, after = kind_at(text, start, end)
    if (first | kind_before(text, pieces.ends[at(piece)])[0]) & p.BRACE:
        return False
    if first & (p.BULLET | p.DIGIT):
        marker_end = skip(text, after, end, first & p.DIGIT)
        if first & p.DIGIT and marker_end < end and marker_end - start <= 2:
            sign = text.bytes[at(marker_end)]
            word = skip(text, marker_end + 1, end, p.SPACE) if sign == _PERIOD else end
            next_roles = roles_of(text, word, skip(text, word, end, p.LETTER))
            roles = _last_roles(text, pieces, piece)
            is_ordinal = roles & p.BEFORE_ORDINAL or next_roles & p.AFTER_ORDINAL
            if (sign == _PERIOD and not is_ordinal) or sign == _PARENTHESIS:
                first, marker_end = p.BULLET, marker_end + 1
        if first & p.BULLET and kind_at(text, marker_end, end)[0] & p.SPACE:
            return False
    needed = (2 if first & p.LOWER else 3) * width
    while 4 * (line_width + 1) < needed:  # A long word, such as a URL, leaves a short line behind.
        kind, start = kind_at(text, start, end)
        if kind & (p.WHITE | p.WIDE):
            return False
        line_width += 1
    return True
