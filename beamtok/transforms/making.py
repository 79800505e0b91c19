"""The stages of WriteDataset that select documents, and make the parts from them."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import apache_beam as beam
import msgspec

from beamtok.dataset.budget import ROUNDS
from beamtok.dataset.parts import Outcome
from beamtok.dataset.recipe import Advance
from beamtok.dataset.selecting import Assignment, Selection, Worker
from beamtok.dataset.update import Update
from beamtok.readers.plan import shared_out
from beamtok.rows.encoding import Cores
from beamtok.runners.context import Context, count_metrics
from beamtok.runners.steps import Spread, Work
from beamtok.transforms.corpus import Corpus, CorpusToSample, CorpusToSurvey
from beamtok.transforms.regroup import Regroup

_CLUSTER_WORKERS = 1 << 20  # As many as there is work for.
_UNEVENNESS = 0.2  # A task may be this much over one worker's share, and still get one core.

_Plan = Callable[[Update, Context], Work]
_Take = Callable[[Selection, Any], None]


class MakeParts(beam.PTransform):  # type: ignore[misc]
    """Take an Update and the digests of its input. Give it, and the outcome of each task."""

    def __init__(self, context: Context, kind: type[Corpus]) -> None:
        super().__init__()
        self._context, self._kind = context, kind

    def expand(self, state: Any) -> Any:
        stages: list[tuple[str, type[Spread], _Plan, _Take | None]] = []
        if issubclass(self._kind, CorpusToSurvey):
            stages += [
                ("Survey", Spread, _plan_survey, Selection.take_surveys),
                ("FindCopies", Regroup, _plan_finding, Selection.take_found),
                ("ReturnCopies", Regroup, _plan_returning, Selection.take_copies),
            ]
        if issubclass(self._kind, CorpusToSample):
            for number in range(1, ROUNDS + 1):
                stages += [(f"Count{number}", Spread, _plan_counting, Selection.take_counts)]
            stages += [("Rank", Regroup, _plan_ranking, Selection.take_ranked)]
        stages += [("Make", Spread, _plan_parts, None)]
        before = None
        for label, stage, plan, take in stages:
            state |= label >> stage(self._context, _go_on, before, plan, self._context)
            before = take
        return state


def _go_on(
    update: Update, results: Any, take: _Take | None, plan: _Plan, context: Context
) -> tuple[Update, Work]:
    """Take in the results of the stage before, and plan the next."""
    if take:
        take(update.selection, results)
    else:
        update.compare(results)
    return update, plan(update, context)


def _plan_survey(update: Update, context: Context) -> Work:
    return _reading("Surveying", Worker.survey, update.selection.plan_survey(), update, context)


def _plan_finding(update: Update, _: Context) -> Work:
    return Work("Comparing", *update.selection.plan_finding())


def _plan_returning(update: Update, _: Context) -> Work:
    return Work("", *update.selection.plan_returning())


def _plan_counting(update: Update, context: Context) -> Work:
    assigned = update.selection.plan_counting()
    return _reading("Sampling", Worker.count_tokens, assigned, update, context)


def _plan_ranking(update: Update, _: Context) -> Work:
    return Work("", *update.selection.plan_ranking())


def _plan_parts(update: Update, context: Context) -> Work:
    return _reading(update.recipe.stage, _make_parts, update.plan_parts(), update, context)


def _reading(
    stage: str,
    function: Callable[[Worker, Assignment, Advance], Outcome],
    assigned: Sequence[Assignment],
    update: Update,
    context: Context,
) -> Work:
    recipe, workers = update.recipe, context.threads or _CLUSTER_WORKERS
    by_key = {each.task.key: each for each in assigned}
    tasks = list(shared_out([each.task for each in assigned], recipe.read_options, workers))
    if context.threads and tasks:
        costs = [task.cost + 1 for task in tasks]
        for_one_task = math.ceil(workers * max(costs) / sum(costs) - _UNEVENNESS)
        recipe = dataclasses.replace(recipe, cores=Cores(workers, max(1, for_one_task)))
    worker = dataclasses.replace(update.selection.worker, recipe=recipe)
    shared = [msgspec.structs.replace(by_key[task.key], task=task) for task in tasks]
    return Work(stage, functools.partial(function, worker), shared)


def _make_parts(worker: Worker, given: Assignment, advance: Advance) -> Outcome:
    outcome = worker.make_parts(given, advance)
    for part in outcome.parts:
        count_metrics(part.totals)
    return outcome
