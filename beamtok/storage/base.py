"""What beamtok needs of a file system."""

import abc
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import BinaryIO, NamedTuple

from beamtok.errors import UsageError
from beamtok.storage.globs import Pattern
from beamtok.storage.overlap import overlapped


class FileInfo(NamedTuple):
    path: str
    size: int
    stamp: str  # Changes when the file is written, as far as the file system can tell.


Entry = FileInfo | str  # A folder is just its path.


def read_only(url: str) -> UsageError:
    scheme = url.partition("://")[0]
    return UsageError(f"beamtok only reads {scheme}:// locations. Write to a path, s3:// or gs://.")


class Store(abc.ABC):
    """Failures are raised as OSError."""

    @abc.abstractmethod
    def info(self, path: str) -> FileInfo | None:
        """Describe a file. Return None for a folder or for nothing."""

    @abc.abstractmethod
    def entries(
        self, folder: str, pattern: Pattern, is_wanted: Callable[[str], bool]
    ) -> Iterable[Entry]:
        """List a folder, which need not exist. Raise if something wanted cannot be reached.

        A store may give the files of a subfolder in place of it. It need not give what `pattern`
        rules out, and does not give a relative path that is not wanted.
        """

    def identity(self, folder: str) -> Hashable:
        """Return what is the same for every path that leads to a folder."""
        return folder

    def pin(self, path: str) -> str:
        """Return the path by which a job that starts now is to read something."""
        return path

    def walk(self, folder: str) -> list[FileInfo]:
        """List the files at any depth of a folder, which need not exist."""
        return self.glob(folder, "**")

    def glob(
        self, root: str, pattern: str, skip: Callable[[str], object] = lambda _: False
    ) -> list[FileInfo]:
        """List the files under `root` that match, or whose folder does. `**` crosses folders.

        `skip` is given relative paths. A folder that it picks, or that cannot match, is not opened.
        """
        visited = set()

        def listing(place: tuple[str, Pattern]) -> list[tuple[Entry, Pattern]]:
            folder, wanted = place
            if (visit := (self.identity(folder), wanted)) in visited:  # Links may form a loop.
                return []
            visited.add(visit)
            entries = self.entries(
                folder, wanted, lambda path: not skip(path) and bool(wanted.after(path).tails)
            )
            paths = ((each, each if isinstance(each, str) else each.path) for each in entries)
            return [(each, wanted.after(path[len(folder) + 1 :])) for each, path in paths]

        def files_in(places: list[tuple[str, Pattern]]) -> Iterator[FileInfo]:
            for entries in overlapped(listing, places, root):
                folders = []
                for entry, rest in entries:
                    if isinstance(entry, str):
                        folders.append((entry, rest.inside()))
                    elif rest.has_matched:
                        yield entry
                if folders:
                    yield from files_in(folders)

        return list(files_in([(root.removesuffix("/"), Pattern.parse(pattern).inside())]))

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

    def evict_soon(self, path: str) -> None:  # noqa: B027
        """Say that this job will not read a file that it has just written."""
