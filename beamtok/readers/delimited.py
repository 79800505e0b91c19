"""CSV and TSV, as spreadsheets save them."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from beamtok.errors import InputError
from beamtok.readers import streams
from beamtok.readers.documents import MAX_RECORD_BYTES, Batch
from beamtok.readers.reading import Extent, Reading
from beamtok.readers.records import Fault, Record, in_batches
from beamtok.readers.sources import Source

_HEADER_WITHIN = 20  # Lines from the first that is not blank. A title or notes may stand above it.
_QUOTED = re.compile(r'"[^"]*"')
_DELIMITERS = {"csv": ",;\t|", "tsv": "\t,;|"}


class _Header(NamedTuple):
    number: int  # Of its line, from 1.
    line: str
    delimiter: str
    names: list[str]


def read_delimited(stream: Any, extent: Extent, reading: Reading) -> Iterator[Batch]:
    return in_batches(delimited_records(stream, extent.source, reading), extent, reading)


def delimited_records(stream: Any, source: Source, reading: Reading) -> Iterator[Record]:
    csv.field_size_limit(MAX_RECORD_BYTES)
    lines = streams.text_lines(stream)
    blanks, first = 0, ""
    for first in lines:
        if first.strip():
            break
        blanks += 1
    opening = [first, *itertools.islice(lines, _HEADER_WITHIN - 1)]
    streams.check_opening(source, _as_bytes(opening)[: streams.BEHIND])
    if not first.strip():
        return
    header = _find_header(opening, blanks, source, reading)
    # An empty cell is an empty text, but no id or number.
    optional = {field.path for field in reading.fields if not field.required}
    optional -= {field.path for field in reading.fields if field.required}
    body, width = itertools.chain(opening[header.number - blanks :], lines), len(header.names)
    for position, cells, content in _rows(body, header, source, reading.config.input.quoting):
        if len(cells) < width or "".join(cells[width:]).strip():
            problem = f"it has {len(cells)} fields and the header has {width}; check its quotes"
            yield Record(position, Fault(problem), content)
        else:
            named = zip(header.names, cells, strict=False)
            values = {name: None if not cell and name in optional else cell for name, cell in named}
            yield Record(position, values, content)


def _rows(
    body: Iterable[str], header: _Header, source: Source, quoting: bool
) -> Iterator[tuple[int, list[str], bytes]]:
    """Yield the line number, cells and bytes of each row that is not blank or the header again."""
    to_parse, as_written = itertools.tee(body)
    rows = csv.reader(
        to_parse,
        delimiter=header.delimiter,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=f"{header.delimiter} " in _QUOTED.sub("", header.line),
        strict=True,
    )
    repeated_header = _as_bytes([header.line]) if len(header.names) > 1 else None
    done = 0
    try:
        for cells in rows:
            content = _as_bytes(itertools.islice(as_written, rows.line_num - done))
            if "".join(cells).strip() and content != repeated_header:
                yield header.number + done + 1, cells, content
            done = rows.line_num
    except csv.Error as error:
        raise InputError(
            f"{source.path}, line {header.number + done + 1}: a quotation mark is not closed or "
            f"not doubled ({error}). Mend it, or give --no-quoting if the marks are just text."
        ) from error


def _as_bytes(lines: Iterable[str]) -> bytes:
    return "".join(lines).lstrip("\ufeff").rstrip("\r\n").encode(errors="surrogateescape")


def _find_header(lines: list[str], blanks: int, source: Source, reading: Reading) -> _Header:
    """Find the first line that names the text's column and is wider than every line above it."""
    settings = reading.config.input
    needed = settings.prompt_field if settings.chat else settings.text_field
    for number, line in enumerate(lines, blanks + 1):
        for delimiter in settings.delimiter or _DELIMITERS[source.format]:
            names = _respelled(_cells(line, delimiter), reading)
            if needed not in names:
                continue
            above = (
                _cells(each, delimiter) for each in lines[: number - blanks - 1] if each[0] != "#"
            )
            if any(len(cells) >= len(names) for cells in above):
                continue
            if names.count(needed) > 1:
                raise InputError(
                    f'{source.path}, line {number}: two columns are named "{needed}". Rename one.'
                )
            return _Header(number, line, delimiter, names)
    first = lines[0].strip()[:200]
    raise InputError(
        f'{source.path} has no column "{needed}". It starts with {first!r}. '
        "Give --text-field or --delimiter, or make its first line a header."
    )


def _cells(line: str, delimiter: str) -> list[str]:
    """Return a line's cells, stripped, up to the last that is not empty."""
    row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _respelled(cells: list[str], reading: Reading) -> list[str]:
    """Let "Text" stand for a wanted "text", unless that is there too."""
    settings = reading.config.input
    wanted = [field.path for field in reading.fields]
    wanted += [settings.prompt_field, settings.completion_field]
    missing = {path.casefold(): path for path in wanted if path not in cells}
    return [cell if cell in wanted else missing.get(cell.casefold(), cell) for cell in cells]
