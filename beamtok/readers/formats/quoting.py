"""Telling whether the quotation marks in a TSV file delimit its cells, or are just text.

Most programs join cells with tabs and quote nothing. pandas and Excel quote as in CSV. Read in the
second way, a file of the first kind would lose its marks, and merge the rows between two of them.
"""

import itertools
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from beamtok.arrays import Bytes, allocate
from beamtok.errors import InputError
from beamtok.kernels.cells import Dialect, Table, cut_rows
from beamtok.readers import streams

Marks = Literal["unseen", "text", "seem to quote", "quote"]

_SAMPLE_BYTES, _SAMPLE_ROWS, _SAMPLE_CELLS = 1 << 20, 1 << 14, 1 << 18
_ENOUGH_ROWS = 200  # That have marks.
_LINE_END = re.compile(rb"\r\n?|\n")


class _Row(NamedTuple):
    line: int
    content: bytes
    cells: list[bytes]  # With their marks.


def judge_marks(cursor: streams.Cursor, text: Bytes, dialect: Dialect, width: int) -> Marks:
    """Judge by the rows from the first mark on, if `text`, which is at the cursor, has one."""
    if (mark := (content := text.tobytes()).find(b'"')) < 0:
        return "unseen"
    start = max(content.rfind(end, 0, mark) for end in (b"\n", b"\r")) + 1
    sample = cursor.peek(start, mark + _SAMPLE_BYTES)
    sizes = (_SAMPLE_CELLS, _SAMPLE_CELLS, _SAMPLE_ROWS, _SAMPLE_ROWS, _SAMPLE_ROWS)
    table = Table(*(allocate(min(size, len(sample) + 2), np.int32) for size in sizes))
    is_last = start + len(sample) < mark + _SAMPLE_BYTES
    count, is_malformed = cut_rows(sample, len(sample), is_last, dialect, table)
    if not count and not is_malformed:  # Either a huge cell, or a mark that nothing closes.
        lines = _LINE_END.split(sample.tobytes())[:-1]
        are_rows = len(lines) > 1 and all(_is_whole_row(line, width) for line in lines if line)
        return "text" if are_rows else "seem to quote"
    rows = list(_first_rows(sample.tobytes(), table, count))
    found = {_sign(row, width): row for row in reversed(rows) if b'"' in row.content}
    if "quoted" in found and "text" not in found:
        return "quote"
    if "quoted" not in found and (is_malformed or "text" in found):
        return "text"
    if found.keys() == {"needless"} and _follow_a_rule([row for row in rows if row.content]):
        return "seem to quote"
    doubtful = found.get("merges") or found.get("text") or found["needless"]
    line = cursor.line + len(_LINE_END.findall(content, 0, start)) + doubtful.line
    raise _in_doubt(cursor, line)


def check_merges(cursor: streams.Cursor, text: Bytes, table: Table, width: int) -> Marks:
    """While marks only seem to quote, do not let them join lines that may be rows."""
    if not len(joined := np.flatnonzero(np.diff(table.lines) > 1)):
        return "seem to quote"
    if _sign(row := _row(text.tobytes(), table, joined[0]), width) != "quoted":
        raise _in_doubt(cursor, cursor.line + row.line)
    return "quote"


def _in_doubt(cursor: streams.Cursor, line: int) -> InputError:
    return InputError(
        f"{cursor.source.path}, line {line}: a quotation mark may delimit a cell or may be just "
        "text, and the rows would differ. Give --quoting if cells are quoted, as pandas and Excel "
        "write them, or --no-quoting if each line is a row."
    )


def _first_rows(sample: bytes, table: Table, count: int) -> Iterator[_Row]:
    left = _ENOUGH_ROWS
    for number, (start, end) in enumerate(itertools.pairwise(table.starts[: count + 1].tolist())):
        has_mark = sample.find(b'"', start, end) >= 0
        if has_mark or number < _ENOUGH_ROWS:
            yield _row(sample, table, number)
        if not (left := left - has_mark):
            return


def _row(text: bytes, table: Table, number: int) -> _Row:
    content = text[table.starts[number] : table.starts[number + 1]].rstrip(b"\r\n")
    own = slice(table.first_cells[number], table.first_cells[number + 1])
    bounds = zip(table.cell_starts[own].tolist(), table.cell_ends[own].tolist(), strict=True)
    return _Row(int(table.lines[number]), content, [text[start:end] for start, end in bounds])


def _sign(row: _Row, width: int) -> str:
    """Say what a row with marks suggests, when it is read as if they delimit cells."""
    lines = _LINE_END.split(row.content)
    also_fits = _is_whole_row(lines[0], width) and _is_whole_row(lines[-1], width)
    if any(b'"' in cell and not cell.startswith(b'"') for cell in row.cells):
        return "text"  # A program that quotes would have quoted this cell.
    if also_fits and (len(row.cells) < width or any(row.cells[width:])):
        return "text"
    if also_fits and len(lines) > 1:
        return "merges"
    needs_marks = len(lines) > 1 or any(re.search(rb'["\t]', cell[1:-1]) for cell in row.cells)
    return "quoted" if needs_marks else "needless"


def _is_whole_row(line: bytes, width: int) -> bool:
    return line.rstrip(b"\t").count(b"\t") < width <= line.count(b"\t") + 1


def _follow_a_rule(rows: list[_Row]) -> bool:
    """Some programs quote all of a column or its empty strings, and Excel whatever has a comma."""
    columns = zip(*(row.cells for row in rows), strict=False)
    filled = [[cell for cell in column if cell not in (b"", b'""')] for column in columns]
    return all(len({cell[:1] == b'"' for cell in column}) < 2 for column in filled) or all(
        (cell[:1] == b'"') == (b"," in cell) for column in filled for cell in column
    )
