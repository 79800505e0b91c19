"""The stages that decide each document's fate, between hashing the input and making the parts.

    survey -> find duplicates -> return them to their parts -> count tokens (3 rounds) -> rank

A task's key then covers what was decided for its documents, so it is redone only if that changes.
"""

import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from beamtok.arrays import Bytes
from beamtok.dataset import budget, spills, survey
from beamtok.dataset.manifest import Part, StoredFile
from beamtok.dataset.parts import Outcome, make_part, run_task
from beamtok.dataset.publishing import Staging, checksum
from beamtok.dataset.recipe import Advance, Recipe
from beamtok.readers.documents import Batch
from beamtok.readers.plan import Task
from beamtok.rows.maker import TokenCounter
from beamtok.rows.selection import DUPLICATE, KEPT, NOT_SAMPLED, with_fates

_Shuffle = tuple[spills.Shuffle, list[spills.MapTask]]


class Surveyed(msgspec.Struct, frozen=True, array_like=True):
    """What is known of the documents of one part."""

    documents: int
    files: list[StoredFile]
    copies: survey.Copies | None

    def fates(self) -> Bytes:
        """Return those that do not depend on the budget."""
        fates = np.full(self.documents, KEPT, np.uint8)
        if self.copies:
            fates[self.copies.read()] = DUPLICATE
        return fates

    def read(self, staging: Staging) -> tuple[Any, Any]:
        """Return each document's pool and fraction. An empty one is not left to the budget."""
        pools, fractions = np.full(self.documents, survey.HELD_OUT), np.zeros(self.documents)
        for rows in (staging.spill_in(file).read() for file in self.files):
            numbers = rows["document"].to_numpy()
            pools[numbers], fractions[numbers] = rows["pool"].to_numpy(), survey.fractions(rows)
        return pools, fractions


class Assignment(msgspec.Struct, frozen=True, array_like=True):
    """A task, with the survey of each of its parts if there is one."""

    task: Task
    surveyed: dict[int, Surveyed] = {}
    repeat: int = 0  # The task takes the documents that are wanted more often than this.

    @property
    def cost(self) -> int:
        return self.task.cost


@dataclasses.dataclass(frozen=True)
class Worker:
    """What is done with an assignment, in each of the stages that read the input."""

    recipe: Recipe
    staging: Staging
    counting: budget.Round | None = None
    cutoffs: Sequence[budget.Cutoff] = ()

    def survey(self, given: Assignment, advance: Advance) -> Outcome:
        def make(name: str, number: int, batches: Iterable[Batch], _: object) -> Part:
            key = given.task.key
            return survey.survey_part(self.recipe, self.staging, key, name, number, batches)

        return run_task(self.recipe, self.staging, given.task, advance, make)

    def count_tokens(self, given: Assignment, advance: Advance) -> Outcome:
        make = functools.partial(self._count_part, given.surveyed)
        return run_task(self.recipe, self.staging, given.task, advance, make)

    def make_parts(self, given: Assignment, advance: Advance) -> Outcome:
        def make(name: str, number: int, batches: Iterable[Batch], carry: Any) -> Part:
            fates = self._fates(given.surveyed[number], given.repeat) if given.surveyed else None
            is_repeat = bool(given.repeat)
            return make_part(
                self.recipe, self.staging, name, number, batches, carry, fates, is_repeat
            )

        return run_task(self.recipe, self.staging, given.task, advance, make, given.repeat)

    def _fates(self, surveyed: Surveyed, repeat: int) -> Bytes:
        fates = surveyed.fates()
        if self.cutoffs:
            times = budget.times_taken(self.cutoffs, *surveyed.read(self.staging))
            fates[(fates == KEPT) & (times <= repeat)] = NOT_SAMPLED
        return fates

    def _count_part(
        self,
        parts: Mapping[int, Surveyed],
        name: str,
        number: int,
        batches: Iterable[Batch],
        _: object,
    ) -> Part:
        assert self.counting
        fates, (pools, fractions) = parts[number].fates(), parts[number].read(self.staging)
        keys = self.counting.keys(pools, fractions)
        fates[keys < 0] = NOT_SAMPLED
        chosen = np.flatnonzero(fates == KEPT)
        counter = TokenCounter(self.recipe.config, self.recipe.encoder, len(chosen))
        for batch in with_fates(self.recipe.mapped(batches, Counter()), fates, Counter()):
            counter.add(batch.documents)
        columns = {"key": keys, "pool": pools, "fraction": fractions}
        counted = (
            pa.record_batch(columns).take(chosen).append_column("tokens", pa.array(counter.tokens))
        )
        files = survey.spilled(self.staging, f"counted-{name}", [counted], budget.count_keys)
        return Part(number, files, self.counting.totals(pools[chosen], counter.tokens))


class Selection:
    """The state of those stages. Each `plan_` method has a `take_` method for its results."""

    def __init__(
        self, recipe: Recipe, staging: Staging, tasks: list[Task], done: Mapping[str, list[Part]]
    ) -> None:
        """`done` has the published surveys that still hold."""
        self.worker, self._tasks = Worker(recipe, staging), tasks
        self.surveys = {task.key: done.get(task.key, []) for task in tasks}
        self._to_survey = [task for task in tasks if task.key not in done]
        self._found: Sequence[survey.Found] = ()
        self._copies: dict[int, survey.Copies] = {}
        self._budget: budget.Budget | None = None
        self._counted: list[StoredFile] = []

    def plan_survey(self) -> list[Assignment]:
        return list(map(Assignment, self._to_survey))

    def take_surveys(self, outcomes: Sequence[Outcome]) -> None:
        for outcome in outcomes:
            outcome.add_to(self.surveys)

    def plan_finding(self) -> _Shuffle:
        surveys = self.surveys.values() if self.worker.recipe.config.input.dedup else ()
        files = [file for parts in surveys for part in parts for file in part.files]
        return survey.plan_finding(self.worker.staging, files)

    def take_found(self, found: Sequence[survey.Found]) -> None:
        self._found = found

    def plan_returning(self) -> _Shuffle:
        return survey.plan_returning(self.worker.staging, self._found)

    def take_copies(self, copies: Sequence[list[survey.Copies]]) -> None:
        self._copies = {each.part: each for some in copies for each in some}
        if self._tasks and (config := self.worker.recipe.config).output.tokens:
            totals = _summed(part.totals for parts in self.surveys.values() for part in parts)
            self._budget = budget.Budget(
                config, totals - _summed(each.totals for each in self._found)
            )
        self._found = ()

    def plan_counting(self) -> list[Assignment]:
        if not self._budget:
            return []
        counting = self._budget.next_round()
        self.worker = dataclasses.replace(self.worker, counting=counting)
        tasks = filter(self._has_any_of(counting.pools), self._tasks)
        return [self._assigned(task, dataclasses.astuple(counting)) for task in tasks]

    def take_counts(self, outcomes: Sequence[Outcome]) -> None:
        for part in (part for outcome in outcomes for part in outcome.parts):
            assert self._budget
            self._counted += part.files
            self._budget.counted.update(part.totals)

    def plan_ranking(self) -> _Shuffle:
        files, self._counted = self._counted, []
        staging = self.worker.staging  # Each round has its own keys, and most rows are the first's.
        return survey.plan_shuffle(staging, files, budget.count_keys, budget.rank, budget.ROUNDS)

    def take_ranked(self, ranked: Sequence[budget.Ranked]) -> None:
        cutoffs = self._budget.cutoffs(ranked) if self._budget else ()
        self.worker = dataclasses.replace(self.worker, cutoffs=cutoffs)

    def plan_parts(self) -> list[Assignment]:
        """Repeats are tasks of their own, so that no row or shard holds a document twice."""
        cutoffs = self.worker.cutoffs
        digest = checksum(msgspec.msgpack.encode(cutoffs))
        assigned = [self._assigned(task, digest) for task in self._tasks]
        for repeat in range(1, max((cutoff.passes for cutoff in cutoffs), default=0) + 1):
            pools = [pool for pool, cutoff in enumerate(cutoffs) if cutoff.passes >= repeat]
            tasks = filter(self._has_any_of(pools), self._tasks)
            assigned += [self._assigned(task, digest, repeat) for task in tasks]
        return assigned

    def _has_any_of(self, pools: Sequence[int]) -> Callable[[Task], bool]:
        names = {f"bytes {pool}" for pool in pools}
        return lambda task: any(names & part.totals.keys() for part in self.surveys[task.key])

    def _assigned(self, task: Task, decided: object, repeat: int = 0) -> Assignment:
        surveyed = {
            part.number: Surveyed(
                part.totals["documents"],
                part.files,
                self._copies.get(survey.part_id(task.key, part.number)),
            )
            for part in self.surveys[task.key]
        }
        copies = [each.copies and each.copies.digest for each in surveyed.values()]
        key = checksum(msgspec.msgpack.encode([task.key, copies, decided, repeat]))
        return Assignment(msgspec.structs.replace(task, key=key), surveyed, repeat)


def _summed(totals: Iterable[Mapping[str, int]]) -> Counter[str]:
    summed: Counter[str] = Counter()
    for each in totals:
        summed.update(each)
    return summed
