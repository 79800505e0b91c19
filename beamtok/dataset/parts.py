"""Carrying out one task: reading it, and staging the files of each of its parts."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable

import msgspec

from beamtok.arrays import Bytes
from beamtok.dataset.manifest import Part
from beamtok.dataset.publishing import Staging, checksum
from beamtok.dataset.recipe import Advance, Recipe
from beamtok.dataset.rejects import REJECTS_SHOWN
from beamtok.layout import REJECTS
from beamtok.readers.documents import Batch, Reject
from beamtok.readers.plan import Task, reads_in_order
from beamtok.rows.maker import Carry
from beamtok.rows.preparing import FATES, with_documents
from beamtok.rows.selection import with_fates

_ACCOUNT = ("documents", *FATES)

MakePart = Callable[[str, int, Iterable[Batch], Carry | None], Part]  # Given its name and number.


class Outcome(msgspec.Struct, array_like=True):
    key: str  # The task's.
    parts: list[Part]
    reused: int = 0  # Parts that an earlier attempt had finished.

    def add_to(self, by_task: dict[str, list[Part]]) -> None:
        """Several workers may have shared the task."""
        parts = [*by_task.get(self.key, ()), *self.parts]
        by_task[self.key] = sorted(parts, key=lambda part: part.number)


def run_task(
    recipe: Recipe, staging: Staging, task: Task, advance: Advance, make: MakePart, repeat: int = 0
) -> Outcome:
    """Make the task's parts, except for those that an earlier attempt has staged."""
    parts: dict[int, Part] = {}

    @functools.cache
    def is_unfinished(number: int) -> bool:
        advance(0)
        if part := staging.find_part(task.key, number):
            parts[number] = part
        return not part

    made, progress = 0, _Progress(task.cost, advance)
    first_source, options = task.sources[0], recipe.read_options
    carries = reads_in_order(first_source, options) and len(task.sources) == 1
    origin = first_source.name.encode() + bytes(repeat)  # It seeds the shuffle.
    if task.end is None or is_unfinished(options.part_at(first_source, task.start)):
        batches = map(progress.count, task.batches(options, is_unfinished))
        for number, of_part in itertools.groupby(batches, lambda batch: batch.part):
            earlier = [each for each in parts if each < number] if carries else []
            carry = parts[max(earlier)].carry if earlier else None
            parts[number] = make(part_name(origin, number, task.key), number, of_part, carry)
            staging.save_part(task.key, parts[number])
            made += 1
    advance(progress.left)
    return Outcome(task.key, [parts[number] for number in sorted(parts)], len(parts) - made)


def part_name(origin: bytes, number: int, key: str) -> str:
    """The name keeps a file's shards together and in order, and changes with their content."""
    return f"part-{checksum(origin)[:8]}-{number:05}-{key[:8]}"


def make_part(
    recipe: Recipe,
    staging: Staging,
    name: str,
    number: int,
    batches: Iterable[Batch],
    carry: Carry | None = None,
    fates: Bytes | None = None,
    is_repeat: bool = False,
) -> Part:
    writer, totals = recipe.part_writer(staging, name, carry), Counter[str]()
    rejects: list[Reject] = []
    batches = recipe.mapped(batches, totals)
    for batch in batches if fates is None else with_fates(batches, fates, totals):
        rejects += batch.rejects + writer.add(batch.documents)
    files = writer.close()
    if is_repeat:
        return Part(number, files, _as_repeats(writer.totals), carry=writer.carry)
    rejects.sort(key=lambda reject: (reject.source, reject.position))
    if rejects:
        content = msgspec.json.Encoder().encode_lines(rejects)
        files.append(staging.put(f"{REJECTS}/{name}.jsonl", content))
    totals = with_documents(totals + writer.totals + Counter(rejected=len(rejects)))
    totals.setdefault("documents", 0)
    shown = [msgspec.structs.replace(reject, bytes_base64="") for reject in rejects[:REJECTS_SHOWN]]
    return Part(number, files, dict(sorted(totals.items())), shown, writer.carry)


def _as_repeats(totals: Counter[str]) -> dict[str, int]:
    """The documents have been accounted for already."""
    repeated = with_documents(totals)["written"]
    of_rows = {name: totals[name] for name in totals if name.partition(":")[0] not in _ACCOUNT}
    return dict(sorted({**of_rows, "repeated": repeated}.items()))


class _Progress:
    """Reports text as it is read, but never more than the task was expected to hold."""

    def __init__(self, expected: int, advance: Advance) -> None:
        self.left, self._advance = expected, advance

    def count(self, batch: Batch) -> Batch:
        step = min(self.left, batch.documents["text"].nbytes)
        self.left -= step
        self._advance(step)
        return batch
