"""Checking that a published dataset is whole, and that its rows are what its inputs give."""

import itertools
import tempfile
from collections import Counter
from collections.abc import Iterator

import msgspec

import beamtok
from beamtok import storage
from beamtok.dataset.manifest import FATES, Manifest, is_hidden
from beamtok.dataset.publishing import OutputFolder
from beamtok.dataset.reader import open_dataset, read_checked
from beamtok.errors import InputError
from beamtok.layout import COUNTS, DATA, SHARDS, TOKENIZER, TOKENIZER_COPY
from beamtok.pipelines.remaking import remake_sample
from beamtok.readers.listing.clutter import holds_dataset
from beamtok.runners.runner import Runner
from beamtok.tokenizers.formats.folder import RECORD
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.work.inspecting import Inspection, Inspector, Shard

_START_AFRESH = "Run the job into a new folder."


class Verification(msgspec.Struct, kw_only=True):
    job: str = "verify"
    output: str
    ok: bool
    problems: list[str]
    shards: int
    rows: int
    tokens: int
    reencoded_rows: int  # Made again from the inputs that are at hand and unchanged.


def verify(path: str, *, runner: Runner | None = None) -> Verification:
    """Report what is wrong with a dataset. Raise InputError if the folder has no finished one."""
    runner = runner or Runner()
    folder, manifest = open_dataset(path)
    problems = list(_wrong_files(folder, manifest))
    vocab_size, sample = None, []
    if not problems and manifest.kind != "count":
        copy = storage.join(folder.path, TOKENIZER_COPY)
        tokenizer = Tokenizer.load(copy) if manifest.tokenizer else None
        vocab_size = None if tokenizer is None else tokenizer.vocab_size
        problems += _wrong_pair(folder.path, tokenizer)
        if manifest.beamtok == beamtok.__version__:  # Another may rightly give other rows.
            sample = list(remake_sample(manifest, tokenizer))

    by_stem = itertools.groupby(manifest.shards, lambda file: file.path.rpartition(".")[0])
    shards = [Shard(list(files)) for _, files in by_stem]
    inspector = Inspector(folder.path, manifest.kind, vocab_size, sample)
    with tempfile.TemporaryDirectory() as local_scratch:
        scratch = local_scratch if runner.is_local else folder.staging.path()
        inspections = runner.map("Verifying", inspector.inspect, shards, Inspection, scratch)
    problems += [problem for each in inspections for problem in each.problems]
    if not problems:
        problems += _wrong_totals(manifest, inspections)
        if missing := set(sample).difference(*(each.sampled for each in inspections)):
            problems.append(
                f"{len(missing):,} rows made again from the inputs are in no shard. {_START_AFRESH}"
            )
    return Verification(
        output=folder.path,
        ok=not problems,
        problems=problems,
        shards=len(shards),
        rows=sum(shard.rows for shard in manifest.shards),
        tokens=manifest.totals["tokens"],
        reencoded_rows=len(sample),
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
