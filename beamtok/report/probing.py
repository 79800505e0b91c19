"""Reading a little from several places in a file, at a cost that long documents do not raise."""

import bisect
import io
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from beamtok.configs.schema import Output
from beamtok.readers import streams
from beamtok.readers.chunks import PARAGRAPH_END
from beamtok.readers.documents import FileTask, ReadOptions
from beamtok.readers.formats.text import read_text
from beamtok.readers.listing.sources import Source
from beamtok.readers.plan import has_ranges
from beamtok.readers.read import read
from beamtok.rows.preparing import with_texts

PROBE_BYTES = 32 << 10
_WINDOW_BYTES = 8 * PROBE_BYTES  # Of a text file, in which a probe's last document may end.
_SEARCHED_PROBES = 32  # How far a probe looks for the start of a record.
_OTHER_ENDS = [re.compile(rb"\n"), re.compile(rb" ")]
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class Probe(NamedTuple):
    documents: pa.RecordBatch
    is_cut: bool = False  # It is all inside one line of a text file, which goes on.


def can_seek(source: Source, options: ReadOptions) -> bool:
    if source.format == "text":  # Its windows need not start where a job's blocks do.
        return streams.is_seekable(source, options.config.input.encoding)
    return has_ranges(source, _in_small_blocks(options))


def probe_file(source: Source, options: ReadOptions, count: int, searched: int) -> Iterator[Probe]:
    """Yield the documents at up to `count` even intervals in the file's first `searched` bytes."""
    starts = sorted({searched * n // count // PROBE_BYTES * PROBE_BYTES for n in range(count)})
    if source.format == "text":
        return _text_probes(source, options, starts)
    probe = _by_seeking if can_seek(source, options) else _by_streaming
    return map(Probe, probe(source, _in_small_blocks(options), starts))


def _in_small_blocks(options: ReadOptions) -> ReadOptions:
    output = Output(shard_mb=PROBE_BYTES / 2**20)
    return ReadOptions(msgspec.structs.replace(options.config, output=output))


def _text_probes(source: Source, options: ReadOptions, starts: list[int]) -> Iterator[Probe]:
    """The reader sees only a window at each place, or it would search on for a document's end."""
    seeks = can_seek(source, options)
    ends = [PARAGRAPH_END] * (options.unit(source) == "paragraph") + _OTHER_ENDS
    with streams.open_text(source, options.config.input.encoding) as stream:
        windows = _windows(stream, starts, seeks)
        spans = itertools.pairwise([*starts, starts[-1] + _WINDOW_BYTES])
        for (start, next_start), window in zip(spans, windows, strict=False):
            goes_on = len(window) == _WINDOW_BYTES
            if goes_on:  # Its last character may be incomplete.
                window = window.rstrip(_CONTINUATION_BYTES)[:-1]
            if start:
                reach = min(next_start - start, _WINDOW_BYTES - PROBE_BYTES)
                found = next(filter(None, (end.search(window, 0, reach) for end in ends)), None)
                window = window[found.end() :] if found else window.lstrip(_CONTINUATION_BYTES)
            documents = _text_documents(window, source, options, is_opening=not start)
            yield Probe(documents, goes_on and b"\n" not in window)


def _windows(stream: Any, starts: list[int], seeks: bool) -> Iterator[bytes]:
    window, end = b"", 0
    for start in starts:
        if seeks and start > end:
            stream.seek(end := start)
        while end < start and (skipped := stream.read(min(start - end, _WINDOW_BYTES))):
            end += len(skipped)
        window = window[len(window) - (end - start) :] if start < end else b""
        while len(window) < _WINDOW_BYTES and (more := stream.read(_WINDOW_BYTES - len(window))):
            window, end = window + more, end + len(more)
        if not window:
            return
        yield window


def _text_documents(
    window: bytes, source: Source, options: ReadOptions, is_opening: bool
) -> pa.RecordBatch:
    # Blank lines keep the reader from judging the file's encoding by the middle of it.
    padding = b"" if is_opening else b"\n" * streams.BEHIND
    task = FileTask(msgspec.structs.replace(source, size=len(padding + window)))
    batches = [each.documents for each in read_text(io.BytesIO(padding + window), task, options)]
    documents = pa.concat_batches([pa.RecordBatch.from_pylist([], options.schema), *batches])
    if options.comes_whole(source):
        return with_texts(documents, pc.utf8_slice_codeunits(documents["text"], len(padding)))
    return documents


def _by_seeking(
    source: Source, options: ReadOptions, starts: list[int]
) -> Iterator[pa.RecordBatch]:
    """Give up a probe that lands deep inside a record, so that long records are seldom read."""
    with streams.open_text(source, options.config.input.encoding) as stream:
        for start, end in itertools.pairwise([*starts, source.size]):
            stream.seek(max(0, start - 1))
            steps = min(_SEARCHED_PROBES, -(-(end - start) // PROBE_BYTES))
            if not start or any(b"\n" in stream.read(PROBE_BYTES) for _ in range(steps)):
                # Lines are not counted, so the reader is only told whether there are any before.
                task = FileTask(source, start, end, lines_before=int(start > 0))
                yield from (batch.documents for batch in itertools.islice(read(task, options), 1))


def _by_streaming(
    source: Source, options: ReadOptions, starts: list[int]
) -> Iterator[pa.RecordBatch]:
    wanted = sorted({options.part_at(source, start) for start in starts})
    last = wanted[-1] + _SEARCHED_PROBES
    for batch in read(FileTask(source, wants_part=lambda part: part >= wanted[0]), options):
        if batch.part >= wanted[0] and len(batch.documents):
            yield batch.documents
            del wanted[: bisect.bisect(wanted, batch.part)]
        if not wanted or batch.part > last:
            return
