"""Running a function over a plan of any size. The plan and the results travel as files."""

import dataclasses
import heapq
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import apache_beam as beam
import msgspec

from beamtok import storage
from beamtok.transforms.watching import count_metrics, watched
from beamtok.work.job import Advance


class Costed(Protocol):
    @property
    def cost(self) -> int: ...


class Lane(NamedTuple):
    """Items that one worker does in turn: a stretch of the plan file."""

    number: int
    start: int
    end: int


def deal(items: Sequence[Costed], lanes: int) -> list[list[int]]:
    """Give the costliest item to the least loaded lane, and so on: no runner steals work."""
    dealt: list[list[int]] = [[] for _ in range(min(lanes, len(items)))]
    loads, costs = [(0, lane) for lane in range(len(dealt))], [item.cost + 1 for item in items]
    for index in sorted(range(len(items)), key=costs.__getitem__, reverse=True):
        load, lane = loads[0]
        dealt[lane].append(index)
        heapq.heapreplace(loads, (load + costs[index], lane))
    return dealt


def write_plan(folder: str, items: Sequence[Costed], dealt: list[list[int]]) -> list[Lane]:
    plan, lanes, encoder = bytearray(), [], msgspec.msgpack.Encoder()
    for number, indices in enumerate(dealt):
        start = len(plan)
        encoder.encode_into([items[index] for index in indices], plan, -1)
        lanes.append(Lane(number, start, len(plan)))
    storage.write(storage.join(folder, "plan"), memoryview(plan))
    return lanes


def results_path(folder: str, lane: int | None = None) -> str:
    return storage.join(folder, "results", *([] if lane is None else [str(lane)]))


@dataclasses.dataclass
class RunLanes(beam.PTransform):  # type: ignore[misc]
    """Apply `work` to every item of each lane, and write each lane's results."""

    folder: str
    work: Callable[[Any, Advance], Any]
    item_type: type
    watcher_id: str

    def expand(self, lanes: beam.PCollection) -> beam.PCollection:
        return (
            lanes
            | "Spread" >> beam.Reshuffle()
            | "Work" >> beam.Map(_run_lane, self.folder, self.work, self.item_type, self.watcher_id)
        )


def _run_lane(
    lane: Lane, folder: str, work: Callable[[Any, Advance], Any], item_type: Any, watcher_id: str
) -> int:
    with watched(watcher_id) as advance:
        with storage.store_for(folder).open(storage.join(folder, "plan")) as plan:
            plan.seek(lane.start)
            items = msgspec.msgpack.decode(plan.read(lane.end - lane.start), type=list[item_type])
        results = []
        for item in items:
            results.append(work(item, advance))
            for part in getattr(results[-1], "parts", ()):
                count_metrics(part.totals)
        storage.write(results_path(folder, lane.number), msgspec.msgpack.encode(results))
    return lane.number
