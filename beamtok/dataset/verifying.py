"""Checking that a published dataset is whole, and that its rows are what its inputs give."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa

import beamtok
from beamtok import storage
from beamtok.dataset.manifest import InputFile, Kind, Manifest, StoredFile, is_hidden
from beamtok.dataset.publishing import OutputFolder
from beamtok.dataset.reader import open_dataset, read_checked, read_shard
from beamtok.dataset.recipe import Advance
from beamtok.dataset.shards import PrepareRecipe, RowRecipe, TokenizeRecipe
from beamtok.dataset.summary import Verification
from beamtok.errors import BeamtokError, InputError
from beamtok.layout import COUNTS, DATA, SHARDS, TOKENIZER, TOKENIZER_COPY
from beamtok.packed import Packed
from beamtok.ragged import Ragged, side_by_side
from beamtok.readers.hashing import byte_ranges, hash_range
from beamtok.readers.listing.clutter import holds_dataset
from beamtok.readers.listing.sources import Source
from beamtok.readers.listing.suffixes import DNA_FORMATS
from beamtok.readers.plan import Task, plan_tasks
from beamtok.rows.finishing import count_real_tokens, count_tokens, finish, id_columns, token_faults
from beamtok.rows.preparing import FATES
from beamtok.tokenizers.formats.folder import RECORD
from beamtok.tokenizers.lexicon import hash_words
from beamtok.tokenizers.sharing import SharedTokenizer
from beamtok.tokenizers.tokenizer import Tokenizer

_START_AFRESH = "Run the job into a new folder."
_GONE = "the inputs have changed or cannot be reached"
_SAMPLED_TASKS, _ROWS_PER_TASK = 4, 2000


class Shard(msgspec.Struct, array_like=True):
    files: list[StoredFile]  # A `.bin` comes with its `.idx`.

    @property
    def cost(self) -> int:
        return self.files[0].size


class Inspection(msgspec.Struct, array_like=True):
    problems: list[str]
    totals: dict[str, int] = {}  # Named as in the manifest.
    sampled: list[int] = []  # The hashes of the sampled rows that are in this shard.


@dataclasses.dataclass(frozen=True)
class Inspector:
    folder: str
    kind: Kind
    vocab_size: int | None
    sample: list[int]  # The hashes of rows that the dataset should have.

    def inspect(self, shard: Shard, advance: Advance) -> Inspection:
        listed, rows, places = shard.files[0], 0, 0
        totals, faults, sampled = Counter[str](), set[str](), set[int]()
        try:
            for batch in read_shard(self.folder, shard.files):
                rows += len(batch)
                totals.update(self._totals(batch))
                if self.sample:
                    sampled.update(np.intersect1d(_row_hashes(batch), self.sample).tolist())
                if self.kind == "tokenize":
                    places += count_tokens(batch)
                    faults.update(token_faults(batch, self.vocab_size))
        except InputError as error:
            return Inspection([str(error)])
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise
            faults.add(f"content that cannot be read ({error})")
        advance(shard.cost)
        if (rows, places) != (listed.rows, listed.tokens):
            faults.add(f"{rows:,} rows and {places:,} tokens, unlike in the manifest")
        path = storage.join(self.folder, listed.path)
        problems = [
            f"{path} has {each}. Delete it and run the job again." for each in sorted(faults)
        ]
        return Inspection(problems, dict(totals), sorted(sampled))

    def _totals(self, batch: pa.RecordBatch) -> dict[str, int]:
        if self.kind == "count":
            return {"words": int(batch["count"].to_numpy().sum())}
        return {"rows": len(batch), "tokens": count_real_tokens(batch)}


def _row_hashes(rows: pa.RecordBatch) -> np.ndarray:
    """Hash each row's ids, or its text if it has none."""
    content = side_by_side(*id_columns(rows) or [Ragged.from_arrow(rows["text"])])
    as_bytes = Ragged(content.values.view(np.uint8), content.offsets * content.values.itemsize)
    return hash_words(as_bytes)


class Verifier(Packed):
    """Checks all but the shards, which `inspector` can check on any worker."""

    def __init__(self, path: str) -> None:
        folder, manifest = open_dataset(path)
        self._manifest, self._problems = manifest, list(_wrong_files(folder, manifest))
        vocab_size, sample = None, []
        if not self._problems and manifest.kind != "count":
            copy = storage.join(folder.path, TOKENIZER_COPY)
            tokenizer = Tokenizer.load(copy) if manifest.tokenizer else None
            vocab_size = None if tokenizer is None else tokenizer.vocab_size
            self._problems += _wrong_pair(folder.path, tokenizer)
            if not _obstacle_to_remaking(manifest):
                sample = list(_remake_sample(manifest, tokenizer))
        by_stem = itertools.groupby(manifest.shards, lambda file: file.path.rpartition(".")[0])
        self.shards = [Shard(list(files)) for _, files in by_stem]
        self.inspector = Inspector(folder.path, manifest.kind, vocab_size, sample)

    def conclude(self, inspections: list[Inspection]) -> Verification:
        manifest, sample = self._manifest, self.inspector.sample
        problems = self._problems + [problem for each in inspections for problem in each.problems]
        if not problems:
            problems += _wrong_totals(manifest, inspections)
            if missing := set(sample).difference(*(each.sampled for each in inspections)):
                problems.append(
                    f"{len(missing):,} rows made again from the inputs are in no shard. {_START_AFRESH}"
                )
        return Verification(
            output=self.inspector.folder,
            ok=not problems,
            problems=problems,
            shards=len(self.shards),
            rows=sum(shard.rows for shard in manifest.shards),
            tokens=manifest.totals["tokens"],
            reencoded_rows=len(sample),
            not_reencoded=None if sample or problems else _obstacle_to_remaking(manifest) or _GONE,
        )


def _wrong_files(folder: OutputFolder, manifest: Manifest) -> Iterator[str]:
    """Look for stray shards, and check the files that are not shards."""
    listed = {file.path for file in manifest.shards}
    for stray in sorted(folder.sizes(DATA).keys() - listed):
        if not is_hidden(stray):
            yield f"{storage.join(folder.path, stray)} is not in the manifest. Move it away."
    for file in manifest.other_files:
        try:
            read_checked(folder.path, file)
        except InputError as error:
            yield str(error)


def _wrong_pair(shards: str, tokenizer: Tokenizer | None) -> Iterator[str]:
    """In the output of `run`, the tokenizer beside the shards must be the one that made them."""
    root, _, name = shards.rpartition("/")
    if tokenizer is None or name != SHARDS or not holds_dataset(storage.join(root, COUNTS)):
        return
    beside = storage.join(root, TOKENIZER)
    has_one = storage.read(storage.join(beside, RECORD))
    if has_one and Tokenizer.load(beside).fingerprint != tokenizer.fingerprint:
        yield f"{beside} is not the tokenizer that made the shards. Run the job again."


def _wrong_totals(manifest: Manifest, inspections: list[Inspection]) -> Iterator[str]:
    stated = Counter(manifest.totals)
    of_shards = Counter({"words" if manifest.kind == "count" else "rows": 0})
    for inspection in inspections:
        of_shards.update(inspection.totals)
    of_parts = Counter[str]()
    for part in itertools.chain.from_iterable(manifest.tasks.values()):
        of_parts.update(part.totals)
    account = {"documents": sum(stated[fate] for fate in FATES)}
    for name, found in sorted({*of_shards.items(), *of_parts.items(), *account.items()}):
        if stated[name] != found:
            yield (
                f"The manifest's total of {name} is {stated[name]:,}, but its parts give "
                f"{found:,}. {_START_AFRESH}"
            )


def _obstacle_to_remaking(manifest: Manifest) -> str | None:
    settings = manifest.settings
    obstacles = {
        "these are counts": manifest.kind == "count",
        "another version of beamtok made them": manifest.beamtok != beamtok.__version__,
        "code of your own made them": manifest.functions or not manifest.inputs,
        # Without packing, a duplicate's row is that of the copy that was kept.
        "the choice of documents depends on the whole corpus": settings.output.tokens
        or (settings.input.dedup and settings.output.pack),
    }
    return next((reason for reason, applies in obstacles.items() if applies), None)


def _remake_sample(manifest: Manifest, tokenizer: Tokenizer | None) -> Iterator[int]:
    """Hash rows from the first part of a few tasks that are spread over the corpus."""
    inputs = {each.source: each for each in manifest.inputs}
    sources = [each.as_source(manifest.settings) for each in manifest.inputs]
    recipe = (PrepareRecipe if tokenizer is None else TokenizeRecipe)(
        manifest.settings,
        manifest.kept_types,
        coordinates=any(source.format in DNA_FORMATS for source in sources),
        tokenizer=None if tokenizer is None else SharedTokenizer.of(tokenizer),
    )
    tasks = list(plan_tasks(sources, recipe.read_options, {}))
    for task in tasks[:: -(-len(tasks) // _SAMPLED_TASKS)]:
        found = [_if_unchanged(source, inputs[source.name], recipe) for source in task.sources]
        if all(found):
            hashes = _remake(recipe, Task(tuple(filter(None, found))))
            yield from hashes[:: len(hashes) // _ROWS_PER_TASK + 1]


def _if_unchanged(source: Source, listed: InputFile, recipe: RowRecipe) -> Source | None:
    try:
        info = storage.store_for(source.path).info(source.path)
        if not info or info.size != source.size:
            return None
        step = recipe.read_options.part_bytes(source)
        ranges = byte_ranges(source.path, source.size, step, known_version=listed.version)
        for byte_range, digest in zip(ranges, listed.digests, strict=True):
            if hash_range(byte_range).digest not in (None, digest):
                return None
    except OSError, BeamtokError:  # Whoever has the dataset need not be able to reach its inputs.
        return None
    return msgspec.structs.replace(source, stamp=info.stamp)


def _remake(recipe: RowRecipe, task: Task) -> list[int]:
    hashes: list[int] = []

    def keep(_: str, rows: pa.RecordBatch) -> None:
        for finished in finish(rows, recipe.padding):
            hashes.extend(_row_hashes(finished).tolist())

    maker = recipe.row_maker(keep, None)
    # Packed rows depend on their whole part; for others, its first batch is enough.
    first_part = itertools.takewhile(
        lambda batch: not batch.part, task.batches(recipe.read_options)
    )
    for batch in recipe.mapped(first_part, Counter()):
        maker.add(batch.documents)
        if not recipe.config.output.pack:
            break
    maker.close()
    return hashes
