"""JSON Lines, and JSON files whose records are laid out in any other way."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.json

from beamtok.readers import streams
from beamtok.readers.documents import Batch
from beamtok.readers.formats.json_values import json_values
from beamtok.readers.lines import Lines, find_lines
from beamtok.readers.listing.sources import Source
from beamtok.readers.options import FileTask, ReadOptions
from beamtok.readers.records import Fault, Record, in_batches, one_by_one, whole_columns

_ARRAY_OR_INDENTED = re.compile(rb"\s*(\[|\{\s*[\r\n])")


def holds_lines(source: Source, encoding: str) -> bool:
    """Tell whether a JSON file has a record on each line."""
    if source.format == "jsonl":
        return True
    with streams.open_text(source, encoding) as stream:
        opening = stream.read(streams.BEHIND).removeprefix(codecs.BOM_UTF8)
    return not _ARRAY_OR_INDENTED.match(opening)


def read_json(stream: Any, task: FileTask, options: ReadOptions) -> Iterator[Batch]:
    source = task.source
    if not holds_lines(source, options.config.input.encoding):
        yield from in_batches(json_values(stream, source), task, options)
        return
    for block in streams.read_blocks(stream, task, options.step(source), streams.cut_after_line):
        if task.wants_part(options.part_at(source, block.offset)):
            lines = find_lines(source, block)
            if columns := _parse_quickly(lines, options):
                yield options.batch(source, block.offset, lines.numbers, columns, [])
            else:
                yield one_by_one(_parse_each(lines), source, block.offset, options)


def json_records(stream: Any, source: Source, options: ReadOptions) -> Iterator[Record]:
    """Yield a file's records with all their fields, reading little more than is asked for."""
    if not holds_lines(source, options.config.input.encoding):
        yield from json_values(stream, source)
        return
    for block in streams.read_blocks(
        stream, FileTask(source), streams.AHEAD, streams.cut_after_line
    ):
        yield from _parse_each(find_lines(source, block))


def _parse_quickly(lines: Lines, options: ReadOptions) -> dict[str, pa.Array] | None:
    data = lines.block.values
    if options.config.input.chat or not len(lines.starts) or (data[lines.starts] != ord("{")).any():
        return None
    for id_type in (pa.string(), pa.int64()):
        types = {field.path: field.type for field in options.fields}
        types[options.config.input.id_field] = id_type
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
            return whole_columns(table.combine_chunks().to_batches()[0], options)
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
            value = _parse(content)
        except json.JSONDecodeError as error:
            value = Fault(f"the line is not valid JSON ({error.msg}: column {error.colno})")
        except (ValueError, RecursionError):
            value = Fault("the line holds too long a number, or is nested too deeply")
        yield Record(number, value, content)


def _parse(line: bytes) -> Any:
    try:
        return msgspec.json.decode(line)
    except (msgspec.DecodeError, ValueError):
        # Python's parser is slower, but takes NaN, and bad bytes in fields that are not wanted.
        return json.loads(line.decode("utf-8-sig", "surrogateescape"))
