"""Keeping a second run out of a folder, without letting a dead run block it."""

import contextlib
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from beamtok import storage
from beamtok.errors import BeamtokError

LOCK = ".beamtok-lock"
_BEAT_SECONDS = 5.0
_MISSED_BEATS = 4


class FolderBusy(BeamtokError):
    def __str__(self) -> str:
        return (
            f"Another beamtok run is writing to {self.args[0]}. Wait for it, or use another folder."
        )


@contextlib.contextmanager
def locked(folder: str) -> Iterator[Callable[[], None]]:
    """Hold a folder. Yields a check that raises FolderBusy if another run has taken it over."""
    path = storage.join(folder, LOCK)
    if storage.is_url(folder):
        with _leased(folder, path) as check:
            yield check
        return
    Path(folder).mkdir(parents=True, exist_ok=True)
    try:  # The system frees this lock when its process dies.
        held = filelock.FileLock(path).acquire(blocking=False)
    except filelock.Timeout:
        raise FolderBusy(folder) from None
    with held:
        yield lambda: None


@contextlib.contextmanager
def _leased(folder: str, path: str) -> Iterator[Callable[[], None]]:
    """An object store has no locks. A live run keeps rewriting a file, so no clocks are compared."""
    if (seen := storage.read(path)) is not None:
        deadline = time.monotonic() + _MISSED_BEATS * _BEAT_SECONDS
        while time.monotonic() < deadline and (now := storage.read(path)) is not None:
            if now != seen:
                raise FolderBusy(folder)
            time.sleep(_BEAT_SECONDS / 5)
    token, finished = uuid.uuid4().hex.encode(), threading.Event()

    def check() -> None:
        if not (storage.read(path) or b"").startswith(token):
            raise FolderBusy(folder)

    def keep_beating() -> None:
        while not finished.wait(_BEAT_SECONDS):
            with contextlib.suppress(OSError, FolderBusy):
                check()
                storage.write(path, token + uuid.uuid4().hex.encode())

    storage.write(path, token)
    time.sleep(_BEAT_SECONDS / 10)  # Of two runs that start together, the later writer wins.
    check()
    heart = threading.Thread(target=keep_beating, daemon=True)
    heart.start()
    try:
        yield check
    finally:
        finished.set()
        heart.join()
        with contextlib.suppress(OSError, FolderBusy):
            check()
            storage.store_for(path).delete([path])
