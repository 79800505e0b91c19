"""JSON Lines, and JSON files that hold one array or one object."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.json

from beamtok.errors import InputError
from beamtok.readers import streams
from beamtok.readers.documents import MAX_RECORD_BYTES, Batch, Extent, Reading
from beamtok.readers.lines import Lines, find_lines
from beamtok.readers.records import Fault, Record, one_by_one, whole_columns
from beamtok.readers.sources import Source

_ONE_VALUE = re.compile(rb"\s*(\[|\{\s*\n)")
_RECORDS_PER_BATCH = 4096


def holds_lines(source: Source, encoding: str) -> bool:
    """Tell whether a JSON file has a record on each line, rather than one value over many."""
    if source.format == "jsonl":
        return True
    with streams.open_text(source, encoding) as stream:
        return not _ONE_VALUE.match(stream.read(streams.BEHIND).removeprefix(codecs.BOM_UTF8))


def read_json(stream: Any, extent: Extent, reading: Reading) -> Iterator[Batch]:
    source = extent.source
    if not holds_lines(source, reading.config.input.encoding):
        yield from _read_value(stream, extent, reading)
        return
    for block, before in streams.read_blocks(
        stream, extent, reading.step(source), streams.cut_after_line
    ):
        if extent.wants_part(block.offset // reading.part_bytes(source)):
            lines = find_lines(source, block.data, before)
            if columns := _parse_quickly(lines, reading):
                yield reading.batch(source, block.offset, lines.numbers, columns, [])
            else:
                yield one_by_one(_parse_each(lines), source, block.offset, reading)


def sample_json(stream: Any, source: Source, encoding: str) -> list[Any]:
    if not holds_lines(source, encoding):
        return _load(stream, source)[0][:_RECORDS_PER_BATCH]
    block, _ = next(
        streams.read_blocks(stream, Extent(source), streams.AHEAD, streams.cut_after_line)
    )
    return [record.value for record in _parse_each(find_lines(source, block.data, 0))]


def _parse_quickly(lines: Lines, reading: Reading) -> dict[str, pa.Array] | None:
    data = lines.block.values
    if reading.config.input.chat or not len(lines.starts) or (data[lines.starts] != ord("{")).any():
        return None
    for id_type in (pa.string(), pa.int64()):
        types = {field.path: field.type for field in reading.fields}
        types[reading.config.input.id_field] = id_type
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(pa.py_buffer(data)),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                pyarrow.json.ParseOptions(
                    pa.schema(_nested(types)), unexpected_field_behavior="ignore"
                ),
            )
        except pa.ArrowException:
            continue
        if len(table) == len(lines.starts):
            return whole_columns(table.combine_chunks().to_batches()[0], reading)
    return None


def _nested(types: dict[str, pa.DataType]) -> dict[str, pa.DataType]:
    """Turn dotted paths into structs. The dotted keys stay, for records that spell them so."""
    inner: dict[str, dict[str, pa.DataType]] = {}
    for path, kind in types.items():
        outer, dot, rest = path.partition(".")
        if dot:
            inner.setdefault(outer, {})[rest] = kind
    return {outer: pa.struct(_nested(fields)) for outer, fields in inner.items()} | types


def _parse_each(lines: Lines) -> Iterator[Record]:
    for line, number in enumerate(lines.numbers.tolist()):
        content = lines.content(line)
        try:
            value = json.loads(content.decode("utf-8-sig", "surrogateescape"))
        except (ValueError, RecursionError) as error:
            detail = (
                f"{error.msg}, at column {error.colno}"
                if isinstance(error, json.JSONDecodeError)
                else "too large or deep"
            )
            value = Fault(f"the line is not valid JSON ({detail})")
        yield Record(number, value, content)


def _load(stream: Any, source: Source) -> tuple[list[Any], int]:
    content = bytearray()
    while len(content) <= MAX_RECORD_BYTES and (more := stream.read(1 << 24)):
        content += more
    if len(content) > MAX_RECORD_BYTES:
        raise InputError(
            f"{source.path} is one JSON value of over {MAX_RECORD_BYTES >> 20} MiB. Convert it to "
            "JSON Lines."
        )
    try:
        value = json.loads(content.decode("utf-8-sig", "surrogateescape"))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{source.path} is not one JSON value, nor one on each line ({error}). Mend it there."
        ) from error
    return value if isinstance(value, list) else [value], len(content)


def _read_value(stream: Any, extent: Extent, reading: Reading) -> Iterator[Batch]:
    source = extent.source
    values, size = _load(stream, source)
    count = max(1, min(_RECORDS_PER_BATCH, len(values) * reading.step(source) // size))
    for first in range(0, len(values), count):
        offset = size * first // len(values)
        if extent.wants_part(offset // reading.part_bytes(source)):
            records = map(Record, range(first + 1, len(values) + 1), values[first : first + count])
            yield one_by_one(records, source, offset, reading)
