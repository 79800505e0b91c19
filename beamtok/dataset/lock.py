"""Keeping a second run out of a folder, without letting a dead run block it."""

import contextlib
import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from beamtok import storage
from beamtok.errors import BeamtokError

LOCK = ".beamtok-lock"
_BEAT_SECONDS, _SETTLE_SECONDS = 5.0, 0.5
_MISSED_BEATS, _LOOKS_PER_BEAT = 4, 5


class FolderBusy(BeamtokError):
    def __str__(self) -> str:
        return (
            f"Another beamtok run is writing to {self.args[0]}. Wait for it, or use another folder."
        )


@contextlib.contextmanager
def locked(folder: str) -> Iterator[Callable[[], None]]:
    """Hold a folder. Yields a check that raises FolderBusy if another run has taken it over."""
    if storage.is_url(folder):
        with _Lease(folder) as check:
            yield check
        return
    Path(folder).mkdir(parents=True, exist_ok=True)
    try:  # The system frees this lock when its process dies.
        held = filelock.FileLock(storage.join(folder, LOCK)).acquire(blocking=False)
    except filelock.Timeout:
        raise FolderBusy(folder) from None
    with held:
        yield lambda: None


class _Lease:
    """An object store has no locks. A live run keeps rewriting a file, so no clocks are compared."""

    def __init__(self, folder: str) -> None:
        self._folder, self._path = folder, storage.join(folder, LOCK)
        self._token, self._released = uuid.uuid4().hex.encode(), threading.Event()
        self._heart = threading.Thread(target=self._keep_beating, daemon=True)

    def __enter__(self) -> Callable[[], None]:
        self._outwait_holder()
        storage.write(self._path, self._token)
        time.sleep(_SETTLE_SECONDS)  # Of two runs that start together, the later writer wins.
        self._check()
        self._heart.start()
        return self._check

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._heart.join()
        with contextlib.suppress(OSError, FolderBusy):
            self._check()
            storage.store_for(self._path).delete([self._path])

    def _outwait_holder(self) -> None:
        """Return once the file is gone or has stopped changing."""
        if (first := storage.read(self._path)) is None:
            return
        logging.getLogger("beamtok").info("Waiting to see if %s is still in use.", self._folder)
        for _ in range(_MISSED_BEATS * _LOOKS_PER_BEAT):
            time.sleep(_BEAT_SECONDS / _LOOKS_PER_BEAT)
            if (now := storage.read(self._path)) is None:
                return
            if now != first:
                raise FolderBusy(self._folder)

    def _check(self) -> None:
        if not (storage.read(self._path) or b"").startswith(self._token):
            raise FolderBusy(self._folder)

    def _keep_beating(self) -> None:
        while not self._released.wait(_BEAT_SECONDS):
            with contextlib.suppress(OSError, FolderBusy):
                self._check()
                storage.write(self._path, self._token + uuid.uuid4().hex.encode())


import dataclasses

_mine: dict = {}


@dataclasses.dataclass(frozen=True)
class Lease:  # TEMPORARY
    folder: str
    token: str

    def acquire(self) -> None:
        Path(self.folder).mkdir(parents=True, exist_ok=True)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        yield

    def check(self) -> None: ...
    def release(self) -> None: ...
