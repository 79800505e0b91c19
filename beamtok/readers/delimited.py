"""CSV and TSV, as spreadsheets save them."""

import csv
import itertools
from collections.abc import Iterator
from typing import Any

from beamtok.errors import InputError
from beamtok.readers import streams
from beamtok.readers.documents import MAX_RECORD_BYTES, Batch, Extent, Reading
from beamtok.readers.records import Fault, Record, one_by_one
from beamtok.readers.sources import Source

_HEADER_WITHIN = 20  # Lines. A title or notes may stand above it.


def read_delimited(stream: Any, extent: Extent, reading: Reading) -> Iterator[Batch]:
    source, offset, size, records = extent.source, 0, 0, []
    for record in delimited_records(stream, source, reading):
        records.append(record)
        size += len(record.content or b"")
        if size - offset >= reading.step(source):
            if extent.wants_part(offset // reading.part_bytes(source)):
                yield one_by_one(records, source, offset, reading)
            offset, records = size, []
    if extent.wants_part(offset // reading.part_bytes(source)):
        yield one_by_one(records, source, offset, reading)


def delimited_records(stream: Any, source: Source, reading: Reading) -> Iterator[Record]:
    lines = streams.text_lines(stream)
    opening = list(itertools.islice(lines, _HEADER_WITHIN))
    streams.check_opening(
        source, "".join(opening)[: streams.BEHIND].encode(errors="surrogateescape")
    )
    if not "".join(opening).strip():
        return
    skipped, delimiter, names = _find_header(opening, source, reading)
    csv.field_size_limit(MAX_RECORD_BYTES)
    quoting: Any = csv.QUOTE_MINIMAL if reading.config.input.quoting else csv.QUOTE_NONE
    rows = csv.reader(
        itertools.chain(opening[skipped:], lines), delimiter=delimiter, quoting=quoting, strict=True
    )
    position = skipped + 1
    try:
        for row in rows:
            if "".join(row).strip():
                value: Any = dict(zip(names, row, strict=False))
                if len(row) < len(names) or any(row[len(names) :]):
                    value = Fault(
                        f"it has {len(row)} fields and the header has {len(names)}; check its "
                        "quotes"
                    )
                else:  # An empty cell is an empty text, but no id or number.
                    value |= {
                        field.path: None
                        for field in reading.fields
                        if not field.required and value.get(field.path) == ""
                    }
                yield Record(position, value, delimiter.join(row).encode(errors="surrogateescape"))
            position = skipped + rows.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{source.path}, line {position}: a quotation mark is not closed or not doubled "
            f"({error}). Mend it, or give --no-quoting if the marks are just text."
        ) from error


def _find_header(lines: list[str], source: Source, reading: Reading) -> tuple[int, str, list[str]]:
    """Return the number of lines up to the data, the delimiter, and the columns' names."""
    settings = reading.config.input
    paths = [
        *(field.path for field in reading.fields),
        settings.prompt_field,
        settings.completion_field,
    ]
    spellings = {path.casefold(): path for path in paths}
    needed = settings.prompt_field if settings.chat else settings.text_field
    delimiters = settings.delimiter or ("\t,;|" if source.format == "tsv" else ",;\t|")
    for number, line in enumerate(lines, 1):
        for delimiter in delimiters:
            cells = [
                cell.strip()
                for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            ]
            names = [
                cell
                if spellings.get(cell.casefold()) in cells
                else spellings.get(cell.casefold(), cell)
                for cell in cells
            ]
            if names.count(needed) > 1:
                raise InputError(
                    f'{source.path}, line {number}: two columns are named "{needed}". Rename one.'
                )
            if needed in names:
                while not names[-1]:
                    names.pop()
                return number, delimiter, names
    first = next(line for line in lines if line.strip()).strip()[:200]
    raise InputError(
        f'{source.path} has no column "{needed}". It starts with {first!r}. '
        "Give --text-field or --delimiter, or add a header line."
    )
