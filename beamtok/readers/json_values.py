"""Streaming the records of a JSON array, or of a series of indented objects."""

import json
import re
from collections.abc import Iterator
from typing import Any

from beamtok.errors import InputError
from beamtok.readers import streams
from beamtok.readers.documents import MAX_RECORD_BYTES
from beamtok.readers.records import Record
from beamtok.readers.sources import Source

_CONTENT = re.compile(r"[^ \t\r\n]")
_DECODER = json.JSONDecoder()


def json_values(stream: Any, source: Source) -> Iterator[Record]:
    """Number the records from 1. A fault of syntax hides where the next begins, so it is an error."""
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
        self._file, self._source = streams.text_lines(stream), source
        self._text = ""
        self._at = self._lines_before = self._records = 0

    def peek(self) -> str:
        """Move on to the next character that is not whitespace. Return it, or "" at the end."""
        while not (match := _CONTENT.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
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
                if not self._read_more():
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
            f"is over {MAX_RECORD_BYTES >> 20} MiB ({cause}). Mend it there."
        )

    def _read_more(self) -> bool:
        """At least double the text that is left, so that a long record is parsed only a few times."""
        left = len(self._text) - self._at
        more = self._file.read(max(left, streams.AHEAD)) if left < MAX_RECORD_BYTES else ""
        if more:
            self._lines_before += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
