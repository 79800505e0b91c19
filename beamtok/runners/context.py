"""What every step knows of its job, and how progress, errors and a stop reach the launcher.

A step in the launcher's process reports to its Watcher. Beam's local runner has no way to stop a
thread, and reports an error only once all have ended. A step elsewhere leaves notes, which are
files in the output folder, and marks its errors for the launcher to find in the runner's report.
"""

import contextlib
import dataclasses
import re
import tempfile
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.options.pipeline_options import DirectOptions, GoogleCloudOptions

import beamtok
from beamtok import storage
from beamtok.dataset.lock import Lease
from beamtok.dataset.publishing import OutputFolder
from beamtok.dataset.recipe import Advance
from beamtok.errors import BeamtokError, InputError, UsageError
from beamtok.rows.groups import is_tally
from beamtok.threads import available_cores

# Given a stage's name, its total and its unit, yields a function to report progress to.
ShowProgress = Callable[[str, int, str], AbstractContextManager[Advance]]

# The message is in hex, so that nothing on the way alters it.
_MARKED = re.compile(r"\[beamtok-error (\w+) ([0-9a-f]+)\]")

contexts: weakref.WeakKeyDictionary[beam.Pipeline, Context] = weakref.WeakKeyDictionary()
watchers: weakref.WeakValueDictionary[str, Watcher] = weakref.WeakValueDictionary()


class Cancelled(Exception):
    pass


class Watcher:
    def __init__(self, show: ShowProgress) -> None:
        self.stopped, self.result = threading.Event(), b""
        self.error: BaseException | None = None
        self._show, self._shown = show, contextlib.ExitStack()
        self._advances: dict[str, Advance] = {}

    def report(self, stage: str, amount: int, unit: str) -> None:
        if self.stopped.is_set():
            raise Cancelled
        self.show(stage, amount, unit)

    def show(self, stage: str, amount: int, unit: str) -> None:
        """With a unit, this is a new stage and its total. Else it is progress."""
        if unit:
            self._shown.close()
            self._advances = {stage: self._shown.enter_context(self._show(stage, amount, unit))}
        elif advance := self._advances.get(stage):
            advance(amount)

    def stop(self, error: BaseException | None = None) -> None:
        if not self.stopped.is_set():
            self.error = error
            self.stopped.set()

    def close(self) -> None:
        error = self.error
        self._shown.__exit__(error and type(error), error, None)  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True)
class Context:
    id: str
    threads: int | None  # Only if the job runs on the launcher's machine.
    in_process: bool  # The steps can see the launcher's objects.
    scratch: str | None  # A folder that all workers reach.
    output: str | None = None  # A command's folder. A pipeline of the user's has none.
    leases: tuple[Lease, ...] = ()
    together: tuple[str, ...] = ()  # Subfolders of the output that are published at once.
    version: str = beamtok.__version__

    @classmethod
    def of(cls, pipeline: beam.Pipeline) -> Context:
        if pipeline not in contexts:
            contexts[pipeline] = cls._new(pipeline)
        return contexts[pipeline]

    @classmethod
    def _new(cls, pipeline: beam.Pipeline) -> Context:
        runner, direct = type(pipeline.runner).__name__, pipeline.options.view_as(DirectOptions)
        job_id, temp = uuid.uuid4().hex, pipeline.options.view_as(GoogleCloudOptions).temp_location
        if runner != "FnApiRunner" and not runner.endswith("DirectRunner"):
            return cls(job_id, None, False, temp and storage.join(temp, f"beamtok-{job_id}"))
        scratch = storage.join(storage.absolute(temp or tempfile.gettempdir()), f"beamtok-{job_id}")
        weakref.finalize(pipeline, lambda: storage.store_for(scratch).delete_folder(scratch))
        in_process = runner == "FnApiRunner" and direct.direct_running_mode != "multi_processing"
        return cls(job_id, direct.direct_num_workers or available_cores(), in_process, scratch)

    def folder(self, path: str) -> OutputFolder:
        return OutputFolder(path, self.leases, waits=path in self.together)

    def note_path(self, name: str) -> str:
        assert self.scratch
        return storage.join(self.scratch, f"job-{self.id}-{name}")

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Keep the job's folders for as long as a step runs, and pass its error on."""
        watcher = watchers.get(self.id)
        try:
            if self.version != beamtok.__version__:
                raise BeamtokError(
                    f"A worker has beamtok {beamtok.__version__} and the launcher {self.version}. "
                    "Install the same."
                )
            self.advance("", 0)
            with contextlib.ExitStack() as held:
                for lease in self.leases:
                    held.enter_context(lease.held())
                yield
        except BaseException as error:
            if watcher:
                watcher.stop(error)
            elif self.output and isinstance(error, BeamtokError | OSError):
                message = _message(error).encode(errors="backslashreplace").hex()
                raise RuntimeError(f"[beamtok-error {type(error).__name__} {message}]") from error
            raise

    def advance(self, stage: str, amount: int) -> None:
        """Report progress, if that costs nothing. Raise if the job has been stopped."""
        if watcher := watchers.get(self.id):
            watcher.report(stage, amount, "")

    def begin(self, stage: str, total: int, unit: str) -> None:
        if watcher := watchers.get(self.id):
            watcher.report(stage, total, unit)
        self.leave_note(stage, total, unit)

    def leave_note(self, stage: str, amount: int, unit: str = "") -> None:
        if self.output and not self.in_process:
            storage.write(self.note_path(f"{time.time_ns()}_{stage}_{amount}_{unit}"), b"")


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
        if not is_tally(name):
            Metrics.counter("beamtok", name).inc(amount)
