"""Carrying out one task: reading it, and staging the files of each of its parts."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable

import msgspec

from beamtok.dataset.manifest import REJECTS, Part, StoredFile
from beamtok.dataset.staging import checksum
from beamtok.readers.documents import Batch, Reject
from beamtok.readers.plan import Task
from beamtok.rows.maker import Carry
from beamtok.work.counting import PartCounter
from beamtok.work.job import Advance, Job
from beamtok.work.sharding import PartSharder

REJECTS_SHOWN = 5


class Outcome(msgspec.Struct, array_like=True):
    parts: list[Part]
    reused: int  # Parts that an earlier attempt had finished.


def run_task(job: Job, task: Task, advance: Advance) -> Outcome:
    job.check_version()
    parts: dict[int, Part] = {}

    @functools.cache
    def is_unfinished(number: int) -> bool:
        advance(0)
        if part := job.staging.find_part(task.key, number):
            parts[number] = part
        return not part

    made, progress = 0, _Progress(task.cost, advance)
    only_part = (
        task.start // job.reading.part_bytes(task.sources[0])
        if task.end or len(task.sources) > 1
        else None
    )
    if only_part is None or is_unfinished(only_part):
        for number, batches in itertools.groupby(
            task.batches(job.reading, is_unfinished), lambda batch: batch.part
        ):
            earlier = parts.get(max((each for each in parts if each < number), default=-1))
            parts[number] = make_part(
                job, task, number, map(progress.count, batches), earlier.carry if earlier else None
            )
            job.staging.save_part(task.key, parts[number])
            made += 1
    advance(progress.left)
    return Outcome([parts[number] for number in sorted(parts)], len(parts) - made)


def make_part(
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
        files.append(
            job.staging.put(f"{REJECTS}/{name}.jsonl", msgspec.json.Encoder().encode_lines(rejects))
        )
    totals = maker.totals + Counter(rejected=len(rejects))
    totals["documents"] = totals["written"] + totals["empty"] + totals["rejected"]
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
