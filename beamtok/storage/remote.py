"""Choosing the store for a URL: S3, Cloud Storage, or any other that Beam has a file system for."""

import functools
import os
from collections.abc import Iterable
from typing import Any, NoReturn

from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from beamtok.errors import UsageError
from beamtok.storage.base import FileInfo, Store
from beamtok.storage.objects import ObjectStore, as_os_error

_EXTRAS = {"s3": "s3", "gs": "gcs"}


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
        return BeamStore(FileSystems.get_filesystem(f"{scheme}://"))
    except (ImportError, ValueError) as error:
        extra = _EXTRAS.get(scheme)
        remedy = f"Install beamtok's extra [{extra}]" if extra else "Use a path, s3:// or gs://"
        raise UsageError(f"Cannot open {scheme}:// locations. {remedy}.") from error


class BeamStore(ObjectStore):
    """HDFS, Azure's blobs, or a file system that the user has registered with Beam.

    It is only read, since Beam does not promise that readers see all of a new file or none.
    """

    def __init__(self, system: Any) -> None:
        self._system = system

    def info(self, path: str) -> FileInfo | None:
        return next((file for file in self.with_prefix(path) if file.path == path), None)

    def with_prefix(self, prefix: str) -> list[FileInfo]:
        with as_os_error(prefix):
            listing = self._system.match([f"{prefix}**"])[0].metadata_list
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

    def write(self, path: str, content: bytes | memoryview) -> None:
        self._refuse()

    def move(self, source: str, target: str) -> None:
        self._refuse()

    def delete(self, paths: Iterable[str]) -> None:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise UsageError(
            f"beamtok only reads {self._system.scheme()}:// locations. "
            "Write to a path, s3:// or gs://."
        )
