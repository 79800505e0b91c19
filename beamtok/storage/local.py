"""The local file system."""

import contextlib
import errno
import os
import shutil
import stat
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from beamtok.storage.base import Entry, FileInfo, Store
from beamtok.storage.globs import Pattern

# Python holds a name's undecodable bytes as lone surrogates. Private-use characters stand in for them.
_STAND_INS = {byte: chr(0x10FE00 + byte) for byte in range(0x80, 0x100)}
_TO_NATIVE = {ord(stand_in): 0xDC00 + byte for byte, stand_in in _STAND_INS.items()}
_TO_PORTABLE = {0xDC00 + byte: stand_in for byte, stand_in in _STAND_INS.items()} | {
    # Where a name really has such a character, its bytes are spelled out.
    ord(stand_in): "".join(_STAND_INS[byte] for byte in stand_in.encode())
    for stand_in in _STAND_INS.values()
}
_written: deque[str] = deque(maxlen=16)


def portable(path: str) -> str:
    """Spell a local path in valid Unicode, as listings give it and `info` and `open` accept it."""
    return path if path.isascii() else path.translate(_TO_PORTABLE)


def native(path: str) -> str:
    """Undo `portable`."""
    return path if path.isascii() else os.fsdecode(os.fsencode(path.translate(_TO_NATIVE)))


class LocalStore(Store):
    def absolute(self, path: str) -> str:
        return os.path.abspath(os.path.expanduser(path))

    def info(self, path: str) -> FileInfo | None:
        try:
            return _describe(path, os.stat(native(path)))
        except FileNotFoundError, NotADirectoryError:
            return None

    def entries(
        self, folder: str, pattern: Pattern, is_wanted: Callable[[str], bool]
    ) -> Iterator[Entry]:
        try:
            names = sorted(os.listdir(native(folder) or "/"))
        except FileNotFoundError, NotADirectoryError:
            _check_link(folder)
            return
        for name in filter(is_wanted, map(portable, names)):
            path = f"{folder}/{name}"
            try:
                status = os.stat(native(path))
            except FileNotFoundError, NotADirectoryError:
                if not name.startswith("."):  # Editors lock a file with a hidden link to nowhere.
                    _check_link(path)
                continue
            if stat.S_ISDIR(status.st_mode):
                yield path
            elif file := _describe(path, status):
                yield file

    def identity(self, folder: str) -> str:
        return os.path.realpath(native(folder) or "/")

    def version(self, path: str) -> None:
        return None

    def open(self, path: str) -> BinaryIO:
        return open(native(path), "rb")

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

    def evict_soon(self, path: str) -> None:
        """The next files reuse its memory. On a virtual machine that is far quicker than fresh pages."""
        _written.append(path)
        if len(_written) > 2 and hasattr(os, "posix_fadvise"):  # By now the oldest is on the disk.
            with contextlib.suppress(OSError, IndexError), open(_written.popleft(), "rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def move(self, source: str, target: str) -> None:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        os.replace(source, target)

    def delete(self, paths: Iterable[str]) -> None:
        for path in map(native, paths):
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


def _describe(path: str, status: os.stat_result) -> FileInfo | None:
    is_file = stat.S_ISREG(status.st_mode)
    return FileInfo(path, status.st_size, str(status.st_mtime_ns)) if is_file else None


def _check_link(path: str) -> None:
    """A link to a disk that is not mounted must not pass for files that were removed."""
    if os.path.islink(native(path)) and not os.path.exists(native(path)):
        raise FileNotFoundError(errno.ENOENT, "The link's target is missing", path)
