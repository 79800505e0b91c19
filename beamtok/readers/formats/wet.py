"""WET, the text that Common Crawl extracts from pages. FastWARC parses it, but misses a truncation."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beamtok.errors import InputError
from beamtok.readers import streams
from beamtok.readers.documents import MAX_RECORD_BYTES, Batch, FileTask, ReadOptions
from beamtok.readers.listing.sources import Source
from beamtok.readers.records import Record, one_by_one, wanted_paths, whole_columns

# Any header is also a field under its own name.
_HEADERS = {
    "id": "WARC-Record-ID",
    "url": "WARC-Target-URI",
    "date": "WARC-Date",
    "language": "WARC-Identified-Content-Language",
}
_END_OF_RECORD = b"\r\n\r\n"
_SAMPLED_RECORDS = 100


class _Page(NamedTuple):
    number: int  # Among the documents, from 1.
    offset: int
    headers: Any
    text: bytes

    def field(self, path: str) -> bytes | None:
        if path == "text":
            return self.text
        value: bytes | None = self.headers.get_bytes(_HEADERS.get(path, path).encode())
        return value


def read_wet(task: FileTask, options: ReadOptions) -> Iterator[Batch]:
    source, step = task.source, options.step(task.source)
    for cell, group in itertools.groupby(_pages(source), lambda page: page.offset // step):
        if task.wants_part(options.part_at(source, cell * step)):
            pages = list(group)
            columns = {
                path: pa.array([page.field(path) for page in pages], pa.binary()).view(pa.string())
                for path in wanted_paths(options)
            }
            if whole := whole_columns(pa.record_batch(columns), options):
                numbers = np.array([page.number for page in pages])
                yield options.batch(source, cell * step, numbers, whole, [])
            else:
                records = (Record(page.number, _fields(page, columns), page.text) for page in pages)
                yield one_by_one(records, source, cell * step, options)


def sample_wet(source: Source, options: ReadOptions) -> tuple[pa.Schema, list[Any]]:
    records = []
    for page in itertools.islice(_pages(source), _SAMPLED_RECORDS):
        given = (path for path in wanted_paths(options) if page.field(path) is not None)
        records.append(_fields(page, ["text", *_HEADERS, *page.headers.keys(), *given]))
    return pa.schema([]), records


def _fields(page: _Page, paths: Iterable[str]) -> dict[str, str | None]:
    values = {path: page.field(path) for path in paths}
    return {
        path: None if value is None else value.decode(errors="surrogateescape")
        for path, value in values.items()
    }


def _pages(source: Source) -> Iterator[_Page]:
    with streams.needing_extra("wet", source):
        from fastwarc.warc import ArchiveIterator

    number = 1
    with streams.open_text(source, "utf-8") as stream:
        watched: Any = _Watched(stream, source)
        try:
            for record in ArchiveIterator(watched, parse_http=False, stream_detect=False):
                headers, size = record.headers, record.content_length
                if not (headers.get("Content-Length") or "").isdigit():
                    raise OSError("a record has no length, or its lines do not end in CRLF")
                if size > MAX_RECORD_BYTES:
                    raise streams.too_long(source, f"document {number}")
                if len(text := record.reader.read()) != size:
                    raise OSError("it ends inside a record")
                if (kind := headers.get("WARC-Type")) == "conversion":
                    yield _Page(number, record.stream_pos, headers, text)
                    number += 1
                elif kind != "warcinfo":
                    raise InputError(
                        f"{source.path} has a record of type {kind!r}, so it is not extracted "
                        "text. Use the crawl's WET files."
                    )
            if watched.tail and _END_OF_RECORD not in watched.tail[len(watched.tail.rstrip()) :]:
                raise OSError("it ends inside a record")
        except OSError as error:
            if error.errno:  # The store failed.
                raise
            raise InputError(
                f"{source.path} is truncated, damaged or not WET near document {number:,} "
                f"({error}). Fetch it again."
            ) from error


class _Watched:
    """Checks how a stream opens, and remembers how it ends."""

    def __init__(self, stream: Any, source: Source) -> None:
        self._stream, self._source, self._position, self.tail = stream, source, 0, b""

    def read(self, size: int = -1) -> bytes:
        data: bytes = self._stream.read(size)
        if not self._position:
            streams.check_opening(self._source, data[: streams.BEHIND])
        self._position += len(data)
        self.tail = (self.tail + data[-streams.BEHIND :])[-streams.BEHIND :]
        return data

    def tell(self) -> int:
        return self._position
