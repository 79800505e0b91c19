"""Bringing a dataset up to date: compare, plan the missing tasks, plan the shuffle, publish.

These are the steps that see the whole dataset. `WriteDataset` spreads the work between them.
"""

import dataclasses
import functools
import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import msgspec
import pyarrow as pa

from beamtok import layout, storage
from beamtok.dataset import changes, spills
from beamtok.dataset.formats.card import dataset_card
from beamtok.dataset.manifest import (
    COUNTED,
    InputFile,
    Manifest,
    Part,
    StoredFile,
    is_hidden,
    read_manifest,
)
from beamtok.dataset.parts import Outcome
from beamtok.dataset.publishing import OutputFolder, Staging, checksum
from beamtok.dataset.recipe import Recipe
from beamtok.dataset.rejects import OUR_REJECTS, RejectLimit, show_rejects
from beamtok.dataset.selecting import Assignment, Selection
from beamtok.dataset.summary import DatasetSummary
from beamtok.errors import InputError, UsageError
from beamtok.packed import Packed
from beamtok.readers.documents import ReadOptions
from beamtok.readers.hashing import RangeDigest
from beamtok.readers.listing.clutter import holds_dataset
from beamtok.readers.listing.sources import Source


@dataclasses.dataclass(frozen=True)
class Target:
    """Where a dataset goes, and what may keep it from being published."""

    folder: OutputFolder
    limit: RejectLimit
    allow_shrink: bool = False
    dry_run: bool = False
    rejects_in: str | None = None  # Where too many rejects are shown, if not in the folder.


@dataclasses.dataclass(frozen=True)
class Dataset(Packed):
    """What `WriteDataset` gives."""

    summary: DatasetSummary
    manifest: Manifest | None  # None in a dry run.
    read_options: ReadOptions
    sources: Sequence[Source]
    inputs: Sequence[InputFile]

    def hashes_for(self, sources: Sequence[Source], options: ReadOptions) -> Sequence[InputFile]:
        """Return our inputs' digests, if they cover the very ranges that `options` would."""
        ours = self.read_options
        alike = all(ours.part_bytes(each) == options.part_bytes(each) for each in sources)
        return self.inputs if alike and sources == self.sources else ()


class Update(Packed):
    def __init__(
        self,
        recipe: Recipe,
        sources: Sequence[Source],
        target: Target,
        after: Dataset | None,
        is_all_files: bool,
    ) -> None:
        self._is_all_files = is_all_files  # Other input has no keys, and so is always new.
        self.recipe, self.target, self._started = recipe, target, time.time()
        folder = self._folder = target.folder
        if folder.is_half_published:
            raise InputError(
                f"{folder.path} is half published. A run without --dry-run completes that."
            )
        self._old = refuse_other_job(folder.path, recipe.name)
        is_scratch = bool(target.rejects_in)
        if self._old and self._old.functions and not (recipe.functions or is_scratch):
            raise UsageError(
                f"{folder.path} was made with a function of yours, and this run would publish what "
                "that removed. Give it as `map_documents` from Python, or use another folder."
            )
        hashed = after.hashes_for(sources, recipe.read_options) if after else ()
        self.inventory = changes.Inventory(recipe, sources, folder, self._old, hashed)
        self._parts: dict[str, list[Part]] = {}  # By task.
        self._shards: list[StoredFile] = []

    def compare(self, digests: Sequence[RangeDigest]) -> None:
        """Find what has changed, and refuse what can be refused before any work."""
        recipe, inventory, encoder = self.recipe, self.inventory, self.recipe.encoder
        inventory.complete(digests)
        self._refuse_foreign_files()
        if self._old and not self.target.allow_shrink:
            changes.refuse_other_corpus(self._folder.path, self._old, inventory.inputs)
        self._tasks = inventory.tasks()
        read_as = Counter(_read_as(source, recipe.read_options) for source in inventory.sources)
        self._summary = DatasetSummary(
            job=recipe.name,
            output=self._folder.path,
            dry_run=self.target.dry_run,
            read_as=dict(read_as),
            changes=list(inventory.changes()),
            prepared=recipe.preparation,
            added=encoder.additions if encoder else [],
        )
        self._surveyed = self._intact(self._old.surveys if self._old else {})
        self._is_settled = bool(self._old) and self._is_as_published()
        is_needed = recipe.config.needs_survey and not (self._is_settled or self.target.dry_run)
        tasks = self._tasks if is_needed else []
        self.selection = Selection(recipe, self._folder.staging, tasks, self._surveyed)

    def plan_parts(self) -> list[Assignment]:
        """Return the tasks whose parts are not published yet."""
        old, config, summary = self._old, self.recipe.config, self._summary
        if old and self._is_settled:
            self._parts, self._shards, assigned = dict(old.tasks), old.shards, []
            self._surveyed = old.surveys
        else:
            # The spills of a shuffle are not kept, as they would double the dataset's size.
            done = self._intact(old.tasks) if old and config.output.shuffle is None else {}
            assigned = list(map(Assignment, self._tasks))
            if config.needs_survey and not self.target.dry_run:
                assigned = self.selection.plan_parts()
            elif config.needs_survey and done and not config.output.tokens:
                done = self._surveyed  # Without a survey, only changed input is known to matter.
            self._parts = {each.task.key: done.get(each.task.key, []) for each in assigned}
            self._surveyed = self.selection.surveys
            assigned = [each for each in assigned if each.task.key not in done]
        summary.tasks, summary.tasks_to_do = len(self._parts), len(assigned)
        summary.parts_reused = len(self._all_parts())
        return [] if self.target.dry_run else assigned

    def plan_shuffle(
        self, outcomes: Sequence[Outcome]
    ) -> tuple[spills.Shuffle, list[spills.MapTask]]:
        """Refuse a dataset that is not fit to publish. Only parts that were spilled need a shuffle."""
        for outcome in outcomes:
            outcome.add_to(self._parts)
            self._summary.parts_made += len(outcome.parts) - outcome.reused
            self._summary.parts_reused += outcome.reused
        recipe, staging, totals = self.recipe, self._folder.staging, self._totals()
        if not self.target.dry_run:
            self._refuse_losses(totals)
        spilled = [] if self._shards or self.target.dry_run else self._files_in(layout.SPILLS)
        by_split = defaultdict(list)
        for file in spilled:
            by_split[file.split or ""].append(staging.spill_in(file))
        size = recipe.partition_bytes(sum(file.unpacked_size for file in spilled), totals["bytes"])
        tasks = (spills.map_tasks(split, by_split[split], size) for split in sorted(by_split))
        key = checksum(
            " ".join(file.path for file in spilled).encode()
        )  # Those have the tasks' keys.
        reduce = functools.partial(_stage_partition, recipe, staging, key)
        return spills.Shuffle(recipe.hash_keys, reduce, staging.path()), [*itertools.chain(*tasks)]

    def publish(self, reduced: Sequence[list[StoredFile]]) -> Dataset:
        summary, inventory, manifest = self._summary, self.inventory, None
        if not self.target.dry_run:
            self._folder.complete_publishing()  # In case this step is being tried again.
            shards = self._shards or [*itertools.chain(*reduced)] or self._files_in(layout.DATA)
            manifest = self._manifest(shards)
            files = list(manifest.files)
            arriving = [file for file in files if inventory.intact.get(file.path) != file.checksum]
            leaving = self._our_files() - {file.path for file in files}
            if arriving or leaving or manifest != self._old:
                content = msgspec.json.format(msgspec.json.encode(manifest), indent=1)
                arriving.append(self._folder.staging.put(layout.MANIFEST, content))
                self._folder.publish(arriving, leaving)
            else:
                self._folder.clear_staging()
            summary.published = manifest != self._old or bool(summary.changes)
            summary.add_totals(manifest)
        summary.seconds = time.time() - self._started
        options = dataclasses.replace(self.recipe.read_options, can_cut=None)
        return Dataset(summary, manifest, options, inventory.sources, inventory.inputs)

    def _intact(self, by_task: dict[str, list[Part]]) -> dict[str, list[Part]]:
        return {
            key: parts
            for key, parts in by_task.items()
            if all(file.path in self.inventory.intact for part in parts for file in part.files)
        }

    def _is_as_published(self) -> bool:
        """Tell whether the tasks are those of the last run, and all that they made is intact."""
        assert self._old
        old, keys = self._old, [task.key for task in self._tasks]
        has_same_tasks = self._is_all_files and keys == list(old.surveys or old.tasks)
        has_parts = self._intact(old.tasks) == old.tasks and self._surveyed == old.surveys
        has_shards = all(file.path in self.inventory.intact for file in old.shards)
        return has_same_tasks and has_parts and has_shards

    def _refuse_losses(self, totals: Counter[str]) -> None:
        folder, target = self._folder, self.target
        if not target.limit.allows(totals):
            place, parts = target.rejects_in or folder.path, self._all_parts()
            raise show_rejects(parts, totals, folder.staging, place, self.inventory.intact)
        if self._old and not target.allow_shrink:
            changes.refuse_shrinking(folder.path, self._old, self.recipe, totals)

    def _refuse_foreign_files(self) -> None:
        ours = self._our_files() | {layout.MANIFEST}
        if layout.CARD not in self.inventory.intact:  # Someone has written in it.
            ours.discard(layout.CARD)
        if foreign := [path for path in self.inventory.present - ours if not is_hidden(path)]:
            raise InputError(
                f"{storage.join(self._folder.path, min(foreign))} is not as beamtok wrote it, and "
                "would be overwritten or read as part of the dataset. Move it away, or use another "
                "folder."
            )

    def _manifest(self, shards: list[StoredFile]) -> Manifest:
        recipe, totals = self.recipe, self._totals()
        if not shards:
            cause, remedy = recipe.why_empty(totals)
            raise InputError(f"{cause}, so nothing was published in {self._folder.path}. {remedy}.")
        kept = (layout.REJECTS, layout.SPILLS if recipe.keeps_spills else layout.DATA)
        tasks = {
            key: [msgspec.structs.replace(part, files=_within(kept, part.files)) for part in parts]
            for key, parts in self._parts.items()
        }
        others = [file for file in self._files_in(*kept) if not file.path.startswith(layout.DATA)]
        others += [
            file for parts in self._surveyed.values() for part in parts for file in part.files
        ]
        tokenizer = recipe.tokenizer.get() if recipe.tokenizer else None
        files = {} if tokenizer is None else tokenizer.files
        described = {f"{layout.TOKENIZER_COPY}/{name}": files[name] for name in sorted(files)}
        described[layout.CARD] = dataset_card(recipe.name, shards, totals)
        for path, content in described.items():
            if self.inventory.intact.get(path) == (digest := checksum(content)):
                others.append(StoredFile(path, len(content), digest))
            else:
                others.append(self._folder.staging.put(path, content))
        return Manifest(
            kind=recipe.name,
            beamtok=recipe.version,
            settings=recipe.config.canonical(),
            counted_for=recipe.counted_for and recipe.counted_for.canonical(),
            kept_types=recipe.kept_types,
            tokenizer=recipe.fingerprint,
            engine=None if tokenizer is None else tokenizer.engine.name,
            functions=recipe.function_versions,
            totals=dict(totals),
            shards=shards,
            other_files=others,
            inputs=self.inventory.inputs,
            tasks=tasks,
            surveys=self._surveyed,
        )

    def _our_files(self) -> set[str]:
        """Return the files in the folder that were published, or that a failed run showed as rejects."""
        listed = {file.path for file in self._old.files} if self._old else set()
        return {
            path for path in self.inventory.present if path in listed or OUR_REJECTS.fullmatch(path)
        }

    def _all_parts(self) -> list[Part]:
        return [part for parts in self._parts.values() for part in parts]

    def _files_in(self, *folders: str) -> list[StoredFile]:
        return [file for part in self._all_parts() for file in _within(folders, part.files)]

    def _totals(self) -> Counter[str]:
        totals = Counter(dict.fromkeys(COUNTED, 0))
        for part in self._all_parts():
            totals.update(part.totals)
        return totals


def refuse_other_job(folder: str, command: str) -> Manifest | None:
    """Return the folder's own manifest. Readers could not tell two commands' outputs apart."""
    old = read_manifest(folder) if command != "run" or holds_dataset(folder) else None
    is_of_run = all(
        holds_dataset(storage.join(folder, job)) for job in (layout.COUNTS, layout.SHARDS)
    )
    writer = old.kind if old else "run" if is_of_run else command
    if writer != command:
        raise UsageError(f"{folder} holds the output of `beamtok {writer}`. Use another folder.")
    return old


def _stage_partition(
    recipe: Recipe,
    staging: Staging,
    key: str,
    partition: spills.Partition,
    rows: Iterable[pa.RecordBatch],
) -> list[StoredFile]:
    stem = f"{layout.DATA}/{partition.split}/part-{partition.number:06}-{key[:8]}"
    return staging.put_all(recipe.reduce(rows), partition.split, stem)


def _within(folders: tuple[str, ...], files: list[StoredFile]) -> list[StoredFile]:
    return [file for file in files if file.path.startswith(folders)]


def _read_as(source: Source, options: ReadOptions) -> str:
    details = [f"one document per {options.unit(source)}"] if source.format == "text" else []
    return ", ".join([source.format, *details, *filter(None, [source.compression])])
