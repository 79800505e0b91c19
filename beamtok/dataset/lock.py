"""Keeping a second job out of a folder, without letting a dead job block it.

The lock file names the job that has the folder, and is only ever replaced on condition that it is
as it was read. That alone keeps two jobs from publishing. Signs of life only decide when a rival may
try: in an object store the file keeps changing, and on a disk each process keeps a file locked.
"""

import contextlib
import dataclasses
import logging
import os
import random
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import filelock
import msgspec
import xxhash

from beamtok import storage
from beamtok.errors import BeamtokError
from beamtok.storage.objects import ObjectStore

LOCK = ".beamtok-lock"
_BEAT_SECONDS = 5.0
_SILENT_BEATS = 18  # A job that the store turns away for a minute is not dead.
_GRACE_SECONDS = 5.0  # To get from `acquire` to `held`, on a disk.

# By process id, for forks: who is inside, and what ends the signs of life.
_inside: dict[tuple[int, Lease], tuple[set[object], contextlib.ExitStack]] = {}
_inside_lock = threading.Lock()


class FolderBusy(BeamtokError):
    def __str__(self) -> str:
        return (
            f"Another beamtok run is writing to {self.args[0]}. Wait for it, or use another folder."
        )


class _LockMissing(FolderBusy):
    def __str__(self) -> str:
        return (
            f"The job's lock is not in {self.args[0]}. If workers do not see the same folder as the "
            "launcher, write to storage that they share. If it was deleted, run again."
        )


class _Record(msgspec.Struct):
    token: str | None = None
    released: bool = False
    time: float = 0.0
    nonce: str = ""  # An ETag is a hash of the content, so no content may come twice.
    stamp: str | None = None  # Of the file that this was read from.


@dataclasses.dataclass(frozen=True)
class Lease:
    """A job's claim on a folder. All processes of the job hold an equal one."""

    folder: str
    token: str

    def acquire(self, dead: str | None = None) -> str | None:
        """Make the folder this job's. Raise FolderBusy if another job is alive in it.

        Return the token of the job that had it. Given as `dead`, that job is not waited for again.
        """
        with self._alive():
            seen = self._look()
            if seen.token != self.token and not seen.released and not (dead and seen.token == dead):
                seen = self._outwait(seen)
            if seen.token != self.token or seen.released:
                self._write(seen, released=False)
            if self._store:
                if seen.stamp is None:  # A store may be able to create a file, but not to renew it.
                    self.check()
                wrong_stamps = (None, "1")
                if any(self._swap(stamp, released=True) for stamp in wrong_stamps):
                    raise self._unsafe_store()
            else:
                self._enter("grace")
                timer = threading.Timer(_GRACE_SECONDS, self._leave, ["grace"])
                timer.daemon = True
                timer.start()
                for path in self._signs_of(seen.token) if seen.token != self.token else ():
                    _remove(path)
        return seen.token

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Count as alive for the length of a block. Raise FolderBusy unless the folder is ours."""
        with self._alive():
            try:
                self._beat()
                yield
            finally:
                self._leave("grace")

    def check(self) -> None:
        """Renew the lease, even after `release`. Raise FolderBusy if another job has taken over."""
        self._write(self._own(), released=False)

    def release(self) -> None:
        """Let the next job in. The file stays, so that a job that was taken over can tell."""
        with contextlib.suppress(Exception):
            if not (seen := self._own()).released:
                self._write(seen, released=True)
        self._leave("grace")

    def _outwait(self, seen: _Record) -> _Record:
        """Return a record that may be replaced. Raise FolderBusy at a sign of life."""
        if not self._store:
            with _locked(Path(self._path)):  # Or rivals would take each other's tries for life.
                if any(map(_is_locked, self._signs_of(seen.token))):
                    raise FolderBusy(self.folder)
            return seen
        logging.getLogger("beamtok").info("Waiting to see if %s is still in use.", self.folder)
        for _ in range(5 * _SILENT_BEATS):
            time.sleep(_BEAT_SECONDS / 5)
            if (now := self._look()).released or now.token == self.token:
                return now
            if now.stamp != seen.stamp:
                raise FolderBusy(self.folder)
        return seen

    def _write(self, seen: _Record, released: bool) -> None:
        while not self._swap(seen.stamp, released):
            if (now := self._look()).stamp == seen.stamp:
                raise self._unsafe_store()
            if now.token != self.token:
                raise FolderBusy(self.folder)
            if now.released == released:  # By another of our processes, or the answer was lost.
                return
            seen = now

    def _beat(self) -> None:
        """Write unless the job just has. A wrong clock only makes that more frequent."""
        seen = self._own()
        # At random, so that workers do not all find the record stale at the same moment.
        fresh = random.uniform(0.5, 1) * _BEAT_SECONDS if self._store else 0
        is_due = not seen.released and abs(time.time() - seen.time) >= fresh
        if is_due and not self._swap(seen.stamp, released=False):
            self._own()

    def _keep_beating(self, stopped: threading.Event) -> None:
        while not stopped.wait(_BEAT_SECONDS):
            with contextlib.suppress(OSError, FolderBusy):
                self._beat()

    @contextlib.contextmanager
    def _alive(self) -> Iterator[None]:
        self._enter(holder := object())
        try:
            yield
        finally:
            self._leave(holder)

    def _enter(self, holder: object) -> None:
        with _inside_lock, contextlib.ExitStack() as signs:
            if (key := (os.getpid(), self)) not in _inside:
                if self._store:
                    signs.callback((stopped := threading.Event()).set)
                    threading.Thread(target=self._keep_beating, args=[stopped], daemon=True).start()
                else:  # The system frees this lock when its process dies.
                    path = Path(self.folder, _sign_name(self.token, uuid.uuid4().hex))
                    signs.callback(_remove, path)
                    signs.enter_context(_locked(path))
                _inside[key] = set(), signs.pop_all()
            _inside[key][0].add(holder)

    def _leave(self, holder: object) -> None:
        with _inside_lock:
            if (key := (os.getpid(), self)) in _inside:
                _inside[key][0].discard(holder)
                if not _inside[key][0]:
                    _inside.pop(key)[1].close()

    def _own(self) -> _Record:
        if (seen := self._look()).token != self.token:
            raise (FolderBusy if seen.stamp else _LockMissing)(self.folder)
        return seen

    def _look(self) -> _Record:
        if self._store:
            content, stamp = self._store.read_stamped(self._path) or (b"", None)
        else:
            with _locked(Path(self._path)) as file:
                content, stamp = (content := file.read()), content.hex()
        try:
            return msgspec.structs.replace(msgspec.json.decode(content, type=_Record), stamp=stamp)
        except (
            msgspec.DecodeError,
            ValueError,
        ):  # No file, or that of an older beamtok, which may be running.
            return _Record(released=stamp is None, stamp=stamp)

    def _swap(self, stamp: str | None, released: bool) -> bool:
        content = msgspec.json.encode(_Record(self.token, released, time.time(), uuid.uuid4().hex))
        if self._store:
            return self._store.write_if(self._path, content, stamp)
        with _locked(Path(self._path)) as file:
            if is_unchanged := file.read().hex() == stamp:
                file.seek(0)
                file.truncate(file.write(content))
            return is_unchanged

    def _signs_of(self, token: str | None) -> list[Path]:
        return list(Path(self.folder).glob(_sign_name(token or "", "*")))

    def _unsafe_store(self) -> BeamtokError:
        return BeamtokError(
            f"The store of {self.folder} lacks conditional writes, without which two runs could "
            "write there at once. Upgrade it, or write elsewhere and copy the result."
        )

    @property
    def _path(self) -> str:
        return storage.join(self.folder, LOCK)

    @property
    def _store(self) -> ObjectStore | None:
        return store if isinstance(store := storage.store_for(self.folder), ObjectStore) else None


def _sign_name(token: str, process: str) -> str:
    return f".{xxhash.xxh64_hexdigest(token.encode())}-{process}{LOCK}"


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b", buffering=0) as file:
        filelock.lock_descriptor(file.fileno(), poll_interval=0.002)
        try:
            yield file
        finally:
            filelock.unlock_descriptor(file.fileno())


def _is_locked(path: Path) -> bool:
    with contextlib.suppress(FileNotFoundError), path.open("r+b") as file:
        return not filelock.lock_descriptor(file.fileno(), blocking=False)
    return False


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):  # Windows refuses while another process has it open.
        path.unlink()
