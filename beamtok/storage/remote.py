"""Object stores, and anything else that Beam has a file system for."""

import contextlib
import errno
import fnmatch
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from apache_beam.io.filesystem import BeamIOError, CompressionTypes
from apache_beam.io.filesystems import FileSystems

from beamtok.errors import BeamtokError, UsageError
from beamtok.storage.base import FileInfo, Store

_EXTRAS = {"s3": "s3", "gs": "gcs"}


class RemoteStore(Store):
    def info(self, path: str) -> FileInfo | None:
        with _as_os_error(path) as files:
            return _describe(files.metadata(path)) if files.exists(path) else None

    def walk(self, folder: str) -> list[FileInfo]:
        with _as_os_error(folder) as files:
            listing = files.match([f"{folder}/**"])[0].metadata_list
        return [_describe(each) for each in listing if not each.path.endswith("/")]

    def glob(self, root: str, pattern: str) -> list[FileInfo]:
        wanted = pattern.split("/")
        return [
            info
            for info in self.walk(root)
            if _matches(info.path[len(root) + 1 :].split("/"), wanted)
        ]

    def version(self, path: str) -> str:
        with _as_os_error(path) as files:
            return str(files.checksum(path))

    def open(self, path: str) -> BinaryIO:
        with _as_os_error(path) as files:
            file: BinaryIO = files.open(path, compression_type=CompressionTypes.UNCOMPRESSED)
        return file

    def write(self, path: str, content: bytes | memoryview) -> None:
        with (
            _as_os_error(path) as files,
            files.create(path, compression_type=CompressionTypes.UNCOMPRESSED) as file,
        ):
            file.write(content)

    def move(self, source: str, target: str) -> None:
        with _as_os_error(source) as files:
            files.rename([source], [target])

    def delete(self, paths: Iterable[str]) -> None:
        if listed := list(paths):
            with _as_os_error(listed[0]) as files:
                files.delete(listed)

    def delete_folder(self, folder: str) -> None:
        self.delete(info.path for info in self.walk(folder))

    def flush(self, paths: Iterable[str]) -> None:
        """An object is durable once it has been written."""


@contextlib.contextmanager
def _as_os_error(path: str) -> Iterator[Any]:
    scheme = path.partition("://")[0]
    try:
        yield FileSystems.get_filesystem(path)
    except BeamtokError:
        raise
    except Exception as error:  # Each store's client has exceptions of its own.
        if isinstance(error, ImportError) or "Unable to get filesystem" in str(error):
            remedy = (
                f"Install beamtok's extra [{_EXTRAS[scheme]}]."
                if scheme in _EXTRAS
                else "Use a plain path."
            )
            raise UsageError(f"Cannot open {scheme}:// locations. {remedy}") from error
        causes = (
            error.exception_details.values()
            if isinstance(error, BeamIOError) and error.exception_details
            else [error]
        )
        raise OSError(errno.EIO, str(next(iter(causes))), path) from error


def _describe(metadata: Any) -> FileInfo:
    return FileInfo(
        metadata.path, metadata.size_in_bytes, str(int(metadata.last_updated_in_seconds))
    )


def _matches(parts: list[str], pattern: list[str]) -> bool:
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatch.fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])
