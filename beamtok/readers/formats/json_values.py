"""Streaming the records of a JSON array, or of a series of indented objects."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from beamtok.errors import InputError
from beamtok.readers import streams
from beamtok.readers.documents import MAX_RECORD_BYTES
from beamtok.readers.listing.sources import Source
from beamtok.readers.records import Record

_CONTENT = re.compile(r"[^ \t\r\n]")
_DECODER = json.JSONDecoder()
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_DEPTH_CHANGE = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)
_LONGEST_TOKEN = 16  # Of those that a block's end may cut, such as an escaped surrogate pair.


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
