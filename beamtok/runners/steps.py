"""The shape that every stage has: one step plans, many do the work, and the next sees all results.

    plan | Spread(first) | Spread(second) | Gather(last)

A planning function takes the stage's state, and the results of the stage before if there is one.
It returns the state to go on with, and the Work. Each step gets its own copy of the state.
"""

import functools
import heapq
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import apache_beam as beam
import pyarrow as pa

from beamtok.packed import Numbered
from beamtok.runners.context import Context

_LANE_BYTES = 64 << 20  # On a cluster, items smaller than this may share a lane.
_ITEM_BYTES = 4 << 10  # What it costs to begin one.
_MOST_NOTES = 500  # Of progress, for each stage.


class Costed(Protocol):
    @property
    def cost(self) -> int: ...


class Work(NamedTuple):
    stage: str  # As its progress is labelled, or "" to show none.
    function: Any  # Takes an item, and a function to report the bytes done to.
    items: Sequence[Costed]


class Stateless(beam.DoFn):  # type: ignore[misc]
    def __dir__(self) -> list[str]:
        """Beam searches every method for state and timers, many times over, which slows a small job."""
        return []


class _Step(Stateless):
    def __init__(self, context: Context, function: Callable[..., Iterable[Any]]) -> None:
        self._context, self._function = context, function

    def process(self, element: Any, *arguments: Any) -> Any:
        with self._context.running():
            return list(self._function(element, *arguments))


def step(context: Context, function: Callable[..., Iterable[Any]], *arguments: Any) -> beam.ParDo:
    """Like `beam.FlatMap`, but the launcher hears of errors and the job's folders are kept."""
    return beam.ParDo(_Step(context, function), *arguments)


def typed(elements: beam.PCollection, kind: type) -> beam.PCollection:
    """Say what the elements are, even if Beam's own type checks are off."""
    elements.element_type = kind
    return elements


class Gather(beam.PTransform):  # type: ignore[misc]
    """Apply a function to a stage's state and all its results."""

    def __init__(self, context: Context, function: Callable[..., Any], *arguments: Any) -> None:
        super().__init__()
        self._context, self._function, self._arguments = context, function, arguments

    def expand(self, before: Any) -> Any:
        state, call = self._call(before, _one)
        return state | "Gather" >> call

    def _call(self, before: Any, outputs: Callable[[Any], Iterable[Any]]) -> tuple[Any, beam.ParDo]:
        state, *results = before if isinstance(before, tuple) else [before]
        call = functools.partial(_gather, self._function, bool(results), outputs)
        return state, step(self._context, call, *map(beam.pvalue.AsList, results), *self._arguments)


class Spread(Gather):
    """Call a planning function, and do its Work on all workers."""

    def expand(self, before: Any) -> Any:
        state, call = self._call(before, functools.partial(_lanes, self._context))
        planned = state | "Plan" >> call.with_outputs("lanes", "work", main="state")
        # Unlike Reshuffle, this gives each of the local runner's threads exactly one lane.
        lanes = planned.lanes | "Spread" >> beam.GroupByKey()
        return planned.state, self.work_on(lanes, beam.pvalue.AsSingleton(planned.work))

    def work_on(self, lanes: beam.PCollection, work: Any) -> beam.PCollection:
        return lanes | "Work" >> step(self._context, _run_lane, work, self._context)


def deal(costs: Sequence[int], lanes: int) -> list[list[int]]:
    """Give the costliest item to the least loaded lane, and so on: no runner steals work."""
    dealt: list[list[int]] = [[] for _ in range(min(lanes, len(costs)))]
    loads = [(0, lane) for lane in range(len(dealt))]
    for index in sorted(range(len(costs)), key=costs.__getitem__, reverse=True):
        load, lane = loads[0]
        dealt[lane].append(index)
        heapq.heapreplace(loads, (load + costs[index], lane))
    return dealt


def pairs_in(lists: Iterable[Numbered]) -> Iterator[tuple[Any, Any]]:
    return (pair for each in lists for pair in zip(each.numbers, each.values, strict=True))


def note_progress(context: Context, stage: str, number: int, count: int, amount: int) -> None:
    """Tell a launcher elsewhere that one of `count` lanes or partitions is done. A few speak for all."""
    if stage and not number % (stride := count // _MOST_NOTES + 1):
        context.leave_note(stage, amount * stride)


def _one(value: Any) -> list[Any]:
    return [value]


def _gather(
    function: Callable[..., Any],
    has_results: bool,
    outputs: Callable[[Any], Iterable[Any]],
    state: Any,
    *arguments: Any,
) -> Iterable[Any]:
    pa.default_memory_pool().release_unused()  # The next stage's threads would not reuse it.
    if has_results:
        state, numbered = pickle.loads(state), dict(pairs_in(arguments[0]))
        arguments = ([numbered[number] for number in sorted(numbered)], *arguments[1:])
    return outputs(function(state, *arguments))


def _lanes(context: Context, planned: tuple[Any, Work]) -> Iterator[Any]:
    state, (stage, function, items) = planned
    costs = [item.cost + _ITEM_BYTES for item in items]
    lanes = deal(
        costs, context.threads or -(-sum(costs) // min(max(costs, default=1), _LANE_BYTES))
    )
    if stage and items:
        context.begin(stage, sum(item.cost for item in items), "bytes")
    yield pickle.dumps(state)  # Beam keeps each step's last element, so leave it only bytes.
    yield beam.pvalue.TaggedOutput("work", (stage, function, len(lanes)))
    for number, lane in enumerate(lanes):
        yield beam.pvalue.TaggedOutput(
            "lanes", (number, Numbered(lane, [items[at] for at in lane]))
        )


def _run_lane(lane: tuple[int, Iterable[Any]], work: Any, context: Context) -> list[Numbered]:
    (stage, function, lanes), [items] = work, lane[1]
    advance = functools.partial(context.advance, stage)
    results = [function(item, advance) for item in items.values]
    note_progress(context, stage, lane[0], lanes, sum(item.cost for item in items.values))
    return [Numbered(items.numbers, results)]
