"""CSV and TSV, as spreadsheets save them.

Python's `csv` parses them. Arrow's parser counts rows and not lines, lets an unclosed quotation mark
swallow the rows after it, and must be told beforehand how long a row may be.
"""

import codecs
import csv
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from beamtok.errors import InputError
from beamtok.readers import streams
from beamtok.readers.documents import MAX_RECORD_BYTES, BadRecord, Batch, FileTask, ReadOptions
from beamtok.readers.formats import chat_records
from beamtok.readers.listing.sources import Source
from beamtok.readers.records import EMPTY, Record, in_batches, wanted_paths

_HEADER_WITHIN = 20  # Lines from the first that is not blank. A title or notes may stand above it.
_QUOTED = re.compile(r'"[^"]*"')
_LINE_END = re.compile(rb"(?s).*(?:\n|\r(?=.))")  # A CR that comes last may be half of a CRLF.
_SPACES = re.compile(" *")
_DELIMITERS = {"csv": ",;\t|", "tsv": "\t,;|"}


class _Header(NamedTuple):
    content: bytes
    delimiter: str
    names: list[str]
    is_spaced: bool  # As in `id, text`.


class _Lines:
    """Feeds lines to `csv`. It needs several bytes a character, so long records are refused first."""

    def __init__(self, stream: Any, source: Source) -> None:
        self._stream, self._source = stream, source
        self._unread = stream.read(streams.BEHIND).removeprefix(codecs.BOM_UTF8)
        streams.check_opening(source, self._unread)
        self._held: list[bytes] = []
        self._ended = 0  # Of the held lines, those of records that are over.
        self._lines = itertools.chain.from_iterable(self._blocks())
        self.number = 1  # Of the first line of the next record.

    def __iter__(self) -> Iterator[str]:
        return self._lines

    def end_record(self, count: int) -> bytes:
        """Return the bytes of the last `count` lines, which made a record."""
        content = b"".join(self._held[self._ended : self._ended + count])
        self._ended, self.number = self._ended + count, self.number + count
        return content.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")

    def _blocks(self) -> Iterator[list[str]]:
        while lines := self._block():
            self._held += lines
            yield [line.decode("utf-8", "surrogateescape") for line in lines]
            del self._held[: self._ended]
            self._ended = 0

    def _block(self) -> list[bytes]:
        """Read to a line's end. If a record is unfinished, it is in quotes: read past their end."""
        in_quotes, odd_quote = bool(self._held), b""
        pieces, size = [], sum(map(len, self._held))
        piece, self._unread = self._unread + self._stream.read(streams.AHEAD), b""
        while piece:
            if in_quotes:
                unpaired = (odd_quote + piece).replace(b'""', b"")
                in_quotes = b'"' not in unpaired[:-1]
                odd_quote = b'"' if unpaired.endswith(b'"') else b""
            if not in_quotes and (b"\n" in piece or b"\r" in piece):
                whole = _LINE_END.match(piece)
                if whole:
                    pieces.append(whole[0])
                    self._unread = piece[whole.end() :]
                    break
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_RECORD_BYTES:
                raise InputError(
                    f"{self._source.path}, line {self.number}: a record is over "
                    f"{MAX_RECORD_BYTES >> 20} MiB. Break it up, or close its quotation mark."
                )
            piece = self._stream.read(streams.AHEAD)
        return [] if in_quotes and not odd_quote else b"".join(pieces).splitlines(keepends=True)


def read_delimited(stream: Any, task: FileTask, options: ReadOptions) -> Iterator[Batch]:
    return in_batches(delimited_records(stream, task.source, options), task, options)


def delimited_records(stream: Any, source: Source, options: ReadOptions) -> Iterator[Record]:
    csv.field_size_limit(MAX_RECORD_BYTES)
    lines = _Lines(stream, source)
    if not (header := _find_header(lines, source, options)):
        return
    # An empty cell is an empty text, but no id or number.
    optional = {field.path for field in options.fields if not field.required}
    optional -= {field.path for field in options.fields if field.required}
    width = len(header.names)
    for position, cells, content in _rows(lines, header, source, options.config.input.quoting):
        if not any(map(str.strip, cells)) or (width > 1 and content == header.content):
            if content.strip(b" "):  # A blank line is no record.
                yield Record(position, EMPTY, content)
        elif len(cells) < width or "".join(cells[width:]).strip():
            problem = f"it has {len(cells)} fields and the header has {width}; check its quotes"
            yield Record(position, BadRecord(problem), content)
        else:
            values: dict[str, str | None] = dict(zip(header.names, cells, strict=False))
            if header.is_spaced and options.config.input.quoting:
                values = dict(zip(header.names, _indented(cells, content), strict=False))
            for name in optional:
                if (cell := values.get(name)) is not None:
                    values[name] = (cell.lstrip(" ") if header.is_spaced else cell) or None
            yield Record(position, values, content)


def _rows(
    lines: _Lines, header: _Header, source: Source, quoting: bool
) -> Iterator[tuple[int, list[str], bytes]]:
    """Yield the line number, cells and bytes of each row."""
    rows = csv.reader(
        lines,
        delimiter=header.delimiter,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=header.is_spaced and quoting,  # So that `1, "a, b"` is two cells.
        strict=True,
    )
    first = lines.number
    try:
        for cells in rows:
            yield lines.number, cells, lines.end_record(first + rows.line_num - lines.number)
    except csv.Error as error:
        raise InputError(
            f"{source.path}, line {lines.number}: a quotation mark is not closed or not doubled "
            f"({error}). Fix it, or give --no-quoting if the marks are just text."
        ) from error


def _indented(cells: list[str], content: bytes) -> Iterator[str]:
    """Give the cells that are not quoted the spaces that the parser skipped."""
    row, at = content.decode(errors="surrogateescape"), 0
    for cell in cells:
        spaces = match[0] if (match := _SPACES.match(row, at)) else ""
        is_quoted = row.startswith('"', at + len(spaces))
        yield cell if is_quoted else spaces + cell
        at += len(spaces) + len(cell) + (cell.count('"') + 2 if is_quoted else 0) + 1


def _find_header(lines: _Lines, source: Source, options: ReadOptions) -> _Header | None:
    """Find the first line that names the text's column and is wider than every line above it.

    Return None if the file is blank.
    """
    settings = options.config.input
    any_of = chat_records.opening_fields(settings) if settings.chat else [settings.text_field]
    widest_above = dict.fromkeys(settings.delimiter or _DELIMITERS[source.format], 0)
    numbered = ((line, lines.number, lines.end_record(1)) for line in lines)
    opening = itertools.dropwhile(lambda each: not each[0].strip(), numbered)
    first = None
    for line, number, content in itertools.islice(opening, _HEADER_WITHIN):
        first = first or line.strip()[:200]
        for delimiter, widest in widest_above.items():
            names = _respelled(_cells(line, delimiter), options)
            needed = next((name for name in any_of if name in names), None)
            if needed and len(names) > widest:
                if names.count(needed) > 1:
                    raise InputError(
                        f'{source.path}, line {number}: two columns are named "{needed}". '
                        "Rename one."
                    )
                is_spaced = f"{delimiter} " in _QUOTED.sub("", line)
                return _Header(content, delimiter, names, is_spaced)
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
