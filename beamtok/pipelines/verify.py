"""Checking that a published dataset is whole, and that its rows are what its inputs give."""

import functools
import itertools
import tempfile
from collections import Counter
from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa

from beamtok import storage
from beamtok.dataset.manifest import DATA, TOKENIZER_COPY, Manifest, StoredFile
from beamtok.dataset.reader import PER_TOKEN, open_dataset, read_checked, read_shard
from beamtok.dataset.staging import Staging
from beamtok.errors import InputError
from beamtok.pipelines.runner import Runner
from beamtok.readers.plan import Task, plan_tasks
from beamtok.readers.sources import Source, kind_of
from beamtok.readers.survey import stretches_of, survey
from beamtok.rows.finishing import finish
from beamtok.rows.maker import RowMaker
from beamtok.tokenizers.lexicon import hash_words
from beamtok.tokenizers.ragged import Ragged
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.work.job import Advance, Job, share

_SAMPLED_TASKS = 4
_SAMPLED_ROWS = 2000


class Verification(msgspec.Struct, kw_only=True):
    job: str = "verify"
    output: str
    ok: bool
    problems: list[str]
    shards: int
    rows: int
    tokens: int
    reencoded_rows: int  # Made again from the inputs that are at hand and unchanged.


class _Shard(msgspec.Struct, array_like=True):
    files: list[StoredFile]  # A `.bin` comes with its `.idx`.

    @property
    def cost(self) -> int:
        return self.files[0].size


class _Inspection(msgspec.Struct, array_like=True):
    problems: list[str]
    real_tokens: int = 0
    sampled: list[int] = []  # The hashes of the sampled rows that are in this shard.


def verify(path: str, *, runner: Runner | None = None) -> Verification:
    runner = runner or Runner()
    folder, manifest = open_dataset(path)
    listed = {file.path for file in manifest.shards}
    problems = [
        f"{storage.join(folder.path, stray)} is not in the manifest. Move it away."
        for stray in sorted(folder.sizes(DATA).keys() - listed)
        if not stray.rpartition("/")[2].startswith(".") or stray.endswith(".parquet")
    ]
    for file in manifest.other_files:
        try:
            read_checked(folder.path, file)
        except InputError as error:
            problems.append(str(error))
    tokenizer = (
        Tokenizer.load(storage.join(folder.path, TOKENIZER_COPY))
        if manifest.tokenizer and not problems
        else None
    )
    sample = (
        [] if problems or manifest.kind == "count" else list(_remake_sample(manifest, tokenizer))
    )
    shards = [
        _Shard(list(files))
        for _, files in itertools.groupby(
            manifest.shards, lambda file: file.path.rpartition(".")[0]
        )
    ]
    work = functools.partial(
        _inspect, folder.path, tokenizer.vocab_size if tokenizer else None, sample
    )
    with tempfile.TemporaryDirectory() as scratch:
        inspections = runner.map(
            "Verifying",
            work,
            shards,
            _Inspection,
            scratch if runner.is_local else folder.staging.path(),
        )
    problems += [problem for each in inspections for problem in each.problems]
    if not problems:
        problems += _wrong_totals(manifest, sum(each.real_tokens for each in inspections))
        if missing := set(sample).difference(*(each.sampled for each in inspections)):
            problems.append(
                f"{len(missing):,} rows made again from the inputs are in no shard. Run the job "
                "into a new folder."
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


def _wrong_totals(manifest: Manifest, real_tokens: int) -> Iterator[str]:
    totals, of_parts = Counter(manifest.totals), Counter[str]()
    for part in itertools.chain(*manifest.tasks.values()):
        of_parts.update(part.totals)
    actual = {"documents": totals["written"] + totals["empty"] + totals["rejected"]}
    if manifest.kind == "count":
        actual["words"] = real_tokens
    else:
        actual |= {"rows": sum(shard.rows for shard in manifest.shards), "tokens": real_tokens}
    for name, count in (*actual.items(), *of_parts.items()):
        if totals[name] != count:
            yield f"The manifest's total of {name} is {totals[name]:,}, but its parts give {count:,}. Run the job into a new folder."


def _inspect(
    folder: str, vocab_size: int | None, sample: list[int], shard: _Shard, advance: Advance
) -> _Inspection:
    file, found = shard.files[0], Counter[str]()
    faults, sampled = set(), set()
    try:
        for rows in read_shard(folder, shard.files):
            found["rows"] += len(rows)
            if "count" in rows.schema.names and "word" in rows.schema.names:
                found["real"] += int(rows["count"].to_numpy().sum())
                continue
            sampled |= set(np.intersect1d(_row_hashes(rows), sample).tolist())
            if "input_ids" in rows.schema.names:
                columns = {
                    name: Ragged.from_arrow(rows[name])
                    for name in PER_TOKEN
                    if name in rows.schema.names
                }
                ids = columns["input_ids"]
                found.update(
                    tokens=len(ids.values),
                    real=int(np.count_nonzero(columns["attention_mask"].values)),
                )
                faults |= {
                    f"a row of {name} of the wrong length"
                    for name in columns
                    if not np.array_equal(columns[name].offsets, ids.offsets)
                }
                if vocab_size and ids.values.view(np.uint32).max(initial=0) >= vocab_size:
                    faults.add(f"an id outside 0 to {vocab_size - 1}")
    except InputError as error:
        return _Inspection([str(error)])
    except pa.ArrowException as error:
        faults.add(f"content that cannot be read ({error})")
    finally:
        advance(shard.cost)
    if (found["rows"], found["tokens"]) != (file.rows, file.tokens):
        faults.add(f"{found['rows']:,} rows and {found['tokens']:,} tokens, unlike in the manifest")
    problems = [
        f"{storage.join(folder, file.path)} has {fault}. Delete it and run the job again."
        for fault in sorted(faults)
    ]
    return _Inspection(problems, found["real"], sorted(sampled))


def _row_hashes(rows: pa.RecordBatch) -> np.ndarray:
    content = Ragged.from_arrow(rows["input_ids" if "input_ids" in rows.schema.names else "text"])
    return hash_words(
        Ragged(content.values.view(np.uint8), content.offsets * content.values.itemsize)
    )


def _remake_sample(manifest: Manifest, tokenizer: Tokenizer | None) -> Iterator[int]:
    """Hash rows from the first part of a few tasks that are spread over the corpus."""
    config = manifest.settings
    sources = [
        Source(
            each.source,
            each.location,
            each.size,
            "",
            *kind_of(each.location, config.input.format),
            each.input,
        )
        for each in manifest.inputs
    ]
    fasta = any(source.format == "fasta" for source in sources)
    job = Job(
        manifest.kind,
        Staging(""),
        config,
        manifest.kept_types,
        fasta,
        None if tokenizer is None else share(tokenizer),
    )
    by_name = {each.source: each for each in manifest.inputs}

    def at_hand(source: Source) -> Source | None:
        info = storage.store_for(source.path).info(source.path)
        if not info or info.size != source.size:
            return None
        stretches = stretches_of(
            source.path,
            source.size,
            job.reading.part_bytes(source),
            False,
            by_name[source.name].version,
        )
        same = all(
            survey(stretch).digest in (None, digest)
            for stretch, digest in zip(stretches, by_name[source.name].digests, strict=True)
        )
        return msgspec.structs.replace(source, stamp=info.stamp) if same else None

    firsts = list(plan_tasks(sources, job.reading, {}))
    for task in firsts[:: -(-len(firsts) // _SAMPLED_TASKS)]:
        found = tuple(filter(None, map(at_hand, task.sources)))
        if len(found) == len(task.sources):
            hashes = _remake(job, Task(found))
            yield from hashes[:: len(hashes) // _SAMPLED_ROWS + 1]


def _remake(job: Job, task: Task) -> list[int]:
    hashes: list[int] = []

    def keep(_: str, rows: pa.RecordBatch) -> None:
        for finished in finish(rows, job.padding):
            hashes.extend(_row_hashes(finished).tolist())

    maker = RowMaker(job.config, job.encoder, keep)
    # Packed rows depend on their whole part; for others, its first batch is enough.
    for batch in itertools.takewhile(lambda batch: not batch.part, task.batches(job.reading)):
        maker.add(batch.documents)
        if not job.config.output.pack:
            break
    maker.close()
    return hashes
