"""Running a command's one Beam job, here or on a cluster, with progress, clear errors and a quick stop."""

import contextlib
import dataclasses
import functools
import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import apache_beam as beam
import msgspec
from apache_beam.io.filesystems import FileSystems
from apache_beam.runners.portability.fn_api_runner import worker_handlers
from apache_beam.runners.worker.statesampler import StateSampler

from beamtok import storage
from beamtok.dataset.lock import Lease
from beamtok.dataset.publishing import Staging, take_folder
from beamtok.dataset.recipe import Advance
from beamtok.errors import BeamtokError, UsageError
from beamtok.runners.beam_options import DATAFLOW, LOCAL, beam_options, runner_of
from beamtok.runners.context import (
    Cancelled,
    Context,
    ShowProgress,
    Watcher,
    contexts,
    marked_error,
    watchers,
)
from beamtok.runners.steps import step
from beamtok.threads import available_cores
from beamtok.tokenizers.sharing import last_used

if TYPE_CHECKING:
    from beamtok.runners.cluster import Cluster

_POLL_SECONDS, _STOP_SECONDS = 5.0, 1.0
_SAMPLING_MS = 10

# Beam warns that its local runner ignores the number of workers, which is not so.
logging.getLogger("apache_beam.runners.portability.fn_api_runner.fn_runner").addFilter(
    lambda record: "direct_num_workers" not in record.getMessage()
)


def _is_news(record: logging.LogRecord) -> bool:
    """Beam logs a step's error with its traceback, though the job is about to raise it."""
    error = record.exc_info and record.exc_info[1]
    is_raised = error and any(error is watcher.error for watcher in watchers.values())
    return not (is_raised or isinstance(error, Cancelled))


logging.getLogger("apache_beam.runners.common").addFilter(_is_news)


@contextlib.contextmanager
def _no_progress(*_: object) -> Iterator[Advance]:
    yield lambda _: None


class Runner:
    """Where jobs run. `flags` are Beam's own options; without any, jobs run on this machine's cores."""

    def __init__(
        self,
        flags: Sequence[str] = (),
        workers: int | None = None,
        progress: ShowProgress = _no_progress,
    ) -> None:
        self.options = beam_options(flags, workers, available_cores())
        self.is_local, self.progress = runner_of(self.options) == LOCAL, progress
        FileSystems.set_options(self.options)
        if self.is_local:
            # To cache a side input, Beam would measure it object by object.
            worker_handlers.STATE_CACHE_SIZE_MB = 0
            # Each stage ends by waiting for Beam's profiler to wake, which is every 200 ms.
            StateSampler.__init__.__defaults__ = (_SAMPLING_MS,)

    @functools.cached_property
    def cluster(self) -> Cluster:
        from beamtok.runners.cluster import Cluster  # Flink's runner is slow to import.

        return Cluster(self.options)

    def check_reachable(self, paths: Iterable[str]) -> None:
        """Refuse the paths that workers are sure not to find. Others may be mounted on them."""
        if runner_of(self.options) == DATAFLOW:
            for path in paths:
                if not storage.is_url(path):
                    raise UsageError(f"Dataflow's workers cannot reach {path}. Use gs:// or s3://.")


class Job:
    """In a `with` block it holds its output folder. Build on `pipeline`, and then call `run`."""

    def __init__(
        self,
        runner: Runner | None,
        name: str,
        output: str,
        inputs: Iterable[Any] = (),  # Each has a `path`.
        *,
        writes: bool = True,
        subfolders: Sequence[str] = (),
        together: Sequence[str] = (),
    ) -> None:
        self._runner, self._started = runner or Runner(), time.monotonic()
        runner, output = self._runner, storage.absolute(str(output))
        storage.check_writable(output)
        runner.check_reachable([*(each.path for each in inputs), output])
        is_local, token = runner.is_local, uuid.uuid4().hex
        self.pipeline = (
            beam.Pipeline(options=runner.options) if is_local else runner.cluster.new_pipeline(name)
        )
        self.context = contexts[self.pipeline] = dataclasses.replace(
            Context.of(self.pipeline),
            scratch=Staging(output).path(),
            output=output,
            leases=tuple(Lease(path, token) for path in (output, *subfolders) if writes),
            together=tuple(together),
        )
        self._watcher, self._held = Watcher(runner.progress), contextlib.ExitStack()
        self._is_left_running = False
        self._notes_read: set[str] = set()

    def __enter__(self) -> Job:
        with contextlib.ExitStack() as held:
            held.callback(last_used.clear)
            dead = None
            for lease in self.context.leases:
                held.callback(self._release, lease)
                dead = take_folder(lease, dead)
                held.enter_context(lease.held())
            self._held = held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def run[Summary](
        self,
        last: beam.PCollection,
        summary_type: type[Summary],
        summarize: Callable[..., Summary],
        *arguments: Any,
    ) -> Summary:
        """End the pipeline with `summarize` of the one element of `last`, run it, and return that."""
        context = self.context
        _ = last | "Finish" >> step(context, _finish, context, summarize, *arguments)
        if context.in_process:
            watchers[context.id] = self._watcher
        try:
            (self._run_here if self._runner.is_local else self._run_on_cluster)()
            content = self._watcher.result or storage.read(context.note_path("summary"))
        except BaseException as error:
            self._watcher.stop(error)
            raise
        finally:
            self._read_notes()
            self._watcher.close()
            if not context.in_process and not self._is_left_running:
                with contextlib.suppress(OSError):
                    storage.store_for(context.note_path("")).delete(self._notes())
        if not content:
            raise BeamtokError(
                f"The workers and this machine do not see the same {context.output}. Write to "
                "storage that they share."
            )
        summary: Any = msgspec.json.decode(content, type=summary_type)
        if hasattr(summary, "seconds"):
            summary.seconds = time.monotonic() - self._started
        return summary  # type: ignore[no-any-return]

    def _release(self, lease: Lease) -> None:
        if not self._is_left_running:
            lease.release()

    def _run_here(self) -> None:
        watcher = self._watcher

        def execute() -> None:
            try:
                self.pipeline.run().wait_until_finish()
            except BaseException as error:
                watcher.stop(marked_error(str(error)) or error)
            watcher.stop()

        # This thread stays free to take Ctrl-C, and the first error of any worker.
        thread = threading.Thread(target=execute, daemon=True)
        thread.start()
        try:
            while not watcher.stopped.wait(_POLL_SECONDS):
                self._read_notes()
        except BaseException as error:
            watcher.stop(error)
        thread.join(_STOP_SECONDS)
        if watcher.error:
            raise watcher.error

    def _run_on_cluster(self) -> None:
        from beamtok.runners.cluster import LostContact

        cluster = self._runner.cluster
        submitted = cluster.submit(self.pipeline)
        if cluster.is_template:
            self._is_left_running = True
            raise TemplateWritten
        try:
            cluster.wait(submitted, self._read_notes)
        except LostContact:
            self._is_left_running = True
            raise

    def _notes(self) -> list[str]:
        folder, _, prefix = self.context.note_path("").rpartition("/")
        return sorted(file.path for file in storage.store_for(folder).glob(folder, f"{prefix}*"))

    def _read_notes(self) -> None:
        with contextlib.suppress(OSError):  # The job does not depend on this listing.
            for path in () if self.context.in_process else self._notes():
                _, *note = path.rpartition("/")[2].split("_")
                if note and path not in self._notes_read:
                    self._notes_read.add(path)
                    self._watcher.show(note[0], int(note[1]), note[2])


class TemplateWritten(Exception):
    """With `--template_location` the job is only described, so there is no summary to return."""


def _finish(
    element: Any, context: Context, summarize: Callable[..., Any], *arguments: Any
) -> list[None]:
    summary = msgspec.json.encode(summarize(element, *arguments))
    if watcher := watchers.get(context.id):
        watcher.result = summary
    else:
        storage.write(context.note_path("summary"), summary)
        for lease in context.leases:  # The launcher may be gone.
            lease.release()
    return []
