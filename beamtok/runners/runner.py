"""Running Beam pipelines, here or on a cluster, with progress, clear errors and a quick stop."""

import contextlib
import functools
import logging
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, TypeVar

import apache_beam as beam
import pyarrow as pa
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import DirectOptions

from beamtok import storage
from beamtok.errors import UsageError
from beamtok.runners.options import DATAFLOW, LOCAL, beam_options, runner_of
from beamtok.threads import available_cores
from beamtok.transforms.lanes import Costed, Plan, RunLanes
from beamtok.transforms.watching import Watcher, marked_error
from beamtok.work.job import Advance

if TYPE_CHECKING:
    from beamtok.runners.cluster import Cluster

# Given a stage's name, its total and its unit, yields a function to report progress to.
ShowProgress = Callable[[str, int, str], AbstractContextManager[Advance]]
_Build = Callable[[beam.Pipeline, str], None]
_Item = TypeVar("_Item", bound=Costed)
_Result = TypeVar("_Result")

_REMOTE_LANES = 2048
_POLL_SECONDS = 5.0
_STOP_SECONDS = 1.0

# Beam warns that its local runner ignores the number of workers, which is not so.
logging.getLogger("apache_beam.runners.portability.fn_api_runner.fn_runner").addFilter(
    lambda record: "direct_num_workers" not in record.getMessage()
)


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
        self.is_local = runner_of(self.options) == LOCAL
        threads: int = self.options.view_as(DirectOptions).direct_num_workers or available_cores()
        self.lanes = threads if self.is_local else _REMOTE_LANES
        self._progress = progress
        FileSystems.set_options(self.options)

    @functools.cached_property
    def _cluster(self) -> "Cluster":
        from beamtok.runners.cluster import Cluster  # Flink's runner is slow to import.

        return Cluster(self.options)

    def check_reachable(self, paths: Iterable[str]) -> None:
        """Refuse the paths that workers are sure not to find. Others may be mounted on them."""
        if runner_of(self.options) == DATAFLOW:
            for path in paths:
                if not storage.is_url(path):
                    raise UsageError(f"Dataflow's workers cannot reach {path}. Use gs:// or s3://.")

    def map(
        self,
        stage: str,
        work: Callable[[_Item, Advance], _Result],
        items: Sequence[_Item],
        result_type: Any,
        scratch: str,
    ) -> list[_Result]:
        """Apply `work` to each item as a pipeline. `scratch` is a folder that all workers reach."""
        if not items:
            return []
        self.check_reachable([scratch])
        folder = storage.join(scratch, "lanes", uuid.uuid4().hex)
        try:
            plan = Plan(folder, items, self.lanes)

            def build(pipeline: beam.Pipeline, watcher_id: str) -> None:
                work_on = RunLanes(plan.lanes, folder, work, type(items[0]), watcher_id)
                _ = pipeline | stage >> work_on

            self.run(stage, build, plan.cost, "bytes", plan.cost_done)
            return plan.results(result_type)
        finally:
            with contextlib.suppress(OSError):
                storage.store_for(folder).delete_folder(folder)

    def run(
        self,
        stage: str,
        build: _Build,
        total: int,
        unit: str,
        done_so_far: Callable[[], int] = lambda: 0,
    ) -> None:
        """Build a pipeline, given the id by which its workers report, and wait for it."""
        with self._progress(stage, total, unit) as advance:
            if self.is_local:
                self._run_here(build, advance)
            else:
                self._run_on_cluster(stage, build, advance, done_so_far)

    def _run_here(self, build: _Build, advance: Advance) -> None:
        watcher, pipeline = Watcher(advance), beam.Pipeline(options=self.options)
        build(pipeline, watcher.id)

        def execute() -> None:
            with watcher.listening():
                try:
                    pipeline.run().wait_until_finish()
                except Exception as error:
                    watcher.fail(marked_error(str(error)) or error)
                watcher.stopped.set()

        # This thread stays free to take Ctrl-C, and the first error of any worker.
        thread = threading.Thread(target=execute, daemon=True)
        thread.start()
        try:
            while not watcher.stopped.wait(_POLL_SECONDS):
                pass
        finally:
            watcher.stopped.set()
            thread.join(_STOP_SECONDS)
        pa.default_memory_pool().release_unused()  # The next stage's threads would not reuse it.
        if watcher.error:
            raise watcher.error

    def _run_on_cluster(
        self, stage: str, build: _Build, advance: Advance, done_so_far: Callable[[], int]
    ) -> None:
        watcher, pipeline = Watcher(advance), self._cluster.new_pipeline(stage)
        build(pipeline, watcher.id)
        reported = 0

        def tick() -> None:
            nonlocal reported
            with contextlib.suppress(OSError):  # The job does not depend on this listing.
                done = done_so_far()
                advance(done - reported)
                reported = done

        self._cluster.wait(self._cluster.submit(pipeline), tick)
