"""The local file system."""

import contextlib
import errno
import glob
import os
import shutil
import stat
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from beamtok.storage.base import FileInfo, Store

# Python holds a name's undecodable bytes as lone surrogates. Private-use characters stand in for them.
_TO_PORTABLE = {0xDC00 + byte: 0x10FE00 + byte for byte in range(0x80, 0x100)}
_TO_NATIVE = {stand_in: surrogate for surrogate, stand_in in _TO_PORTABLE.items()}


def portable(path: str) -> str:
    """Return a spelling that is valid Unicode, and that `info` and `open` accept."""
    return path.translate(_TO_PORTABLE)


class LocalStore(Store):
    def absolute(self, path: str) -> str:
        return os.path.abspath(os.path.expanduser(path))

    def info(self, path: str) -> FileInfo | None:
        try:
            status = os.stat(path.translate(_TO_NATIVE))
        except (FileNotFoundError, NotADirectoryError):
            return None
        if not stat.S_ISREG(status.st_mode):
            return None
        return FileInfo(path, status.st_size, str(status.st_mtime_ns))

    def walk(self, folder: str) -> list[FileInfo]:
        def fail(error: OSError) -> None:  # An unreadable folder must not pass for an empty one.
            if not isinstance(error, FileNotFoundError | NotADirectoryError):
                raise error

        files: list[FileInfo] = []
        visited = set()
        for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
            folders.sort()
            if (real := os.path.realpath(parent)) in visited:  # Links may form a loop.
                folders.clear()
                continue
            visited.add(real)
            files += filter(None, (self._listed(os.path.join(parent, name)) for name in names))
        return files

    def _listed(self, path: str) -> FileInfo | None:
        """A link to a disk that is not mounted must not pass for a file that was removed."""
        info = self.info(path)
        is_hidden = os.path.basename(path).startswith(".")
        if not info and not is_hidden and os.path.islink(path) and not os.path.exists(path):
            raise FileNotFoundError(errno.ENOENT, "The link's target is missing", path)
        return info

    def glob(self, root: str, pattern: str) -> list[FileInfo]:
        paths = (
            f"{root}/{match}" for match in glob.glob(pattern, root_dir=root or "/", recursive=True)
        )
        matches = ([info] if (info := self._listed(path)) else self.walk(path) for path in paths)
        return list({info.path: info for files in matches for info in files}.values())

    def version(self, path: str) -> None:
        return None

    def open(self, path: str) -> BinaryIO:
        return open(path.translate(_TO_NATIVE), "rb")

    def write(self, path: str, content: bytes | memoryview) -> None:
        unfinished = Path(path).with_name(f".{uuid.uuid4().hex}.unfinished")
        unfinished.parent.mkdir(parents=True, exist_ok=True)
        try:
            with unfinished.open("wb") as file:
                file.write(content)
                if hasattr(os, "posix_fadvise"):  # Starts the disk now, so `flush` need not wait.
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            unfinished.replace(path)
        except OSError as error:
            error.filename = path
            raise
        finally:
            unfinished.unlink(missing_ok=True)

    def move(self, source: str, target: str) -> None:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        os.replace(source, target)

    def delete(self, paths: Iterable[str]) -> None:
        for path in paths:
            Path(path).unlink(missing_ok=True)
            with contextlib.suppress(OSError):  # As in an object store, no folder stays empty.
                Path(path).parent.rmdir()

    def delete_folder(self, folder: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(folder)

    def flush(self, paths: Iterable[str]) -> None:
        files = list(paths)
        # A file's name is kept in its folder, which only POSIX lets us open.
        folders = {os.path.dirname(path) for path in files} if os.name == "posix" else set()
        for path in (*files, *folders):
            descriptor = os.open(path, os.O_RDONLY if path in folders else os.O_RDWR)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
