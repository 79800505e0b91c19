"""A first pass over raw bytes: what each file's content is, and where its lines are."""

from collections.abc import Callable, Iterator

import msgspec
import numpy as np
import xxhash

from beamtok import storage
from beamtok.errors import InputError
from beamtok.kernels.utf8 import count_breaks

_READ_BYTES = 1 << 19


class ByteRange(msgspec.Struct, frozen=True, array_like=True, gc=False):
    path: str
    start: int
    end: int
    count_lines: bool = False
    known_version: str | None = None  # If the store still has this version, nothing is read.

    @property
    def cost(self) -> int:
        return self.end - self.start


class RangeDigest(msgspec.Struct, frozen=True, array_like=True, gc=False):
    digest: str | None  # None if the known version is still there.
    lines: int = 0
    version: str | None = None


def byte_ranges(
    path: str, size: int, step: int, count_lines: bool = False, known_version: str | None = None
) -> Iterator[ByteRange]:
    for start in range(0, size or 1, step):
        yield ByteRange(
            path, start, min(start + step, size), count_lines and size > step, known_version
        )


def hash_range(
    byte_range: ByteRange, advance: Callable[[int], None] = lambda _: None
) -> RangeDigest:
    path = byte_range.path
    store = storage.store_for(path)
    version = store.version(path)
    left, digest, lines = byte_range.cost, xxhash.xxh3_128(), 0
    if version and version == byte_range.known_version:
        advance(left)
        return RangeDigest(None, 0, version)
    buffer = np.empty(min(left, _READ_BYTES), np.uint8)
    with store.open(path) as file:
        file.seek(byte_range.start)
        while left:
            data = buffer[: file.readinto(buffer[:left].data)]  # type: ignore[attr-defined]
            if not len(data):
                raise InputError(
                    f"{path} shrank while it was being read. Run again once it is complete."
                )
            digest.update(data.data)
            lines += count_breaks(data) if byte_range.count_lines else 0
            left -= len(data)
            advance(len(data))
    return RangeDigest(digest.hexdigest(), lines, version)
