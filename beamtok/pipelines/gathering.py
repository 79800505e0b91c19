"""The stage that turns spills into summed counts or shuffled shards."""

import functools

from beamtok import layout
from beamtok.dataset.manifest import Part, StoredFile
from beamtok.dataset.staging import Staging
from beamtok.pipelines.inventory import Inventory
from beamtok.runners.runner import Runner
from beamtok.work.counting import gather_counts
from beamtok.work.gathering import plan_gatherings
from beamtok.work.job import Job
from beamtok.work.sharding import gather_shuffled

_MOST_TO_SORT = 512 << 20  # A lot may be twice this, and Arrow's offsets end at 2 GiB.


def final_shards(
    job: Job, parts: list[Part], inventory: Inventory, runner: Runner
) -> list[StoredFile]:
    """Return the parts' own shards, or else gather shards from their spills."""
    files = [file for part in parts for file in part.files]
    spills = [file for file in files if file.path.startswith(layout.SPILLS)]
    if not spills:
        return [file for file in files if file.path.startswith(layout.DATA)]
    if job.kind == "count":
        return _sum_spills(job.staging, spills, inventory.intact, runner)
    text_bytes = sum(part.totals.get("bytes", 0) for part in parts)
    return _shuffle_spills(job, spills, text_bytes, runner)


def _shuffle_spills(
    job: Job, spills: list[StoredFile], text_bytes: int, runner: Runner
) -> list[StoredFile]:
    # A shuffled shard stands for as much text as any other, as far as memory allows.
    growth = sum(file.unpacked_size for file in spills) / max(text_bytes, 1)
    budget = min(int(job.config.output.shard_bytes * min(max(growth, 1), 4)), _MOST_TO_SORT)
    gatherings = []
    for split in sorted({file.split or "" for file in spills}):
        of_split = [file for file in spills if file.split == split]
        gatherings += plan_gatherings(job.staging, of_split, {}, budget)
    work = functools.partial(gather_shuffled, job)
    gathered = runner.map("Shuffling", work, gatherings, list[StoredFile], job.staging.path())
    return [file for each in gathered for file in each]


def _sum_spills(
    staging: Staging,
    spills: list[StoredFile],
    published: dict[str, str],
    runner: Runner,
) -> list[StoredFile]:
    # Enough shares to keep several workers busy, none of them too large to sum in memory.
    budget = min(max(sum(file.unpacked_size for file in spills) // 8 + 1, 4 << 20), 128 << 20)
    gatherings = plan_gatherings(staging, spills, published, budget)
    work = functools.partial(gather_counts, staging)
    gathered = runner.map("Summing", work, gatherings, list[StoredFile], staging.path())
    return [file for each in gathered for file in each]
