"""CSV and TSV, as spreadsheets save them.

Arrow's parser will not do: it counts rows and not lines, lets an unclosed quotation mark swallow the
rows after it, and must be told beforehand how long a row may be.
"""

import codecs
import csv
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beamtok.arrays import Bytes, Flags, Int32s, Int64s, allocate
from beamtok.errors import InputError
from beamtok.kernels.cells import Dialect, Table, copy_cells, cut_rows
from beamtok.kernels.gather import SLACK
from beamtok.ragged import Ragged
from beamtok.readers import streams
from beamtok.readers.documents import (
    MAX_RECORD_BYTES,
    POSITION,
    BadRecord,
    Batch,
    FileTask,
    ReadOptions,
)
from beamtok.readers.formats import chat_records
from beamtok.readers.formats.quoting import Marks, check_merges, judge_marks
from beamtok.readers.listing.sources import Source
from beamtok.readers.records import EMPTY, Record, one_by_one, wanted_paths, whole_columns

_HEADER_WITHIN = 20  # Lines from the first that is not blank. A title or notes may stand above it.
_QUOTED = re.compile(r'"[^"]*"')
_SPACES = r"\x00-\x20\x80-\xaf\xc2\xe1-\xe3"  # The bytes that Unicode's spaces are made of.
_MOST_CELLS, _MOST_ROWS = 1 << 20, 1 << 17  # At a time, and so also the most cells in a row.
_LINES = Dialect(np.frombuffer(b"\0", np.uint8), quoting=False, is_spaced=False)  # A row is a line.
_DELIMITERS = {"csv": ",;\t|", "tsv": "\t,;|"}


class _Header(NamedTuple):
    content: bytes
    names: list[str]
    dialect: Dialect
    marks: Marks | None = None  # None if the dialect is settled, and else the rows are to show.


class _Rows(NamedTuple):
    offset: int  # Of `text` in the file.
    text: Bytes
    table: Table
    lines: Int64s
    quoting: bool

    def content(self, row: int) -> bytes:
        content = self.text[self.table.starts[row] : self.table.starts[row + 1]].tobytes()
        return content.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")

    def cells(self, chosen: slice | Int32s) -> Ragged:
        starts, ends = self.table.cell_starts[chosen], self.table.cell_ends[chosen]
        out = allocate((ends - starts).sum() + SLACK, np.uint8)
        offsets = np.zeros(len(starts) + 1, np.int32)
        copy_cells(self.text, starts, ends, self.quoting, out, offsets[1:])
        return Ragged(out[: offsets[-1]], offsets)


def read_delimited(stream: Any, task: FileTask, options: ReadOptions) -> Iterator[Batch]:
    source, step = task.source, options.step(task.source)
    if header := _find_header(cursor := streams.Cursor(stream, source, step), options):
        for rows in _read_rows(cursor, header, step):
            if task.wants_part(options.part_at(source, rows.offset)):
                yield _batch(rows, header, source, options)


def delimited_records(stream: Any, source: Source, options: ReadOptions) -> Iterator[Record]:
    """Yield a file's records with all their fields, reading little more than is asked for."""
    if header := _find_header(cursor := streams.Cursor(stream, source, streams.AHEAD), options):
        for rows in _read_rows(cursor, header, streams.AHEAD):
            yield from _records(rows, np.arange(len(rows.lines)), header, options)


def _read_rows(cursor: streams.Cursor, header: _Header, step: int) -> Iterator[_Rows]:
    dialect, marks, width = header.dialect, header.marks, len(header.names)
    for text, limit, is_last in cursor.pieces(step):
        if marks == "unseen":
            marks = judge_marks(cursor, text, header.dialect, width)
            dialect = dialect._replace(quoting=marks != "text")
        cells, rows = min(_MOST_CELLS, len(text) + 1), min(_MOST_ROWS, limit) + 1
        table = Table(*(allocate(room, np.int32) for room in (cells, cells, rows, rows, rows)))
        count, is_malformed = cut_rows(text, limit, is_last, dialect, table)
        table = Table(*table[:2], *(each[: count + 1] for each in table[2:]))
        if marks == "seem to quote":
            marks = check_merges(cursor, text, table, width)
        offset, lines = cursor.offset, table.lines[:-1] + np.int64(cursor.line)
        cursor.advance(table.starts[-1], table.lines[-1])
        if count:
            yield _Rows(offset, text, table, lines, dialect.quoting)
        if is_malformed:
            raise InputError(
                f"{cursor.source.path}, line {cursor.line}: a quotation mark is not closed or not "
                "doubled. Fix it, or give --no-quoting if the marks are just text."
            )


def _batch(rows: _Rows, header: _Header, source: Source, options: ReadOptions) -> Batch:
    """Take the usual rows a column at a time, and look closer at the others."""
    is_usual = _are_usual(rows, header)
    columns = _columns(rows, is_usual, header, options)
    others = np.flatnonzero(~is_usual) if columns else np.arange(len(is_usual))
    slow = one_by_one(_records(rows, others, header, options), source, rows.offset, options)
    if not columns:
        return slow
    documents = options.batch(source, rows.offset, rows.lines[is_usual], columns, []).documents
    if len(slow.documents):
        documents = pa.concat_batches([documents, slow.documents]).sort_by(POSITION)
    return Batch(slow.part, documents, slow.rejects)


def _are_usual(rows: _Rows, header: _Header) -> Flags:
    """Flag the rows of the right width that are surely neither blank nor the header again."""
    lines = Ragged(rows.text, rows.table.starts)
    marks = "".join(f"\\x{byte:02x}" for byte in header.dialect.delimiter)
    may_be_blank = pc.match_substring_regex(lines.to_binary(), f'^[{_SPACES}"{marks}]*$')
    is_usual: Flags = np.diff(rows.table.first_cells) == len(header.names)
    is_usual &= ~may_be_blank.to_numpy(False)
    spare = lines.lengths - len(header.content)  # For a BOM and the line's end.
    alike = np.flatnonzero((spare >= 0) & (spare <= len(codecs.BOM_UTF8) + 2))
    is_header = pc.match_substring(lines.take(alike).to_binary(), header.content)
    is_usual[alike] &= ~is_header.to_numpy(False)
    return is_usual


def _columns(
    rows: _Rows, chosen: Flags, header: _Header, options: ReadOptions
) -> dict[str, pa.Array] | None:
    places, optional = {name: place for place, name in enumerate(header.names)}, _optional(options)
    first_cells, columns = rows.table.first_cells[:-1][chosen], {}
    try:
        for field in (field for field in options.fields if field.path in places):
            column = rows.cells(first_cells + places[field.path]).to_strings()
            if field.path in optional:
                column = pc.ascii_ltrim(column, " ") if header.dialect.is_spaced else column
                column = pc.if_else(pc.equal(column, ""), None, column).cast(field.type)
            columns[field.path] = column
    except pa.ArrowException:
        return None
    return whole_columns(pa.record_batch(columns), options) if columns else None


def _records(
    rows: _Rows, chosen: Int64s, header: _Header, options: ReadOptions
) -> Iterator[Record]:
    optional, width = _optional(options), len(header.names)
    all_cells = rows.cells(slice(rows.table.first_cells[-1] if len(chosen) else 0)).to_binary()
    for row in chosen.tolist():
        if not (content := rows.content(row)).strip(b" "):  # A blank line is no record.
            continue
        position, (first, last) = int(rows.lines[row]), rows.table.first_cells[row : row + 2]
        cells = [
            each.decode(errors="surrogateescape") for each in all_cells[first:last].to_pylist()
        ]
        if not any(map(str.strip, cells)) or (width > 1 and content == header.content):
            yield Record(position, EMPTY, content)
        elif len(cells) < width or "".join(cells[width:]).strip():
            problem = f"it has {len(cells)} fields and the header has {width}; check its quotes"
            yield Record(position, BadRecord(problem), content)
        else:
            values: dict[str, str | None] = dict(zip(header.names, cells, strict=False))
            for name in optional:
                if (cell := values.get(name)) is not None:
                    values[name] = (cell.lstrip(" ") if header.dialect.is_spaced else cell) or None
            yield Record(position, values, content)


def _optional(options: ReadOptions) -> set[str]:
    """An empty cell is an empty text, but no id or number."""
    required = {field.path for field in options.fields if field.required}
    return {field.path for field in options.fields} - required


def _find_header(cursor: streams.Cursor, options: ReadOptions) -> _Header | None:
    """Find the first line that names the text's column and is wider than every line above it.

    Return None if the file is blank.
    """
    settings, source = options.config.input, cursor.source
    any_of = chat_records.opening_fields(settings) if settings.chat else [settings.text_field]
    widest_above = dict.fromkeys(settings.delimiter or _DELIMITERS[source.format], 0)
    csv.field_size_limit(MAX_RECORD_BYTES)
    contents = (rows.content(0) for rows in _read_rows(cursor, _Header(b"", [], _LINES), 1))
    lines = ((content.decode(errors="surrogateescape"), content) for content in contents)
    opening, first = itertools.dropwhile(lambda each: not each[0].strip(), lines), None
    for line, content in itertools.islice(opening, _HEADER_WITHIN):
        first = first or line.strip()[:200]
        for delimiter, widest in widest_above.items():
            names = _respelled(_cells(line, delimiter), options)
            needed = next((name for name in any_of if name in names), None)
            if needed and len(names) > widest:
                if names.count(needed) > 1:
                    raise InputError(
                        f'{source.path}, line {cursor.line - 1}: two columns are named "{needed}". '
                        "Rename one."
                    )
                is_spaced = f"{delimiter} " in _QUOTED.sub("", line)
                mark = np.frombuffer(delimiter.encode(errors="surrogateescape"), np.uint8)
                dialect = Dialect(mark, settings.quoting, is_spaced)
                is_told = settings.quoted_tsv or not settings.quoting or _QUOTED.search(line)
                is_in_doubt = delimiter == "\t" and not is_told
                return _Header(content, names, dialect, "unseen" if is_in_doubt else None)
            if not line.startswith("#"):
                widest_above[delimiter] = max(widest, len(names))
    if first is None:
        return None
    raise InputError(
        f'{source.path} has no column "{any_of[0]}". It starts with {first!r}. '
        "Give --text-field or --delimiter, or make its first line a header."
    )


def _cells(line: str, delimiter: str) -> list[str]:
    """Return a line's cells, stripped, up to the last that is not empty."""
    row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _respelled(cells: list[str], options: ReadOptions) -> list[str]:
    """Let "Text" stand for a wanted "text", unless that is there too."""
    wanted = wanted_paths(options)
    missing = {path.casefold(): path for path in wanted if path not in cells}
    return [cell if cell in wanted else missing.get(cell.casefold(), cell) for cell in cells]
