"""What beamtok needs of a file system."""

import abc
from collections.abc import Iterable
from typing import BinaryIO, NamedTuple


class FileInfo(NamedTuple):
    path: str
    size: int
    stamp: str  # Changes when the file is written, as far as the file system can tell.


class Store(abc.ABC):
    """Failures are raised as OSError."""

    @abc.abstractmethod
    def info(self, path: str) -> FileInfo | None:
        """Describe a file. Return None for a folder or for nothing."""

    @abc.abstractmethod
    def walk(self, folder: str) -> list[FileInfo]:
        """List the files at any depth of a folder, which need not exist."""

    @abc.abstractmethod
    def glob(self, root: str, pattern: str) -> list[FileInfo]:
        """List the files under `root` that match, or whose folder does. `**` crosses folders."""

    @abc.abstractmethod
    def version(self, path: str) -> str | None:
        """Return a mark that is sure to change with a file's content, if the store keeps one."""

    @abc.abstractmethod
    def open(self, path: str) -> BinaryIO:
        """Open a file for reading and seeking."""

    def read(self, path: str) -> bytes | None:
        """Return a file's content, or None if there is no such file."""
        if not self.info(path):
            return None
        with self.open(path) as file:
            return file.read()

    @abc.abstractmethod
    def write(self, path: str, content: bytes | memoryview) -> None:
        """Create or replace a file, so that readers see all of it or none."""

    @abc.abstractmethod
    def move(self, source: str, target: str) -> None:
        """Move a file. If this is interrupted, both may exist, but the target is never partial."""

    @abc.abstractmethod
    def delete(self, paths: Iterable[str]) -> None:
        """Delete those of the files that exist."""

    @abc.abstractmethod
    def delete_folder(self, folder: str) -> None: ...

    @abc.abstractmethod
    def flush(self, paths: Iterable[str]) -> None:
        """Return once the files would survive a power cut."""
