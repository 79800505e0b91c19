"""JSON Lines, JSON arrays, and series of indented objects. All are streamed."""

import codecs
import functools
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.json

from beamtok.arrays import Bytes, allocate
from beamtok.errors import InputError
from beamtok.kernels import json_text
from beamtok.kernels.gather import SLACK
from beamtok.kernels.utf8 import count_breaks
from beamtok.ragged import Ragged
from beamtok.readers import streams
from beamtok.readers.documents import BadRecord, Batch, FileTask, ReadOptions
from beamtok.readers.listing.sources import Source
from beamtok.readers.records import Record, one_by_one, whole_columns
from beamtok.readers.streams import Lines, find_lines

_ARRAY_OR_INDENTED = re.compile(rb"\s*(\[|\{\s*[\r\n])")


class _Block(NamedTuple):
    offset: int
    records: Lines
    error: Callable[..., InputError] | None = None  # Unless each record has a line of its own.


def holds_lines(source: Source, encoding: str) -> bool:
    """Tell whether a JSON file has a record on each line."""
    if source.format == "jsonl":
        return True
    with streams.open_text(source, encoding) as stream:
        opening = stream.read(streams.BEHIND).removeprefix(codecs.BOM_UTF8)
    return not _ARRAY_OR_INDENTED.match(opening)


def read_json(stream: Any, task: FileTask, options: ReadOptions) -> Iterator[Batch]:
    source = task.source
    for block in _blocks(stream, task, options, options.step(source)):
        if task.wants_part(options.part_at(source, block.offset)):
            if columns := _parse_quickly(block, options):
                yield options.batch(source, block.offset, block.records.numbers, columns, [])
            else:
                yield one_by_one(_parse_each(block), source, block.offset, options)


def json_records(stream: Any, source: Source, options: ReadOptions) -> Iterator[Record]:
    """Yield a file's records with all their fields, reading little more than is asked for."""
    for block in _blocks(stream, FileTask(source), options, streams.AHEAD):
        yield from _parse_each(block)


def _blocks(stream: Any, task: FileTask, options: ReadOptions, step: int) -> Iterator[_Block]:
    if holds_lines(task.source, options.config.input.encoding):
        for block in streams.read_blocks(stream, task, step, streams.cut_after_line):
            yield _Block(block.offset, find_lines(task.source, block))
    else:
        yield from _blocks_of_values(streams.Cursor(stream, task.source, step), step)


def _blocks_of_values(cursor: streams.Cursor, step: int) -> Iterator[_Block]:
    """Number the records from 1. A syntax error hides where the next begins, so it stops the job."""
    records, place = 0, json_text.OUTSIDE
    for text, limit, is_last in cursor.pieces(step):
        starts, ends = (allocate(min(limit, len(text)), np.int32) for _ in range(2))
        count, used, place = json_text.find_records(text, limit, is_last, place, starts, ends)
        error = functools.partial(_syntax_error, cursor.source, text, cursor.line)
        if count:
            numbers = np.arange(count) + records + 1
            found = Lines(Ragged.one_row(text[:used]), starts[:count], ends[:count], numbers)
            yield _Block(cursor.offset, found, error)
        is_at_end = is_last and used == len(text)
        if place == json_text.AFTER_ITEM and (is_at_end or used < min(limit, len(text))):
            raise error(used, "Expecting ',' or ']'")
        if is_at_end and place != json_text.OUTSIDE:
            raise error(used, "Expecting value")
        records += count
        cursor.advance(used, count_breaks(text[:used]))


def _syntax_error(
    source: Source, text: Bytes, first_line: int, position: int, cause: str, more_lines: int = 0
) -> InputError:
    line = first_line + count_breaks(text[:position]) + more_lines
    return InputError(
        f"{source.path}, line {line}: it is truncated or is not valid JSON ({cause}). Fix it there."
    )


def _parse_quickly(block: _Block, options: ReadOptions) -> dict[str, pa.Array] | None:
    lines = block.records
    data = lines.block.values
    if options.config.input.chat or not len(lines.starts) or (data[lines.starts] != ord("{")).any():
        return None
    if block.error:  # Arrow knows nothing of the commas between records.
        data = lines.block.spans(lines.starts, lines.ends).values
    text_field = options.config.input.text_field
    data, texts = _without_texts(data, text_field, len(lines.starts))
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
            records = table.combine_chunks().to_batches()[0]
            if texts is not None:
                place = records.schema.get_field_index(text_field)
                records = records.set_column(place, text_field, texts)
            return whole_columns(records, options)
    return None


def _without_texts(data: Bytes, field: str, count: int) -> tuple[Bytes, pa.Array | None]:
    """Take out the records' texts, if each has one. Arrow refuses a record that has two."""
    key = np.frombuffer(json.dumps(field, ensure_ascii=False).encode(), np.uint8)
    rest, texts = (allocate(len(data) + SLACK, np.uint8) for _ in range(2))
    offsets = np.empty(count + 1, np.int32)
    size = json_text.lift_texts(data, key, rest, texts, offsets)
    if size == json_text.INVALID:
        return data, None
    return rest[:size], Ragged(texts[: offsets[-1]], offsets).to_strings()


def _nested(types: dict[str, pa.DataType]) -> dict[str, pa.DataType]:
    """Turn dotted paths into structs. The dotted keys stay, for records that spell them so."""
    inner: dict[str, dict[str, pa.DataType]] = {}
    for path, kind in types.items():
        outer, dot, rest = path.partition(".")
        if dot:
            inner.setdefault(outer, {})[rest] = kind
    return {outer: pa.struct(_nested(fields)) for outer, fields in inner.items()} | types


def _parse_each(block: _Block) -> Iterator[Record]:
    for line, number in enumerate(block.records.numbers.tolist()):
        content = block.records.content(line)
        try:
            value = _parse(content)
        except json.JSONDecodeError as error:
            if block.error:
                cause = error.msg.removesuffix(" at")
                raise block.error(block.records.starts[line], cause, error.lineno - 1) from error
            value = BadRecord(f"the line is not valid JSON ({error.msg}: column {error.colno})")
        except ValueError, RecursionError:
            value = BadRecord("the record holds too long a number, or is nested too deeply")
        yield Record(number, value, content)


def _parse(line: bytes) -> Any:
    try:
        return msgspec.json.decode(line)
    except msgspec.DecodeError, ValueError:
        # Python's parser is slower, but takes NaN, and bad bytes in fields that are not wanted.
        return json.loads(line.decode("utf-8-sig", "surrogateescape"))
