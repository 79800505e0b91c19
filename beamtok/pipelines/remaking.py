"""Making a sample of a dataset's rows again, from those of its inputs that are still at hand."""

import itertools
from collections.abc import Iterator

import msgspec
import pyarrow as pa

from beamtok import storage
from beamtok.dataset.manifest import InputFile, Manifest
from beamtok.dataset.staging import Staging
from beamtok.errors import UsageError
from beamtok.readers.hashing import byte_ranges, hash_range
from beamtok.readers.listing.sources import Source
from beamtok.readers.plan import Task, plan_tasks
from beamtok.rows.finishing import finish
from beamtok.rows.maker import RowMaker
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.work.inspecting import row_hashes
from beamtok.work.job import Job, share

_SAMPLED_TASKS = 4
_ROWS_PER_TASK = 2000


def remake_sample(manifest: Manifest, tokenizer: Tokenizer | None) -> Iterator[int]:
    """Hash rows from the first part of a few tasks that are spread over the corpus."""
    inputs = {each.source: each for each in manifest.inputs}
    sources = [each.as_source(manifest.settings) for each in manifest.inputs]
    job = Job(
        kind=manifest.kind,
        staging=Staging(""),
        config=manifest.settings,
        kept_types=manifest.kept_types,
        coordinates=any(source.format == "fasta" for source in sources),
        tokenizer_fingerprint=None if tokenizer is None else share(tokenizer),
    )
    tasks = list(plan_tasks(sources, job.reading, {}))
    for task in tasks[:: -(-len(tasks) // _SAMPLED_TASKS)]:
        found = [_if_unchanged(source, inputs[source.name], job) for source in task.sources]
        if all(found):
            hashes = _remake(job, Task(tuple(filter(None, found))))
            yield from hashes[:: len(hashes) // _ROWS_PER_TASK + 1]


def _if_unchanged(source: Source, listed: InputFile, job: Job) -> Source | None:
    try:
        info = storage.store_for(source.path).info(source.path)
        if not info or info.size != source.size:
            return None
        step = job.reading.part_bytes(source)
        stretches = byte_ranges(source.path, source.size, step, known_version=listed.version)
        for stretch, digest in zip(stretches, listed.digests, strict=True):
            if hash_range(stretch).digest not in (None, digest):
                return None
    except (OSError, UsageError):  # Whoever has the dataset need not be able to reach its inputs.
        return None
    return msgspec.structs.replace(source, stamp=info.stamp)


def _remake(job: Job, task: Task) -> list[int]:
    hashes: list[int] = []

    def keep(_: str, rows: pa.RecordBatch) -> None:
        for finished in finish(rows, job.padding):
            hashes.extend(row_hashes(finished).tolist())

    maker = RowMaker(job.config, job.encoder, keep)
    # Packed rows depend on their whole part; for others, its first batch is enough.
    for batch in itertools.takewhile(lambda batch: not batch.part, task.batches(job.reading)):
        maker.add(batch.documents)
        if not job.config.output.pack:
            break
    maker.close()
    return hashes
