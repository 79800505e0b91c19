"""Running a function over a plan of any size. The plan and the results travel as files."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import apache_beam as beam
import msgspec

from beamtok import storage
from beamtok.errors import BeamtokError
from beamtok.storage.overlap import overlapped
from beamtok.transforms.watching import count_metrics, watched
from beamtok.work.job import Advance

_RESULTS = "results"
_PLAN_FILE_BYTES = 16 << 20
_Work = Callable[[Any, Advance], Any]


class Costed(Protocol):
    @property
    def cost(self) -> int: ...


class Lane(NamedTuple):
    """Items that one worker does in turn: a stretch of one of the plan's files."""

    number: int
    file: int
    start: int
    end: int


def deal(costs: Sequence[int], lanes: int) -> list[list[int]]:
    """Give the costliest item to the least loaded lane, and so on: no runner steals work."""
    dealt: list[list[int]] = [[] for _ in range(min(lanes, len(costs)))]
    loads = [(0, lane) for lane in range(len(dealt))]
    for index in sorted(range(len(costs)), key=costs.__getitem__, reverse=True):
        load, lane = loads[0]
        dealt[lane].append(index)
        heapq.heapreplace(loads, (load + costs[index] + 1, lane))  # No item is free.
    return dealt


class Plan:
    """The launcher's side: writes the items to `folder`, and finds their results there."""

    def __init__(self, folder: str, items: Sequence[Costed], lanes: int) -> None:
        costs = [item.cost for item in items]
        self._folder, self._dealt = folder, deal(costs, lanes)
        self._costs = [sum(costs[index] for index in indices) for indices in self._dealt]
        self.cost = sum(costs)
        self.lanes = list(self._write(items))

    def _write(self, items: Sequence[Costed]) -> Iterator[Lane]:
        file, content, encoder = 0, bytearray(), msgspec.msgpack.Encoder()
        for number, indices in enumerate(self._dealt):
            start = len(content)
            encoder.encode_into([items[index] for index in indices], content, -1)
            yield Lane(number, file, start, len(content))
            if len(content) >= _PLAN_FILE_BYTES or number == len(self._dealt) - 1:
                storage.write(_plan_path(self._folder, file), memoryview(content))
                file, content = file + 1, bytearray()

    def cost_done(self) -> int:
        files = storage.store_for(self._folder).walk(storage.join(self._folder, _RESULTS))
        names = (file.path.rpartition("/")[2] for file in files)
        return sum(self._costs[int(name)] for name in names if name.isdigit())

    def results(self, result_type: Any) -> list[Any]:
        """Return them in the order of the items."""
        results: list[Any] = [None] * sum(map(len, self._dealt))
        paths = [_results_path(self._folder, lane) for lane in self.lanes]
        contents = overlapped(storage.read, paths, self._folder)
        for indices, content in zip(self._dealt, contents, strict=True):
            if content is None:
                raise _not_shared(self._folder)
            of_lane = msgspec.msgpack.decode(content, type=list[result_type])
            for index, result in zip(indices, of_lane, strict=True):
                results[index] = result
        return results


class RunLanes(beam.PTransform):  # type: ignore[misc]
    """The workers' side: applies `work` to every item of each lane, and writes the lane's results."""

    def __init__(
        self, lanes: Sequence[Lane], folder: str, work: _Work, item_type: type, watcher_id: str
    ) -> None:
        super().__init__()
        self._lanes, self._arguments = lanes, (folder, work, item_type, watcher_id)

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        # Spreading is most of a small pipeline's cost, and one lane does not need it.
        lanes = begin | "Plan" >> beam.Create(self._lanes, reshuffle=len(self._lanes) > 1)
        return lanes | "Work" >> beam.Map(_run_lane, *self._arguments)


def _run_lane(lane: Lane, folder: str, work: _Work, item_type: Any, watcher_id: str) -> int:
    with watched(watcher_id) as advance:
        results = []
        for item in _items(folder, lane, item_type):
            results.append(result := work(item, advance))
            for part in getattr(result, "parts", ()):
                count_metrics(part.totals)
        storage.write(_results_path(folder, lane), msgspec.msgpack.encode(results))
    return lane.number


def _items(folder: str, lane: Lane, item_type: Any) -> list[Any]:
    try:
        with storage.store_for(folder).open(_plan_path(folder, lane.file)) as plan:
            plan.seek(lane.start)
            return msgspec.msgpack.decode(plan.read(lane.end - lane.start), type=list[item_type])
    except FileNotFoundError:
        raise _not_shared(folder) from None


def _plan_path(folder: str, file: int) -> str:
    return storage.join(folder, f"plan-{file}")


def _results_path(folder: str, lane: Lane) -> str:
    return storage.join(folder, _RESULTS, str(lane.number))


def _not_shared(folder: str) -> BeamtokError:
    return BeamtokError(
        f"The workers and this machine do not see the same {folder}. Write to storage that they "
        "share."
    )
