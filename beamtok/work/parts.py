"""Carrying out one task: reading it, and staging the files of each of its parts."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable

import msgspec

from beamtok.dataset.manifest import Part, StoredFile
from beamtok.dataset.staging import checksum
from beamtok.layout import REJECTS
from beamtok.readers.documents import Batch, Reject
from beamtok.readers.plan import Task, reads_in_order
from beamtok.rows.maker import Carry
from beamtok.rows.preparing import with_documents
from beamtok.work.counting import PartCounter
from beamtok.work.job import Advance, Job
from beamtok.work.sharding import PartSharder

REJECTS_SHOWN = 5


class Outcome(msgspec.Struct, array_like=True):
    parts: list[Part]
    reused: int  # Parts that an earlier attempt had finished.


def run_task(job: Job, task: Task, advance: Advance) -> Outcome:
    """Make the task's parts, except for those that an earlier attempt has staged."""
    job.check_version()
    parts: dict[int, Part] = {}

    @functools.cache
    def is_unfinished(number: int) -> bool:
        advance(0)
        if part := job.staging.find_part(task.key, number):
            parts[number] = part
        return not part

    made, progress = 0, _Progress(task.cost, advance)
    first_source = task.sources[0]
    carries = reads_in_order(first_source, job.reading) and len(task.sources) == 1
    if task.end is None or is_unfinished(job.reading.part_at(first_source, task.start)):
        batches = map(progress.count, task.batches(job.reading, is_unfinished))
        for number, of_part in itertools.groupby(batches, lambda batch: batch.part):
            earlier = [each for each in parts if each < number] if carries else []
            carry = parts[max(earlier)].carry if earlier else None
            parts[number] = _make_part(job, task, number, of_part, carry)
            job.staging.save_part(task.key, parts[number])
            made += 1
    advance(progress.left)
    return Outcome([parts[number] for number in sorted(parts)], len(parts) - made)


def _make_part(
    job: Job, task: Task, number: int, batches: Iterable[Batch], carry: Carry | None
) -> Part:
    # The name keeps a file's shards together and in order, and changes with their content.
    name = f"part-{checksum(task.sources[0].name.encode())[:8]}-{number:05}-{task.key[:8]}"
    maker = PartCounter(job, name) if job.kind == "count" else PartSharder(job, name, carry)
    rejects: list[Reject] = []
    for batch in batches:
        rejects += batch.rejects + maker.add(batch.documents)
    files: list[StoredFile] = maker.close()
    rejects.sort(key=lambda reject: (reject.source, reject.position))
    if rejects:
        content = msgspec.json.Encoder().encode_lines(rejects)
        files.append(job.staging.put(f"{REJECTS}/{name}.jsonl", content))
    totals = with_documents(maker.totals + Counter(rejected=len(rejects)))
    totals.setdefault("documents", 0)
    shown = [msgspec.structs.replace(reject, bytes_base64="") for reject in rejects[:REJECTS_SHOWN]]
    return Part(number, files, dict(sorted(totals.items())), shown, maker.carry)


class _Progress:
    """Reports text as it is read, but never more than the task was expected to hold."""

    def __init__(self, expected: int, advance: Advance) -> None:
        self.left, self._advance = expected, advance

    def count(self, batch: Batch) -> Batch:
        step = min(self.left, batch.documents["text"].nbytes)
        self.left -= step
        self._advance(step)
        return batch
