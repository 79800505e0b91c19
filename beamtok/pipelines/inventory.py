"""Finding out, by content, what the inputs are now and which published files are still whole."""

import dataclasses
import itertools
from collections.abc import Sequence

import msgspec

from beamtok import storage
from beamtok.dataset.manifest import InputFile, Manifest
from beamtok.dataset.publishing import OutputFolder
from beamtok.dataset.staging import checksum
from beamtok.layout import RESERVED
from beamtok.pipelines.definition import Corpus
from beamtok.readers.hashing import ByteRange, RangeDigest, byte_ranges, hash_range
from beamtok.readers.listing.sources import Source
from beamtok.readers.plan import Task, has_ranges, plan_tasks
from beamtok.runners.runner import Runner
from beamtok.work.job import Job

_FEW_FILES, _FEW_BYTES = 100, 32 << 20


@dataclasses.dataclass(frozen=True)
class Inventory:
    inputs: list[InputFile]
    present: set[str]  # The paths in the output folder that beamtok uses.
    intact: dict[str, str]  # Checksums by path, of the files that are as the manifest lists them.


def take_inventory(
    job: Job,
    corpus: Corpus,
    folder: OutputFolder,
    old: Manifest | None,
    runner: Runner,
    scratch: str,
) -> Inventory:
    """Read every input, unless its store vouches for it or the job before this one just did."""
    known = {each.location: each for each in old.inputs} if old and same_ranges(job, old) else {}
    unread = [] if corpus.surveyed else corpus.sources
    of_inputs = [_stretches(job, source, known.get(source.path)) for source in unread]

    sizes = folder.sizes(*RESERVED)
    published = [file for file in (old.files if old else ()) if sizes.get(file.path) == file.size]
    rechecked = [] if storage.is_url(folder.path) else published  # An object store checks its own.
    of_outputs = [
        ByteRange(storage.join(folder.path, file.path), 0, file.size) for file in rechecked
    ]

    stretches = [*itertools.chain.from_iterable(of_inputs), *of_outputs]
    # A few small files are hashed sooner than a pipeline is started.
    is_little = len(stretches) <= _FEW_FILES and sum(each.cost for each in stretches) <= _FEW_BYTES
    findings = iter(
        map(hash_range, stretches)
        if is_little
        else runner.map("Checking", hash_range, stretches, RangeDigest, scratch)
    )
    corpus.surveyed = corpus.surveyed or [
        _describe(source, list(itertools.islice(findings, len(own))), known.get(source.path))
        for source, own in zip(unread, of_inputs, strict=True)
    ]
    intact = {file.path: file.checksum for file in published}
    for file, finding in zip(rechecked, findings, strict=True):
        if finding.digest != file.checksum:
            del intact[file.path]
    return Inventory(corpus.surveyed, set(sizes), intact)


def same_ranges(job: Job, old: Manifest) -> bool:
    """Tell whether the old digests cover the same ranges of each file as new ones would."""
    before, now = old.settings, job.config
    reads_alike = before.input == now.input and old.beamtok == job.version
    return reads_alike and before.output.shard_mb == now.output.shard_mb


def _stretches(job: Job, source: Source, known: InputFile | None) -> list[ByteRange]:
    has_lines = source.format in ("text", "json", "jsonl") and not source.compression
    step, version = job.reading.part_bytes(source), known.version if known else None
    return list(byte_ranges(source.path, source.size, step, has_lines, version))


def _describe(source: Source, findings: list[RangeDigest], known: InputFile | None) -> InputFile:
    digests = [finding.digest or "" for finding in findings]
    lines = [finding.lines for finding in findings] if len(findings) > 1 else []
    if known and not any(digests):
        digests, lines = known.digests, known.lines
    version = findings[0].version
    return InputFile(source.name, source.path, source.input, source.size, digests, lines, version)


def keyed_tasks(job: Job, sources: Sequence[Source], inputs: Sequence[InputFile]) -> list[Task]:
    """Plan the tasks, and name each by all that decides its output."""
    surveyed = {each.source: each for each in inputs}
    lines = {
        each.name: surveyed[each.name].lines for each in sources if has_ranges(each, job.reading)
    }

    def identity(source: Source, task: Task) -> list[object]:
        group = source.input if job.config.input.group_by_input else None
        digests = surveyed[source.name].digests
        if task.end:
            digests = digests[task.ranges_read(job.reading, lines[source.name])]
        return [source.name, source.format, source.compression, group, digests]

    def key_of(task: Task) -> str:
        contents = [identity(source, task) for source in task.sources]
        facts = [job.key, task.start, task.end, task.lines_before, contents]
        return checksum(msgspec.msgpack.encode(facts))

    tasks = plan_tasks(sources, job.reading, lines)
    return [msgspec.structs.replace(task, key=key_of(task)) for task in tasks]
