"""The course that `prepare`, `count` and `tokenize` share: compare, do what is missing, publish."""

import contextlib
import dataclasses
import functools
import itertools
import math
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator

from beamtok import storage
from beamtok.dataset.manifest import Manifest, Part, StoredFile, read_manifest
from beamtok.dataset.publishing import OutputFolder
from beamtok.errors import InputError, UsageError
from beamtok.layout import COUNTS, SHARDS
from beamtok.pipelines.changes import explain_changes
from beamtok.pipelines.definition import Corpus, JobOptions
from beamtok.pipelines.gathering import final_shards
from beamtok.pipelines.inventory import Inventory, keyed_tasks, take_inventory
from beamtok.pipelines.publishing import publish_dataset, refuse_foreign_files
from beamtok.pipelines.rejects import show_rejects
from beamtok.pipelines.shrinking import refuse_other_corpus, refuse_shrinking
from beamtok.pipelines.summary import DatasetSummary
from beamtok.readers.documents import ReadOptions
from beamtok.readers.listing.clutter import holds_dataset
from beamtok.readers.listing.sources import Source
from beamtok.readers.plan import Task, shared_out
from beamtok.rows.encoding import Cores
from beamtok.runners.runner import Runner
from beamtok.work.job import Job
from beamtok.work.parts import Outcome, run_task

_UNEVENNESS = 0.2  # A task may be this much over one worker's share, and still get one core.


def run_job(
    job: Job, corpus: Corpus, options: JobOptions, rejects_in: str | None = None
) -> DatasetSummary:
    """`rejects_in` is where too many rejects are shown, if not in the job's own folder."""
    started, runner = time.monotonic(), options.runner
    runner.check_reachable(source.path for source in corpus.sources)
    with _opened(job, options) as (folder, scratch):
        old = refuse_other_job(folder.path, job.kind)
        inventory = take_inventory(job, corpus, folder, old, runner, scratch)
        refuse_foreign_files(folder, old, inventory)
        guarded = None if options.allow_shrink else old
        if guarded:
            refuse_other_corpus(folder.path, guarded, inventory.inputs)
        tasks = keyed_tasks(job, corpus.sources, inventory.inputs)
        done, old_shards = _still_good(job, tasks, old, inventory)
        to_do = [task for task in tasks if task.key not in done]
        summary = DatasetSummary(
            job=job.kind,
            output=folder.path,
            dry_run=options.dry_run,
            read_as=dict(Counter(_read_as(source, job.reading) for source in corpus.sources)),
            changes=list(explain_changes(job, inventory, old)),
            prepared=job.preparation,
            added=job.encoder.additions if job.encoder else [],
            tasks=len(tasks),
            tasks_to_do=len(to_do),
            parts_reused=sum(map(len, done.values())),
        )
        if not options.dry_run:
            done |= _work(job, to_do, runner, summary)
            by_task = {task.key: done[task.key] for task in tasks}
            parts = list(itertools.chain.from_iterable(by_task.values()))
            if not options.limit.allows(parts):
                raise show_rejects(parts, job.staging, rejects_in or folder.path, inventory.intact)
            if guarded:
                refuse_shrinking(job, guarded, parts)
            shards = old_shards or final_shards(job, parts, inventory, runner)
            manifest = publish_dataset(job, folder, by_task, shards, inventory, old)
            summary.published = manifest != old or bool(summary.changes)
            summary.add_totals(manifest)
    summary.seconds = time.monotonic() - started
    return summary


@contextlib.contextmanager
def _opened(job: Job, options: JobOptions) -> Iterator[tuple[OutputFolder, str]]:
    """Yield the output folder and a place for scratch files. A dry run here leaves no trace."""
    if options.dry_run and options.runner.is_local:
        with tempfile.TemporaryDirectory() as scratch:
            folder = OutputFolder(job.staging.folder)
            if folder.is_half_published:
                raise InputError(
                    f"{folder.path} is half published. A run without --dry-run completes that."
                )
            yield folder, scratch
    else:
        with options.open_output(job.staging.folder) as folder:
            yield folder, folder.staging.path()


def refuse_other_job(folder: str, command: str) -> Manifest | None:
    """Return the folder's own manifest. Readers could not tell two commands' outputs apart."""
    old = read_manifest(folder) if command != "run" or holds_dataset(folder) else None
    is_of_run = all(holds_dataset(storage.join(folder, job)) for job in (COUNTS, SHARDS))
    writer = old.kind if old else "run" if is_of_run else command
    if writer != command:
        raise UsageError(f"{folder} holds the output of `beamtok {writer}`. Use another folder.")
    return old


def _still_good(
    job: Job, tasks: list[Task], old: Manifest | None, inventory: Inventory
) -> tuple[dict[str, list[Part]], list[StoredFile] | None]:
    """Return the published parts that can stay, by task, and the old shards if all of them can."""
    if not old:
        return {}, None

    def are_intact(files: list[StoredFile]) -> bool:
        return all(file.path in inventory.intact for file in files)

    keys = [task.key for task in tasks]
    done = {
        key: old.tasks[key]
        for key in keys
        if key in old.tasks and all(are_intact(part.files) for part in old.tasks[key])
    }
    if keys == list(old.tasks) == list(done) and are_intact(old.shards):
        return done, old.shards
    # The spills of a shuffle are not kept, as they would double the dataset's size.
    return done if job.config.output.shuffle is None else {}, None


def _work(
    job: Job, tasks: list[Task], runner: Runner, summary: DatasetSummary
) -> dict[str, list[Part]]:
    if tasks:
        job.send_tokenizer()
    tasks = list(shared_out(tasks, job.reading, runner.lanes))
    if runner.is_local and tasks:
        costs = [task.cost + 1 for task in tasks]
        for_one_task = math.ceil(runner.lanes * max(costs) / sum(costs) - _UNEVENNESS)
        job = dataclasses.replace(job, cores=Cores(runner.lanes, max(1, for_one_task)))
    stage = {"prepare": "Preparing", "count": "Counting", "tokenize": "Tokenizing"}[job.kind]
    outcomes = runner.map(
        stage, functools.partial(run_task, job), tasks, Outcome, job.staging.path()
    )
    parts: dict[str, list[Part]] = defaultdict(list)
    for task, outcome in zip(tasks, outcomes, strict=True):
        parts[task.key] += outcome.parts
        summary.parts_made += len(outcome.parts) - outcome.reused
        summary.parts_reused += outcome.reused
    return {key: sorted(each, key=lambda part: part.number) for key, each in parts.items()}


def _read_as(source: Source, reading: ReadOptions) -> str:
    details = [f"one document per {reading.unit(source)}"] if source.format == "text" else []
    return ", ".join([source.format, *details, *filter(None, [source.compression])])
