"""Collapsing whitespace, and finding the few spans of text that may not be normalized."""

from beamtok.arrays import Bytes, Int32s, ReadBytes, ReadInt32s
from beamtok.kernels.gather import copy_items
from beamtok.kernels.intrinsics import at, lowest_bit, widen, without_lowest_bit
from beamtok.kernels.jit import kernel, step
from beamtok.kernels.utf8 import (
    FIRST_LEAD_BYTE,
    character_start,
    find_at_least,
    find_equal,
    read_character,
)

# A character's order is its canonical combining class if it passes Unicode's quick check, else:
DOUBTFUL = 255
_SPACE = 0x20


@kernel
def find_doubtful(orders: Bytes, text: ReadBytes, rows: ReadInt32s, bounds: Int32s) -> int:
    """Write the start and end of each span that fails the quick check; count those bounds.

    A span ends before a character of order 0 and starts with one, so it normalizes on its own.
    """
    count = row = checked = 0
    last_order = last_end = 0
    for block in range(0, len(text), 64):
        leads = find_at_least(text, block, len(text), FIRST_LEAD_BYTE)
        while leads:
            position = block + lowest_bit(leads)
            leads = without_lowest_bit(leads)
            code_point, length = read_character(text, position)
            order = widen(orders[at(code_point)])
            out_of_order = (position == last_end) & (order != 0) & (order < last_order)
            last_order, last_end = order, position + length
            if ((order == DOUBTFUL) | out_of_order) and position >= checked:
                while rows[row + 1] <= position:
                    row += 1
                bounds[count] = _span_start(orders, text, position, max(rows[row], checked))
                bounds[count + 1] = checked = _span_end(orders, text, last_end, rows[row + 1])
                count += 2
    return count


@step
def _span_start(orders: Bytes, text: ReadBytes, position: int, limit: int) -> int:
    while position > limit and orders[read_character(text, position)[0]]:
        position = character_start(text, position - 1)
    return position


@step
def _span_end(orders: Bytes, text: ReadBytes, position: int, limit: int) -> int:
    while position < limit:
        code_point, length = read_character(text, position)
        if not orders[code_point]:
            break
        position += length
    return position


@kernel
def tidy_spaces(
    collapses: Bytes, prefix: bool, text: ReadBytes, rows: ReadInt32s, out: Bytes, ends: Int32s
) -> int:
    """Make one space of each run of the code points flagged in `collapses`. Return the new size.

    With `prefix`, each row that is not empty also comes to start with a space.
    """
    written = 0
    for row in range(len(rows) - 1):
        position, end = rows[row], rows[row + 1]
        if prefix and position < end:
            out[at(written)] = _SPACE
            collapsed = _skip_run(collapses, text, position, end) > position
            written += text[at(position)] != _SPACE and not collapsed
        while position < end:
            start = _next_suspect(text, position, end) if len(collapses) else end
            stop = _skip_run(collapses, text, start, end)
            copy_items(text, position, start - position, out, written)
            written += start - position
            if start < end:
                out[at(written)] = _SPACE if stop > start else text[at(start)]
                written += 1
            position = max(stop, start + 1)
        ends[row] = written
    return written


@step
def _skip_run(collapses: Bytes, text: ReadBytes, position: int, end: int) -> int:
    while position < end:
        code_point, length = read_character(text, position)
        if code_point >= len(collapses) or not collapses[at(code_point)]:
            break
        position += length
    return position


@step
def _next_suspect(text: ReadBytes, start: int, end: int) -> int:
    """Find the next byte that may start any whitespace but a lone space, or else return `end`."""
    while start < end:
        size = len(text)
        spaces = find_equal(text, start, size, _SPACE)
        others = (
            ~find_at_least(text, start, size, _SPACE)
            | find_equal(text, start, size, 0xC2)
            | find_equal(text, start, size, 0xE1) & find_equal(text, start + 1, size, 0x9A)
            | find_equal(text, start, size, 0xE2)
            | find_equal(text, start, size, 0xE3) & find_equal(text, start + 1, size, 0x80)
        )
        # The last byte is judged with the next block, where its follower is in view.
        distance = lowest_bit(others | spaces & (spaces | others) >> 1)
        if distance < 63:
            return min(start + distance, end)
        start += 63
    return end
