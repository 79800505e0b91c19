"""Choosing the store for a URL: one of our own, or any other that Beam has a file system for."""

import functools
import glob
import os
from collections.abc import Callable, Iterator
from typing import Any

from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from beamtok.errors import UsageError
from beamtok.storage.base import Entry, FileInfo, Store
from beamtok.storage.globs import Pattern
from beamtok.storage.objects import ReadOnlyStore, as_os_error

_EXTRAS = {"s3": "s3", "gs": "gcs", "hf": "hf"}


def store_at(url: str) -> Store:
    return _connect(url.partition("://")[0], FileSystems._pipeline_options, os.getpid())


@functools.lru_cache(maxsize=4)
def _connect(scheme: str, options: Any, process: int) -> Store:
    """Threads share a client and its connections. A forked `process` must not."""
    try:
        if scheme == "s3":
            from beamtok.storage.s3 import S3Store

            with as_os_error("s3://"):
                return S3Store(options)
        if scheme == "gs":
            from beamtok.storage.gcs import GcsStore

            with as_os_error("gs://"):
                return GcsStore()
        if scheme in ("https", "http"):
            from beamtok.storage.web import WebStore

            return WebStore()
        if scheme == "hf":
            from beamtok.storage.hub import HubStore

            return HubStore()
        system = FileSystems.get_filesystem(f"{scheme}://")
        return BeamFolderStore(system) if system.has_dirs() else BeamStore(system)
    except (ImportError, ValueError) as error:
        extra = _EXTRAS.get(scheme)
        remedy = f"Install beamtok's extra [{extra}]" if extra else "Use a path, s3:// or gs://"
        raise UsageError(f"Cannot open {scheme}:// locations. {remedy}.") from error


class BeamStore(ReadOnlyStore):
    """Azure's blobs, or a file system that the user has registered with Beam.

    It is only read, since Beam does not promise that readers see all of a new file or none.
    """

    def __init__(self, system: Any) -> None:
        self._system = system

    def info(self, path: str) -> FileInfo | None:
        return next((file for file in self.with_prefix(path, True) if file.path == path), None)

    def with_prefix(self, prefix: str, deep: bool) -> list[FileInfo]:
        """Beam has no way to stop at folders that are only a part of the keys."""
        return self._match(prefix, "**")

    def _match(self, path: str, wildcard: str = "") -> list[FileInfo]:
        with as_os_error(path):
            listing = self._system.match([glob.escape(path) + wildcard])[0].metadata_list
        return [
            FileInfo(each.path, each.size_in_bytes, str(each.last_updated_in_seconds))
            for each in listing
        ]

    def version(self, path: str) -> None:
        return None

    def read_range(self, file: FileInfo, start: int, end: int) -> bytes:
        with (
            as_os_error(file.path),
            self._system.open(file.path, compression_type=CompressionTypes.UNCOMPRESSED) as stream,
        ):
            stream.seek(start)
            return bytes(stream.read(end - start))


class BeamFolderStore(BeamStore):
    """HDFS and the like. Beam lists one level at a time, and shows a folder as an empty file."""

    def info(self, path: str) -> FileInfo | None:
        return next((file for file in self._match(path) if not self._is_folder(file)), None)

    def entries(
        self, folder: str, pattern: Pattern, is_wanted: Callable[[str], bool]
    ) -> Iterator[Entry]:
        for file in (self._match(folder) and self._listed(folder)) or ():
            if is_wanted(file.path[len(folder) + 1 :]):
                yield file.path if self._is_folder(file) else file

    def _is_folder(self, file: FileInfo) -> bool:
        return not file.size and self._listed(file.path) is not None

    def _listed(self, path: str) -> list[FileInfo] | None:
        """Return None for a file. Beam passes on the cause of a failure only as text."""
        try:
            return self._match(f"{path}/", "**")
        except OSError as error:
            if "not a directory" in str(error).lower():
                return None
            raise
