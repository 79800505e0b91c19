"""Progress, errors and cancellation for workers that share the launcher's process.

Beam's local runner has no way to stop a thread, and reports an error only once all have ended.
In another process there is no watcher, and reporting to it does nothing.
"""

import contextlib
import re
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping

from apache_beam.metrics import Metrics

from beamtok.errors import BeamtokError, InputError, UsageError

# By this a remote worker's message is found in the runner's. In hex, nothing on the way alters it.
_MARKED = re.compile(r"\[beamtok-error (\w+) ([0-9a-f]+)\]")

_watchers: dict[str, "Watcher"] = {}


class Cancelled(Exception):
    pass


class Watcher:
    def __init__(self, on_advance: Callable[[int], None]) -> None:
        self.id, self.stopped = uuid.uuid4().hex, threading.Event()
        self.error: BaseException | None = None
        self._on_advance = on_advance

    def advance(self, amount: int) -> None:
        if self.stopped.is_set():
            raise Cancelled
        self._on_advance(amount)

    def fail(self, error: BaseException) -> None:
        if not self.stopped.is_set():
            self.error = error
            self.stopped.set()

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        _watchers[self.id] = self
        try:
            yield
        finally:
            del _watchers[self.id]


@contextlib.contextmanager
def watched(watcher_id: str | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that reports progress, and pass any error on to the launcher."""
    watcher = _watchers.get(watcher_id or "")
    try:
        yield watcher.advance if watcher else lambda _: None
    except Exception as error:
        if watcher:
            watcher.fail(error)
        elif watcher_id and isinstance(error, BeamtokError | OSError):
            message = _message(error).encode(errors="backslashreplace").hex()
            raise RuntimeError(f"[beamtok-error {type(error).__name__} {message}]") from error
        raise


def marked_error(report: str) -> BeamtokError | None:
    """Return the error that a worker in another process met, if a runner's report holds one."""
    if not (match := _MARKED.search(report)):
        return None
    kind = {"UsageError": UsageError, "InputError": InputError}.get(match[1], BeamtokError)
    return kind(bytes.fromhex(match[2]).decode())


def _message(error: Exception) -> str:
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return f"On a worker, {place}{error.strerror or error}. Fix that and run again."
    return str(error)


def count_metrics(totals: Mapping[str, int]) -> None:
    """Show totals in the runner's own interface. Retries count twice there, so we never read them."""
    for name, amount in totals.items():
        Metrics.counter("beamtok", name).inc(amount)
