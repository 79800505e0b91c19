"""Cutting CSV and TSV into cells, by the rules of Python's `csv` in its strict mode.

A quotation mark is special only at the start of a cell. LF, CRLF and CR each end a line.
"""

from typing import NamedTuple

from beamtok.arrays import Bytes, Int32s, ReadBytes, ReadInt32s
from beamtok.kernels.gather import copy_items
from beamtok.kernels.intrinsics import at, count_bits, lowest_bit, widen, without_lowest_bit
from beamtok.kernels.jit import kernel, step
from beamtok.kernels.utf8 import find_equal, holds_at

_QUOTE, _SPACE, _CR, _LF = b'" \r\n'


class Dialect(NamedTuple):
    delimiter: ReadBytes
    quoting: bool
    is_spaced: bool  # Spaces may stand before a quoted cell, as in `1, "a, b"`.


class Table(NamedTuple):
    # Each cell's bounds in the text, with any quotes.
    cell_starts: Int32s
    cell_ends: Int32s
    # These have an item for each row, and one for what follows the last.
    first_cells: Int32s
    starts: Int32s
    lines: Int32s  # How many come before it.


@kernel
def cut_rows(
    text: ReadBytes, limit: int, is_last: bool, dialect: Dialect, table: Table
) -> tuple[int, bool]:
    """Take the whole rows that start before `limit`, for as long as there is room in the table.

    Count them, and tell whether the next one is malformed.
    """
    rows = cells = start = lines = 0
    table.first_cells[0] = table.starts[0] = table.lines[0] = 0
    while table.starts[at(rows)] < min(limit, len(text)):
        if cells == len(table.cell_starts) or rows + 1 == len(table.starts):
            break
        opening = start
        while dialect.is_spaced and opening < len(text) and text[at(opening)] == _SPACE:
            opening += 1
        if dialect.quoting and opening < len(text) and text[at(opening)] == _QUOTE:
            start, end = opening, _end_of_quoted(text, opening + 1)
            if end > len(text):
                return rows, is_last
            lines += _count_lines(text, start, end)
        else:
            end = _end_of_cell(text, opening, dialect.delimiter)
        table.cell_starts[at(cells)], table.cell_ends[at(cells)] = start, end
        cells += 1
        if not is_last and end + max(2, len(dialect.delimiter)) > len(text):
            break  # What ends the cell is not all in view.
        if holds_at(text, end, dialect.delimiter):
            start = end + len(dialect.delimiter)
            continue
        if end < len(text) and text[at(end)] != _CR and text[at(end)] != _LF:
            return rows, True
        is_crlf = end + 1 < len(text) and text[at(end)] == _CR and text[at(end + 1)] == _LF
        start, rows, lines = min(end + 1 + is_crlf, len(text)), rows + 1, lines + 1
        table.first_cells[at(rows)], table.starts[at(rows)] = cells, start
        table.lines[at(rows)] = lines
    return rows, False


@kernel
def copy_cells(
    text: ReadBytes, starts: ReadInt32s, ends: ReadInt32s, quoting: bool, out: Bytes, sizes: Int32s
) -> None:
    """Write the cells one after another, without their quotes, and the size after each."""
    size = 0
    for cell in range(len(starts)):
        start, end = widen(starts[at(cell)]), widen(ends[at(cell)])
        if quoting and start < end and text[at(start)] == _QUOTE:
            start, end = start + 1, end - 1
            for block in range(start, end, 64):
                quotes = find_equal(text, block, len(text), _QUOTE)
                while quotes:
                    quote, quotes = block + lowest_bit(quotes), without_lowest_bit(quotes)
                    if start <= quote < end:  # The first of two stays.
                        copy_items(text, start, quote + 1 - start, out, size)
                        start, size = quote + 2, size + quote + 1 - start
        copy_items(text, start, end - start, out, size)
        sizes[at(cell)] = size = size + end - start


@step
def _end_of_quoted(text: ReadBytes, position: int) -> int:
    """Return the position after the closing mark, or one past the text's end if there is none."""
    for block in range(position, len(text), 64):
        quotes = find_equal(text, block, len(text), _QUOTE)
        while quotes:
            quote, quotes = block + lowest_bit(quotes), without_lowest_bit(quotes)
            if quote >= position:
                if quote + 1 == len(text) or text[at(quote + 1)] != _QUOTE:
                    return quote + 1
                position = quote + 2
    return len(text) + 1


@step
def _end_of_cell(text: ReadBytes, start: int, delimiter: ReadBytes) -> int:
    for block in range(start, len(text), 64):
        breaks = find_equal(text, block, len(text), _CR) | find_equal(text, block, len(text), _LF)
        marks = breaks | find_equal(text, block, len(text), delimiter[0])
        while marks:
            offset, marks = lowest_bit(marks), without_lowest_bit(marks)
            if breaks >> offset & 1 or holds_at(text, block + offset, delimiter):
                return block + offset
    return len(text)


@step
def _count_lines(text: ReadBytes, start: int, end: int) -> int:
    lines = 0
    for block in range(start, end, 64):
        feeds = find_equal(text, block, len(text), _LF)
        returns = find_equal(text, block, len(text), _CR)
        breaks = feeds | returns & ~find_equal(text, block + 1, len(text), _LF)
        lines += count_bits(breaks & ~(-1 << end - block) if end - block < 64 else breaks)
    return lines
