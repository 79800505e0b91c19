"""Decompressing a file to its very end, by the rules of each compressor's own `-t`.

The libraries' file readers stop quietly at damage or padding between streams, refuse padding that
the tools allow, or miss a truncation. So they only decode here, and we check what lies between streams.
"""

import bz2
import io
import logging
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np
import zstandard

from beamtok.errors import InputError

_BLOCK_BYTES = 1 << 20  # Large, because each call takes the GIL back.
_FIRST_FEED = 1 << 14  # What a stream leaves over is copied, and a file may have millions of them.
_BZIP2_HEADER, _BZIP2_BLOCK = re.compile(rb"BZh[1-9]|B(Zh?)?\Z"), b"1AY&SY"
_ZSTD_FRAME, _ZSTD_SKIPPABLE = b"\x28\xb5\x2f\xfd", re.compile(rb"[\x50-\x5f]\x2a\x4d\x18")
_ZSTD_LARGEST_WINDOW = 1 << 31  # That of --long=31. Only as much as a file fills takes memory.
_ZSTD_ALSO_READS = {b"\x1f\x8b": "gzip", b"\xfd7": "xz", b"\x5d\0": "xz"}


class _Damaged(Exception):
    pass


def decompressed(file: BinaryIO, compression: str, path: str) -> BinaryIO:
    """Return the content as a stream. Reading it raises an InputError where the file is damaged."""
    return io.BufferedReader(_Content(_Input(file, path), compression), 1 << 16)


class _Input:
    """The compressed bytes, with a way to look ahead."""

    def __init__(self, file: BinaryIO, path: str) -> None:
        self.path, self._file = path, file
        self._held, self._at = b"", 0

    def peek(self, count: int) -> bytes:
        if len(self._held) - self._at < count:
            self._held, self._at = self._held[self._at :] + self._file.read(_FIRST_FEED), 0
        return self._held[self._at : self._at + count]

    def take(self, most: int) -> memoryview:
        """Return some bytes, or none at the end of the file."""
        if self._at == len(self._held):
            self._held, self._at = self._file.read(min(4 * most, _BLOCK_BYTES)), 0
        data = memoryview(self._held)[self._at : self._at + most]
        self._at += len(data)
        return data

    def take_some(self, most: int) -> memoryview:
        if data := self.take(most):
            return data
        raise _Damaged("it ends too soon")

    def give_back(self, count: int) -> None:
        """Return the last bytes of the last `take`."""
        self._at -= count

    def skip_zeros(self) -> int:
        count = 0
        while self.peek(1) == b"\0":
            data = bytes(self.take(_FIRST_FEED))
            self.give_back(left := len(data.lstrip(b"\0")))
            count += len(data) - left
        return count


class _Content(io.RawIOBase):
    def __init__(self, source: _Input, compression: str) -> None:
        self._path, self._compression = source.path, compression
        if compression == "zstd":
            compression = _ZSTD_ALSO_READS.get(source.peek(2), compression)
        self._fill: Callable[[Any], int]
        if compression == "zstd":
            decoder = zstandard.ZstdDecompressor(max_window_size=_ZSTD_LARGEST_WINDOW)
            frames: Any = _Pieces(_zstd_frames(source))
            self._fill = decoder.stream_reader(frames, read_across_frames=True).readinto
        else:
            self._fill = _Pieces(_STREAMS[compression](source)).readinto

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._fill(buffer)
        except (_Damaged, zlib.error, lzma.LZMAError, zstandard.ZstdError, OSError) as error:
            if getattr(error, "errno", None):  # The store failed. bz2 raises OSError without one.
                raise
            raise InputError(
                f"{self._path} is truncated, damaged or not {self._compression} data ({error}). "
                "Fetch it again."
            ) from error


class _Pieces:
    """Makes a file of an iterator."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._left = filter(None, pieces), memoryview(b"")

    def read(self, _: int) -> bytes:
        return next(self._pieces, b"")

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(next(self._pieces, b""))
        piece, self._left = self._left[: len(buffer)], self._left[len(buffer) :]
        np.frombuffer(buffer, np.uint8)[: len(piece)] = piece  # NumPy copies without the GIL.
        return len(piece)


def _stream(source: _Input, decoder: Any) -> Iterator[bytes]:
    """Decode one stream, a bounded piece at a time, and leave `source` just after it."""
    feed = _FIRST_FEED
    while not decoder.eof:
        # zlib hands back the input that it had no room for. The other two keep it.
        data = getattr(decoder, "unconsumed_tail", b"")
        if not data and getattr(decoder, "needs_input", True):
            data, feed = source.take_some(feed), min(2 * feed, _BLOCK_BYTES // 4)
        yield decoder.decompress(data, _BLOCK_BYTES)
    source.give_back(len(decoder.unused_data))


def _gzip(source: _Input) -> Iterator[bytes]:
    """Members follow one another directly. Zeros may follow the last."""
    while True:
        yield from _stream(source, zlib.decompressobj(16 + zlib.MAX_WBITS))
        zeros = source.skip_zeros()
        if not source.peek(1):
            return
        if zeros:
            raise _Damaged("something follows the zeros at its end")


def _xz(source: _Input) -> Iterator[bytes]:
    """Zeros may follow any stream, in fours. The older .lzma format has just one stream."""
    is_xz = source.peek(2) == b"\xfd7"
    yield from _stream(source, lzma.LZMADecompressor())
    while source.peek(1):
        if not is_xz or source.skip_zeros() % 4:
            raise _Damaged("what follows a stream is not valid padding")
        if source.peek(1):
            yield from _stream(source, lzma.LZMADecompressor(lzma.FORMAT_XZ))


def _bzip2(source: _Input) -> Iterator[bytes]:
    """Anything may follow the last stream. Unlike bzip2, we do not let that hide another one."""
    yield from _stream(source, bz2.BZ2Decompressor())
    while _BZIP2_HEADER.match(source.peek(4)):
        yield from _stream(source, bz2.BZ2Decompressor())
    source.skip_zeros()
    rest = b""
    while data := source.take(_BLOCK_BYTES):
        rest = rest[-len(_BZIP2_BLOCK) :] + data
        if _BZIP2_BLOCK in rest:
            raise _Damaged("a later stream does not start where it should")
    if rest:
        logging.getLogger("beamtok").warning(
            "Skipping the end of %r, which is not bzip2 data.", source.path
        )


def _zstd_frames(source: _Input) -> Iterator[bytes]:
    """Pass on the compressed bytes. The decoder does not say if they end inside a frame."""
    pieces, size = [], 0
    for count in _zstd_sizes(source):
        while count:
            pieces.append(data := source.take_some(min(count, _BLOCK_BYTES)))
            count, size = count - len(data), size + len(data)
            if size >= _BLOCK_BYTES // 8:
                yield b"".join(pieces)
                pieces, size = [], 0
    yield b"".join(pieces)


def _zstd_sizes(source: _Input) -> Iterator[int]:
    """Yield the size of each header, block and checksum (RFC 8878) as `source` comes to it."""
    while True:
        header = source.peek(18).ljust(18, b"\0")
        if _ZSTD_SKIPPABLE.match(header):
            yield 8 + int.from_bytes(header[4:8], "little")
        elif header.startswith(_ZSTD_FRAME):
            yield zstandard.frame_header_size(header)
            is_last = 0
            while not is_last:
                block = int.from_bytes(source.peek(3), "little")
                is_last, repeats_a_byte = block & 1, block >> 1 & 3 == 1
                yield 3 + (1 if repeats_a_byte else block >> 3)
            yield header[4] & 4  # The flag for the checksum is also its size.
        else:
            raise _Damaged("no frame starts where one should")
        if not source.peek(1):
            return


_STREAMS = {"gzip": _gzip, "xz": _xz, "bz2": _bzip2}
