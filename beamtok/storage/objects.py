"""What object stores share: keys that stand in for folders, and files that are read by ranges."""

import abc
import contextlib
import errno
import io
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO, NoReturn, cast

from beamtok.storage import urls
from beamtok.storage.base import Entry, FileInfo, Store, read_only
from beamtok.storage.globs import Pattern
from beamtok.storage.overlap import overlapped

LONGEST_PAUSE = 5.0  # Seconds between tries. A lease must be renewed soon after an outage.
_LEAST_FETCH, _MOST_READ_AHEAD = 64 << 10, 8 << 20


class ObjectStore(Store):
    """A file's stamp is the store's own mark of its content."""

    _hint = ""  # Follows the message of every failure.

    @abc.abstractmethod
    def with_prefix(self, prefix: str, deep: bool) -> Iterable[Entry]:
        """List the objects whose URLs start with `prefix`, stopping at folders unless `deep`."""

    @abc.abstractmethod
    def read_range(self, file: FileInfo, start: int, end: int) -> bytes:
        """Read part of an object. Raise if it has been replaced since it was described."""

    @abc.abstractmethod
    def read_stamped(self, path: str) -> tuple[bytes, str] | None:
        """Return an object's content and its stamp, or None if there is no such object."""

    @abc.abstractmethod
    def write_if(self, path: str, content: bytes, stamp: str | None) -> bool:
        """Write if the object has this stamp, or for None if there is no object. Tell if so.

        A write that was repeated because its answer got lost gives False, although it took place.
        """

    @abc.abstractmethod
    def _delete(self, path: str) -> None: ...

    def read(self, path: str) -> bytes | None:
        return found[0] if bucket_and_key(path)[1] and (found := self.read_stamped(path)) else None

    def delete(self, paths: Iterable[str]) -> None:
        """One by one, since stores disagree on the checksum that a bulk delete must carry."""
        list(overlapped(self._delete, paths, "://"))

    def entries(
        self, folder: str, pattern: Pattern, is_wanted: Callable[[str], bool]
    ) -> Iterator[Entry]:
        for entry in self.with_prefix(f"{folder}/{pattern.prefix}", pattern.is_deep):
            path = entry if isinstance(entry, str) else entry.path
            # Consoles and some tools mark a folder with an empty object.
            is_marker = not isinstance(entry, str) and path.endswith("/")
            if not is_marker and is_wanted(path[len(folder) + 1 :]):
                yield entry

    def version(self, path: str) -> str | None:
        return self._existing(path).stamp

    def open(self, path: str) -> BinaryIO:
        return cast(BinaryIO, RangeReader(self._existing(path), self.read_range))

    def delete_folder(self, folder: str) -> None:
        self.delete(file.path for file in self.walk(folder))

    def flush(self, paths: Iterable[str]) -> None:
        """An object is durable once it has been written."""

    def _existing(self, path: str) -> FileInfo:
        if file := self.info(path):
            return file
        raise FileNotFoundError(errno.ENOENT, "No such object", urls.public(path))

    def _as_os_error(self, path: str) -> contextlib.AbstractContextManager[None]:
        return as_os_error(path, self._hint)


class ReadOnlyStore(ObjectStore):
    def with_prefix(self, prefix: str, deep: bool) -> Iterable[Entry]:
        """Some have no way to list by a prefix."""
        return []

    def _refuse(self, path: str, *_: Any, **__: Any) -> NoReturn:
        raise read_only(path)

    read = Store.read
    write = write_if = read_stamped = move = _delete = _refuse  # type: ignore[assignment]


class RangeReader(io.BufferedIOBase):
    """Reads little after a seek, and ever more ahead for as long as reads follow one another."""

    def __init__(self, file: FileInfo, read_range: Callable[[FileInfo, int, int], bytes]) -> None:
        self._file, self._read_range = file, read_range
        self._position = self._read_in_sequence = 0
        self._held, self._held_from = b"", 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._file.size}
        if origins[whence] + offset != self._position:
            self._position, self._read_in_sequence = origins[whence] + offset, 0
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        left = max(0, self._file.size - self._position)
        size = left if size is None or size < 0 else min(size, left)
        data = self._take(size)
        if missing := size - len(data):
            self._fetch(missing)
            data += self._take(missing)
        return data

    def read1(self, size: int = -1) -> bytes:
        return self.read(size)

    def _take(self, size: int) -> bytes:
        offset = self._position - self._held_from
        data = self._held[offset : offset + size] if offset >= 0 else b""
        self._position += len(data)
        self._read_in_sequence += len(data)
        return data

    def _fetch(self, needed: int) -> None:
        ahead = min(2 * self._read_in_sequence, _MOST_READ_AHEAD)
        end = min(self._position + max(needed, ahead, _LEAST_FETCH), self._file.size)
        # Parquet and Arrow files are read backwards from their end.
        start = max(0, min(self._position, end - _LEAST_FETCH))
        self._held, self._held_from = self._read_range(self._file, start, end), start
        if len(self._held) != end - start:
            path = urls.public(self._file.path)
            raise OSError(errno.EIO, "The store did not send the range asked for", path)


def bucket_and_key(url: str) -> tuple[str, str]:
    bucket, _, key = url.partition("://")[2].partition("/")
    return bucket, key


@contextlib.contextmanager
def as_os_error(path: str, hint: str = "") -> Iterator[None]:
    """Each store's client has exceptions of its own."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise OSError(errno.EIO, str(error).rstrip(".") + hint, path) from error
