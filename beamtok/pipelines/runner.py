"""Running Beam pipelines, here or on a cluster, with progress, clear errors and a quick stop."""

import contextlib
import logging
import re
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import apache_beam as beam
import msgspec
from apache_beam.io.filesystems import FileSystems

from beamtok import storage
from beamtok.errors import BeamtokError
from beamtok.pipelines.options import beam_options, is_local
from beamtok.tokenizers.batches import available_cores
from beamtok.transforms.lanes import Costed, RunLanes, deal, results_path, write_plan
from beamtok.transforms.watching import ERROR_MARK, Watcher
from beamtok.work.job import Advance

# Given a stage's name, its total and its unit, yields a function to report progress to.
ShowProgress = Callable[[str, int, str], AbstractContextManager[Advance]]
_Item = TypeVar("_Item", bound=Costed)
_Result = TypeVar("_Result")

_REMOTE_LANES = 2048
_POLL_SECONDS = 5.0
_STOP_SECONDS = 1.0
_log = logging.getLogger("beamtok")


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
        self.options = beam_options(flags, workers or available_cores(), bool(workers))
        self.is_local = is_local(self.options)
        self.lanes = (
            self.options.get_all_options()["direct_num_workers"] if self.is_local else _REMOTE_LANES
        )
        self._progress = progress
        FileSystems.set_options(self.options)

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
        folder, dealt = storage.join(scratch, "lanes", uuid.uuid4().hex), deal(items, self.lanes)
        store, lanes = storage.store_for(folder), write_plan(folder, items, dealt)
        costs = [sum(items[index].cost for index in indices) for indices in dealt]

        def build(pipeline: beam.Pipeline, watcher_id: str) -> None:
            work_on = RunLanes(folder, work, type(items[0]), watcher_id)
            _ = pipeline | "Plan" >> beam.Create(lanes, reshuffle=False) | stage >> work_on

        def done_so_far() -> int:
            names = (info.path.rpartition("/")[2] for info in store.walk(results_path(folder)))
            return sum(costs[int(name)] for name in names if name.isdigit())

        results: list[Any] = [None] * len(items)
        try:
            self.run(stage, build, sum(costs), "bytes", done_so_far)
            for lane, indices in enumerate(dealt):
                content = storage.read(results_path(folder, lane))
                if content is None:
                    raise BeamtokError(
                        f"The workers' results are not in {scratch}. Use storage that they share "
                        "with this machine."
                    )
                for index, result in zip(
                    indices, msgspec.msgpack.decode(content, type=list[result_type]), strict=True
                ):
                    results[index] = result
        finally:
            with contextlib.suppress(OSError):
                store.delete_folder(folder)
        return results

    def run(
        self,
        stage: str,
        build: Callable[[beam.Pipeline, str], None],
        total: int,
        unit: str,
        done_so_far: Callable[[], int] = lambda: 0,
    ) -> None:
        """Build a pipeline, given the id by which its workers report, and wait for it."""
        with self._progress(stage, total, unit) as advance:
            watcher = Watcher(advance if self.is_local else lambda _: None)
            pipeline = beam.Pipeline(options=self.options)
            build(pipeline, watcher.id)
            started: list[Any] = []
            thread = threading.Thread(
                target=self._execute, args=(pipeline, watcher, started), daemon=True
            )
            thread.start()
            try:
                reported = 0
                while not watcher.stopped.wait(_POLL_SECONDS):
                    if not self.is_local:
                        done = done_so_far()
                        advance(done - reported)
                        reported = done
            except BaseException:
                watcher.stopped.set()
                if started and not self.is_local:
                    started[0].cancel()
                raise
            finally:
                thread.join(_STOP_SECONDS)
            if watcher.error:
                raise watcher.error

    def _execute(self, pipeline: beam.Pipeline, watcher: Watcher, started: list[Any]) -> None:
        with watcher.listening():
            try:
                started.append(result := pipeline.run())
                if not self.is_local:
                    _log.info("Started %s.", _describe(result, self.options))
                if (state := result.wait_until_finish()) != "DONE":
                    raise BeamtokError(
                        f"The job ended as {state}. Run it again to go on from there."
                    )
            except Exception as error:
                watcher.fail(error if self.is_local else _remote_error(error))
            watcher.stopped.set()


def _describe(result: Any, options: Any) -> str:
    settings = options.get_all_options()
    if hasattr(result, "job_id") and settings.get("project"):
        link = (
            f"https://console.cloud.google.com/dataflow/jobs/{settings['region']}/{result.job_id()}"
        )
        return f"{link}?project={settings['project']}"
    return f"the job {getattr(result, '_job_id', settings.get('job_name'))}"


def _remote_error(error: Exception) -> BeamtokError:
    if ours := re.findall(f"RuntimeError: {ERROR_MARK}(.*)", str(error)):
        return BeamtokError(ours[-1])
    last_line = (str(error).strip().splitlines() or [type(error).__name__])[-1]
    return BeamtokError(
        f"The runner failed: {last_line[:2000]}\nFinished work is kept, so run the same command "
        "again."
    )
