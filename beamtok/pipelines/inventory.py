"""Finding out, by content, what the inputs are now and which published files are still whole."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import msgspec

from beamtok import storage
from beamtok.configs.loading import differences
from beamtok.dataset.manifest import RESERVED, InputFile, Manifest
from beamtok.dataset.publishing import OutputFolder
from beamtok.dataset.staging import checksum
from beamtok.pipelines.runner import Runner
from beamtok.pipelines.summary import Change
from beamtok.readers.plan import Task, has_ranges, plan_tasks
from beamtok.readers.sources import Source
from beamtok.readers.survey import Finding, stretches_of, survey
from beamtok.work.job import Job


@dataclasses.dataclass(frozen=True)
class Inventory:
    inputs: list[InputFile]
    present: set[str]  # The paths in the output folder that beamtok uses.
    intact: dict[str, str]  # Checksums by path, of the files that are as the manifest lists them.


def take_inventory(
    job: Job,
    sources: Sequence[Source],
    folder: OutputFolder,
    old: Manifest | None,
    runner: Runner,
    scratch: str,
    surveyed: Sequence[InputFile] | None = None,
) -> Inventory:
    """Read every input, unless its store vouches for it or it was `surveyed` a moment ago."""
    sizes = folder.sizes(*RESERVED)
    published = [file for file in (old.files if old else ()) if sizes.get(file.path) == file.size]
    rechecked = [] if storage.is_url(folder.path) else published  # An object store checks its own.
    same_steps = (
        old
        and old.settings.output.shard_mb == job.config.output.shard_mb
        and old.settings.input == job.config.input
    )
    known = {each.location: each for each in old.inputs} if old and same_steps else {}
    plans = [
        list(
            stretches_of(
                source.path,
                source.size,
                job.reading.part_bytes(source),
                not source.compression,
                getattr(known.get(source.path), "version", None),
            )
        )
        for source in ([] if surveyed else sources)
    ]
    plans += [
        list(
            stretches_of(
                storage.join(folder.path, file.path), file.size, file.size + 1, False, None
            )
        )
        for file in rechecked
    ]
    findings = iter(runner.map("Checking", survey, list(itertools.chain(*plans)), Finding, scratch))
    inputs = list(
        surveyed
        or (
            _describe(source, list(itertools.islice(findings, len(plan))), known.get(source.path))
            for source, plan in zip(sources, plans, strict=False)
        )
    )
    damaged = {
        file.path
        for file, finding in zip(rechecked, findings, strict=True)
        if finding.digest != file.checksum
    }
    return Inventory(
        inputs,
        set(sizes),
        {file.path: file.checksum for file in published if file.path not in damaged},
    )


def _describe(source: Source, findings: list[Finding], known: InputFile | None) -> InputFile:
    digests = [finding.digest or "" for finding in findings]
    lines = [finding.lines for finding in findings] if len(findings) > 1 else []
    if known and not any(digests):
        digests, lines = known.digests, known.lines
    return InputFile(
        source.name, source.path, source.input, source.size, digests, lines, findings[0].version
    )


def keyed_tasks(job: Job, sources: Sequence[Source], inputs: Sequence[InputFile]) -> list[Task]:
    """Plan the tasks, and name each by all that decides its output."""
    by_input = job.config.input.group_by_input
    identities = {
        source.name: checksum(
            msgspec.msgpack.encode(
                [
                    source.name,
                    source.format,
                    source.compression,
                    by_input and source.input,
                    each.digests,
                ]
            )
        )
        for source, each in zip(sources, inputs, strict=True)
    }
    lines = {
        source.name: each.lines
        for source, each in zip(sources, inputs, strict=True)
        if has_ranges(source, job.reading)
    }
    return [
        msgspec.structs.replace(
            task,
            key=checksum(
                f"{job.key} {task.start} {[identities[source.name] for source in task.sources]}".encode()
            ),
        )
        for task in plan_tasks(sources, job.reading, lines)
    ]


def explain_changes(job: Job, inventory: Inventory, old: Manifest | None) -> Iterator[Change]:
    before = {each.source: each for each in old.inputs} if old else {}
    changed_settings = list(differences(old.settings, job.config)) if old else []
    yield from (Change("settings", difference) for difference in changed_settings)
    if old and old.tokenizer != job.tokenizer_fingerprint:
        yield Change("tokenizer", f"{old.tokenizer} -> {job.tokenizer_fingerprint}")
    if old and old.beamtok != job.version:
        yield Change("version", f"{old.beamtok} -> {job.version}")
    for each in inventory.inputs:
        earlier = before.pop(each.source, None)
        # Digests over other ranges cannot be compared.
        comparable = earlier and (
            len(earlier.digests) == len(each.digests) == 1 or not changed_settings
        )
        if (
            not earlier
            or earlier.size != each.size
            or (comparable and earlier.digests != each.digests)
        ):
            yield Change("edited" if earlier else "new", each.source)
    yield from (Change("removed", name) for name in before)
    yield from (
        Change("damaged", file.path)
        for file in (old.files if old else ())
        if file.path not in inventory.intact
    )
