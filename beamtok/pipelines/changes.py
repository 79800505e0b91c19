"""Telling the user why a job has work to do."""

from collections.abc import Iterator

from beamtok.configs.loading import differences
from beamtok.dataset.manifest import InputFile, Manifest
from beamtok.pipelines.inventory import Inventory, same_ranges
from beamtok.pipelines.summary import Change
from beamtok.work.job import Job


def explain_changes(job: Job, inventory: Inventory, old: Manifest | None) -> Iterator[Change]:
    if old is None:
        yield from (Change("new", each.source) for each in inventory.inputs)
        return
    yield from (Change("settings", each) for each in differences(old.settings, job.config))
    for what, before, now in (
        ("columns", old.kept_types, job.kept_types),
        ("tokenizer", old.tokenizer, job.tokenizer_fingerprint),
        ("version", old.beamtok, job.version),
    ):
        if before != now:
            yield Change(what, f"{before} -> {now}")
    earlier = {each.source: each for each in old.inputs}
    for each in inventory.inputs:
        if each.source not in earlier:
            yield Change("new", each.source)
        elif _is_edited(earlier.pop(each.source), each, same_ranges(job, old)):
            yield Change("edited", each.source)
    yield from (Change("removed", name) for name in earlier)
    for file in old.files:
        if file.path not in inventory.intact:
            yield Change("damaged", file.path)


def _is_edited(before: InputFile, now: InputFile, same_ranges: bool) -> bool:
    comparable = same_ranges or len(before.digests) == len(now.digests) == 1
    return before.size != now.size or (comparable and before.digests != now.digests)
