"""Opening a file as a stream of UTF-8, and cutting the stream into blocks and lines.

The multiples of a step divide a stream into cells. Each cell has at most one cut, which depends only
on the bytes around it. So a worker that starts in mid-file finds the same blocks as one that reads
it all, and a compressed file gives the same blocks as a plain one.
"""

import codecs
import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beamtok import storage
from beamtok.arrays import Bytes, Int32s, Int64s, allocate
from beamtok.errors import InputError, UsageError
from beamtok.kernels.utf8 import count_breaks, find_breaks
from beamtok.ragged import Ragged
from beamtok.readers.compression import decompressed
from beamtok.readers.documents import BLOCK_BYTES, MAX_RECORD_BYTES, FileTask
from beamtok.readers.listing.sources import Source
from beamtok.readers.listing.suffixes import UNREADABLE

BEHIND, AHEAD = 1 << 10, 1 << 18  # How much a cut finder sees around a point.
_SIGNATURES: dict[tuple[bytes, ...], str] = {
    (b"\xff\xfe\0\0", b"\0\0\xfe\xff"): "is in UTF-32. Give --encoding utf-32",
    (b"\xff\xfe", b"\xfe\xff"): "is in UTF-16. Give --encoding utf-16",
    (b"PAR1\x15",): "is Parquet. Give --format parquet",
    (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh91AY&SY", b"PK\x03\x04"): (
        "is compressed or an archive. Unpack it, or name it .gz, .zst, .bz2 or .xz"
    ),
    (b"ARROW1\0", b"\xff\xff\xff\xff"): "is Arrow. Give --format arrow",
    (b"Obj\x01",): UNREADABLE[".avro"],
    (b"SQLite format 3\0",): UNREADABLE[".sqlite"],
    (b"\xd0\xcf\x11\xe0",): UNREADABLE[".doc"],
    (b"7z\xbc\xaf", b"Rar!\x1a"): UNREADABLE[".7z"],
    (b"\x04\x22\x4d\x18", b"\x1f\x9d", b"LZIP\x01"): UNREADABLE[".lz4"],
}

# Given a window and a point in it, returns a place at or after the point, or None to look further.
FindCut = Callable[[bytes, int], int | None]
_LONE_CR = re.compile(rb"\r[^\r\n]")


class Block(NamedTuple):
    offset: int  # The multiple of the step at or before its start.
    data: Bytes
    breaks: Int32s  # Where its line feeds are.
    lines_before: int
    is_last: bool


@contextlib.contextmanager
def open_text(source: Source, encoding: str) -> Iterator[Any]:
    """Open a file, decompressed and in UTF-8. A damaged one raises an error that names it."""
    try:
        with storage.store_for(source.path).open(source.path) as file:
            stream: Any = file
            if source.compression:
                stream = decompressed(file, source.compression, source.path)
            if not _is_utf8(encoding):
                stream = pa.transcoding_input_stream(
                    pa.input_stream(stream, compression=None), encoding, "utf-8"
                )
            yield stream
    except UnicodeError as error:
        raise InputError(
            f"{source.path} is not in {encoding}: {error}. Give the right --encoding."
        ) from error


def _is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def is_seekable(source: Source, encoding: str) -> bool:
    """Tell whether `open_text` gives the file's own bytes, so that reading can start anywhere."""
    return not source.compression and _is_utf8(encoding)


def check_opening(source: Source, opening: bytes) -> None:
    """Refuse the files that would otherwise pass for UTF-8 text, or be rejected line by line."""
    for signatures, cause in _SIGNATURES.items():
        if opening.startswith(signatures):
            raise InputError(f"{source.path} {cause}.")
    if opening.count(0) > max(1, len(opening) // 16):
        raise InputError(
            f"{source.path} is full of zero bytes, so it is binary or UTF-16. Remove it, or give "
            "--encoding utf-16-le or utf-16-be."
        )


def read_blocks(stream: Any, task: FileTask, step: int, find_cut: FindCut) -> Iterator[Block]:
    """Yield the blocks that start in the task's range, without any BOM. An empty file has one."""
    window = Window(stream, task, step, find_cut)
    if task.start:
        start = window.cut_from(task.start)
        lines = task.lines_before + count_breaks(window.view(task.start, start))
    else:
        start, lines = _start_of_text(window, task.source), 0
    while task.end is None or start < task.end:
        cell = start - start % step
        end = window.cut_from(cell + step)
        data, is_last = window.view(start, end), not len(window.view(end, end + 1))
        breaks = breaks_in(data)
        yield Block(cell, data, breaks, lines, is_last)
        if is_last:
            return
        start, lines = end, lines + len(breaks)
        window.forget_before(start - BEHIND)


def _start_of_text(window: Window, source: Source) -> int:
    """Check a file's opening, and return the offset after any BOM."""
    opening = window.view(0, BEHIND).tobytes()
    check_opening(source, opening)
    return len(codecs.BOM_UTF8) if opening.startswith(codecs.BOM_UTF8) else 0


def breaks_in(data: Bytes) -> Int32s:
    breaks = np.empty(count_breaks(data), np.int32)
    find_breaks(data, breaks)
    return breaks


def lone_cr_error(source: Source) -> InputError:
    return InputError(f"{source.path} ends its lines with CR alone. Save it with LF or CRLF.")


def too_long(source: Source, place: str) -> InputError:
    return InputError(
        f"{source.path}, {place}: a record is over {MAX_RECORD_BYTES >> 20} MiB. Break it up."
    )


@contextlib.contextmanager
def needing_extra(extra: str, source: Source) -> Iterator[None]:
    """Surround the import of a format's library."""
    try:
        yield
    except ImportError as error:
        raise UsageError(f"To read {source.path}, install beamtok's extra [{extra}].") from error


def cut_after_line(window: bytes, point: int) -> int | None:
    return window.find(b"\n", point - 1) + 1 or None


class Window:
    """The part of a stream that is still needed, addressed by offsets in the stream."""

    def __init__(
        self, stream: Any, task: FileTask, step: int, find_cut: FindCut = cut_after_line
    ) -> None:
        self._stream, self._source = stream, task.source
        self._step, self._find_cut = step, find_cut
        self._room = min(step + 2 * AHEAD, 8 * task.source.size + BEHIND)
        self._buffer = np.zeros(0, np.uint8)
        self._start = self._end = max(0, task.start - BEHIND)
        self._ended = False
        if self._start:
            stream.seek(self._start)

    def view(self, start: int, end: int) -> Bytes:
        while self._end < end and not self._ended:
            filled = self._end - self._start
            if filled == len(self._buffer):  # Views of the old buffer stay valid.
                size = max(2 * filled, self._room)
                if size > MAX_RECORD_BYTES // 2:  # Copying near the limit would hold it twice.
                    size = max(size, MAX_RECORD_BYTES + 3 * self._room)
                old, self._buffer = self._buffer, allocate(size, np.uint8)
                self._buffer[:filled] = old
                del old
            count = self._stream.readinto(self._buffer[filled : end - self._start])
            self._end, self._ended = self._end + count, not count
        return self._buffer[start - self._start : min(end, self._end) - self._start]

    def forget_before(self, offset: int) -> None:
        offset = max(offset, self._start)
        self._buffer = self._buffer[offset - self._start : self._end - self._start]
        self._start = offset

    def cut_from(self, first_cell: int) -> int:
        """Return the cut of the first cell that has one, or else the end of the stream."""
        for cell in range(first_cell, first_cell + MAX_RECORD_BYTES, self._step):
            for point in range(cell, cell + self._step, AHEAD):
                start = max(self._start, point - BEHIND)
                around = self.view(start, point + AHEAD)
                if self._end <= point:
                    return self._end
                cut = self._find_cut(around.tobytes(), point - start)
                if cut is not None and start + cut < cell + self._step:
                    return start + cut
        raise InputError(
            f"{self._source.path} has a record of over {MAX_RECORD_BYTES >> 20} MiB at byte "
            f"{first_cell:,} that cannot be cut. Break it into smaller ones."
        )


class Cursor:
    """Goes through a stream in which only a parser can tell where records end.

    Each turn shows a piece of text. The parser takes the whole records that start before `limit`,
    and calls `advance`. If it could take none, the next piece is longer.
    """

    def __init__(self, stream: Any, source: Source, step: int) -> None:
        self._window, self.source = Window(stream, FileTask(source), step), source
        self.offset, self.line = _start_of_text(self._window, source), 1

    def pieces(self, step: int) -> Iterator[tuple[Bytes, int, bool]]:
        """Yield text from the offset on, the distance to a multiple of `step`, and if it is the last."""
        size = 0
        while True:
            start, limit = self.offset, step - self.offset % step
            self._window.forget_before(start)
            size = min(max(limit + BEHIND, size), MAX_RECORD_BYTES + BEHIND)
            text = self._window.view(start, start + size)
            yield text, limit, len(text) < size
            if len(text) < size and self.offset == start + len(text):
                return
            if self.offset == start and (len(text) < size or size > MAX_RECORD_BYTES):
                raise InputError(
                    f"{self.source.path}, line {self.line}: a record is over "
                    f"{MAX_RECORD_BYTES >> 20} MiB, or has over a million fields. Break it up, or "
                    "close its quotation mark."
                )
            size = max(4 * size, AHEAD) if self.offset == start else 0

    def peek(self, start: int, end: int) -> Bytes:
        """Return text from beyond the offset, which may reach further than the piece."""
        return self._window.view(self.offset + start, self.offset + end)

    def advance(self, size: int, lines: int) -> None:
        self.offset, self.line = self.offset + int(size), self.line + int(lines)


class Lines(NamedTuple):
    """The lines that are not blank, without their endings."""

    block: Ragged
    starts: Int64s
    ends: Int64s
    numbers: Int64s

    def content(self, line: int) -> bytes:
        return self.block.values[self.starts[line] : self.ends[line]].tobytes()


def find_lines(source: Source, read: Block) -> Lines:
    data, breaks, lines_before = read.data, read.breaks, read.lines_before
    if not lines_before and _ends_lines_with_cr(read):
        raise lone_cr_error(source)
    block = Ragged.one_row(data)
    starts, ends = np.append(0, breaks + 1), np.append(breaks, len(data))
    kept = np.flatnonzero(ends > starts)
    starts, ends = starts[kept], ends[kept]
    ends -= data[ends - 1] == ord("\r")
    blank = (data[starts] <= ord(" ")) & (data[ends - 1] <= ord(" ")) | (starts == ends)
    if blank.any():
        suspects = block.spans(starts[blank], ends[blank]).to_binary()
        blank[blank] = pc.match_substring_regex(suspects, r"^[ \t\r\f\v]*$").to_numpy(False)
    return Lines(block, starts[~blank], ends[~blank], lines_before + 1 + kept[~blank])


def _ends_lines_with_cr(first: Block) -> bool:
    """A lone CR is just a character, unless it is in a file's only line or an endless first one."""
    end = first.breaks[0] + 1 if len(first.breaks) else len(first.data)
    is_suspect = end >= BLOCK_BYTES or (first.is_last and end == len(first.data))
    return bool(is_suspect and _LONE_CR.search(first.data[:end].data))
