"""JSON Lines, JSON arrays, and series of indented objects. All are streamed."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.json

from beamtok.arrays import Bytes, allocate
from beamtok.errors import InputError
from beamtok.kernels import json_text
from beamtok.kernels.gather import SLACK
from beamtok.ragged import Ragged
from beamtok.readers import streams
from beamtok.readers.documents import MAX_RECORD_BYTES, BadRecord, Batch, FileTask, ReadOptions
from beamtok.readers.listing.sources import Source
from beamtok.readers.records import Record, in_batches, one_by_one, whole_columns
from beamtok.readers.streams import Lines, find_lines

_ARRAY_OR_INDENTED = re.compile(rb"\s*(\[|\{\s*[\r\n])")
_CONTENT = re.compile(r"[^ \t\r\n]")
_DECODER = json.JSONDecoder()
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_DEPTH_CHANGE = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)
_LONGEST_TOKEN = 16  # Of those that a block's end may cut, such as an escaped surrogate pair.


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


def _parse_each(lines: Lines) -> Iterator[Record]:
    for line, number in enumerate(lines.numbers.tolist()):
        content = lines.content(line)
        try:
            value = _parse(content)
        except json.JSONDecodeError as error:
            value = BadRecord(f"the line is not valid JSON ({error.msg}: column {error.colno})")
        except (ValueError, RecursionError):
            value = BadRecord("the line holds too long a number, or is nested too deeply")
        yield Record(number, value, content)


def _parse(line: bytes) -> Any:
    try:
        return msgspec.json.decode(line)
    except (msgspec.DecodeError, ValueError):
        # Python's parser is slower, but takes NaN, and bad bytes in fields that are not wanted.
        return json.loads(line.decode("utf-8-sig", "surrogateescape"))


def json_values(stream: Any, source: Source) -> Iterator[Record]:
    """Number the records from 1. A syntax error hides where the next begins, so it stops the job."""
    cursor = _Cursor(stream, source)
    while cursor.peek():
        if not cursor.skip("["):
            yield cursor.record()
        elif not cursor.skip("]"):
            yield cursor.record()
            while cursor.skip(","):
                yield cursor.record()
            if not cursor.skip("]"):
                raise cursor.error("Expecting ',' or ']'")


class _Cursor:
    def __init__(self, stream: Any, source: Source) -> None:
        self._stream, self._source = stream, source
        # Invalid bytes are kept, so that only their record is rejected.
        self._decode = codecs.getincrementaldecoder("utf-8-sig")("surrogateescape").decode
        self._text = ""
        self._at = self._lines_before = self._records = 0

    def peek(self) -> str:
        """Move on to the next character that is not whitespace. Return it, or "" at the end."""
        while not (match := _CONTENT.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._append(self._stream.read(streams.AHEAD)):
                return ""
        self._at = match.start()
        return match[0]

    def skip(self, mark: str) -> bool:
        found = self.peek() == mark
        self._at += found
        return found

    def record(self) -> Record:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                break
            except json.JSONDecodeError as error:
                is_cut_off = error.pos > len(self._text) - _LONGEST_TOKEN
                may_go_on = is_cut_off or error.msg.startswith("Unterminated string")
                if not (may_go_on and self._append(self._rest_of_record())):
                    self._at = error.pos
                    raise self.error(error.msg.removesuffix(" at")) from error
            except (ValueError, RecursionError) as error:
                raise self.error("Too long a number, or too deep a value") from error
        content = self._text[self._at : end].encode(errors="surrogateescape")
        self._at, self._records = end, self._records + 1
        return Record(self._records, value, content)

    def error(self, cause: str) -> InputError:
        line = self._lines_before + self._text.count("\n", 0, self._at) + 1
        return InputError(
            f"{self._source.path}, line {line}: it is truncated or is not valid JSON, or a record "
            f"is over {MAX_RECORD_BYTES >> 20} MiB ({cause}). Fix it there."
        )

    def _rest_of_record(self) -> bytes:
        """Read until the record's brackets close. Parsing it would take many times its size."""
        if (left := len(self._text) - self._at) < MAX_RECORD_BYTES // 64:  # Not worth measuring.
            return bytes(self._stream.read(max(2 * left, streams.AHEAD)))
        brackets, begun = _Brackets(), self._text[self._at :].encode(errors="surrogateescape")
        pieces = [self._stream.read(streams.AHEAD)]
        is_closed, size = brackets.close_in(begun), len(begun)
        while pieces[-1] and not (is_closed or brackets.close_in(pieces[-1])):
            if (size := size + len(pieces[-1])) > MAX_RECORD_BYTES:
                raise self.error("The record does not end")
            pieces.append(self._stream.read(streams.AHEAD))
        return b"".join(pieces)

    def _append(self, data: bytes) -> bool:
        more = self._decode(data, not data)
        if data or more:
            self._lines_before += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(data or more)


class _Brackets:
    """Follows the depth of a JSON value that comes in pieces."""

    def __init__(self) -> None:
        self._depth, self._in_string, self._escape = 0, False, b""

    def close_in(self, piece: bytes) -> bool:
        piece = (self._escape + piece).replace(b"\\\\", b"").replace(b'\\"', b"")
        self._escape = b"\\" if piece.endswith(b"\\") else b""
        marks = np.frombuffer(piece.translate(None, _NOT_STRUCTURE), np.uint8)
        if not len(marks):
            return False
        in_string = np.logical_xor.accumulate(marks == ord('"')) ^ self._in_string
        depths = self._depth + np.cumsum(_DEPTH_CHANGE[marks] * ~in_string)
        self._depth, self._in_string = int(depths[-1]), bool(in_string[-1])
        return bool(((depths <= 0) & ~in_string).any())
