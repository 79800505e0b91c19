"""A first reading of the corpus, for `--dedup` and `--tokens`: a row for each document, and no text.

Each part's survey is published, so a rerun reads only new parts. One shuffle brings equal digests
together, and a second takes all but the first of each back to the part that they came from.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from beamtok import storage
from beamtok.arrays import Flags, Int32s, Int64s
from beamtok.configs.schema import Config
from beamtok.dataset import spills
from beamtok.dataset.manifest import Part, StoredFile
from beamtok.dataset.publishing import Staging, checksum
from beamtok.dataset.recipe import Recipe
from beamtok.layout import SURVEYS
from beamtok.ragged import Ragged, side_by_side
from beamtok.readers.documents import GROUP, Batch
from beamtok.rows.groups import Groups
from beamtok.rows.preparing import text_columns
from beamtok.rows.selection import Whole, whole_documents
from beamtok.rows.splits import SPLIT, choose_splits

# A pool is the documents that one share of the budget is drawn from. Those of the shares come
# first, by name, and then one for all other groups. A document may instead be:
HELD_OUT, UNWANTED = -1, -2  # Kept whatever the budget; or in a group whose share is 0.

_DIGEST_BYTES = 16
_SEED = 1  # With the seed 0, half of a long text's digest is the hash that chooses its split.
_NAMES_NOTED = 20  # Of each part's groups, for an error to suggest.
_LEAST_TO_COMPARE, _MOST_TO_COMPARE = 4 << 20, 32 << 20  # Bytes in a partition.


class Copies(msgspec.Struct, frozen=True, array_like=True):
    """Where the numbers of one part's duplicates are."""

    part: int
    digest: str
    path: str
    start: int  # In bytes, as is `size`.
    size: int

    def read(self) -> Int32s:
        with storage.store_for(self.path).open(self.path) as file:
            file.seek(self.start)
            return np.frombuffer(file.read(self.size), np.int32)


class Found(NamedTuple):
    """The duplicates in one partition of digests."""

    files: list[StoredFile]
    totals: Counter[str]  # Of their pools, as in a survey.


def part_id(task_key: str, number: int) -> int:
    return xxhash.xxh3_64_intdigest(f"{task_key} {number}".encode()) >> 1


def pool_shares(config: Config) -> list[float]:
    shares = [share for _, share in sorted(config.output.shares.items())]
    return [*shares, max(0, round(1 - sum(shares), 9))]


def survey_part(
    recipe: Recipe, staging: Staging, key: str, name: str, number: int, batches: Iterable[Batch]
) -> Part:
    """`key` is the task's. Documents are numbered as they leave `--where` and the user's functions."""
    config, seen, totals, tables = recipe.config, 0, Counter[str](), []
    names: set[str] = set()
    for whole in whole_documents(recipe.mapped(batches, Counter())):
        documents = whole.joined()
        texts = [Ragged.from_arrow(documents[column]) for column in text_columns(documents)]
        sizes = sum((each.lengths for each in texts[1:]), texts[0].lengths)
        table = pa.record_batch(
            {
                "digest": _digests(texts),
                "part": np.full(whole.size, part_id(key, number)),
                "document": np.arange(seen, seen + whole.size, dtype=np.int32),
            }
        )
        if config.output.tokens and whole.size:
            groups = Groups.of(documents, GROUP)
            names = {*sorted({*names, *groups.names[:_NAMES_NOTED].to_pylist()})[:_NAMES_NOTED]}
            table = table.append_column("pool", pa.array(_pools(whole, groups, config)))
            table = table.append_column("bytes", pa.array(sizes))
        if sizes.any():  # An empty document is counted as empty, not as a copy.
            tables.append(table if sizes.all() else table.filter(sizes > 0))
            totals += _pool_totals(tables[-1])
        seen += whole.size
    totals.update({f"group {name}": 1 for name in names}, documents=seen)
    files = spilled(staging, f"{SURVEYS}/{name}", tables, _digest_keys)
    return Part(number, files, dict(sorted(totals.items())))


def fractions(survey: pa.RecordBatch) -> Any:
    """Return a number from 0 to 1 for each document. Changing this would change users' samples."""
    return (_halves(survey)[:, 1] >> 11) / 2.0**53


def plan_finding(
    staging: Staging, surveys: Sequence[StoredFile]
) -> tuple[spills.Shuffle, list[spills.MapTask]]:
    """`surveys` are in corpus order, and so the copy that comes first in the corpus is kept."""
    return plan_shuffle(staging, surveys, _digest_keys, _find_copies)


def plan_returning(
    staging: Staging, found: Sequence[Found]
) -> tuple[spills.Shuffle, list[spills.MapTask]]:
    files = [file for each in found for file in each.files]
    return plan_shuffle(staging, files, _part_keys, _return_copies)


def plan_shuffle(
    staging: Staging,
    files: Sequence[StoredFile],
    hash_keys: spills.HashKeys,
    reduce: Any,
    crowding: int = 1,
) -> tuple[spills.Shuffle, list[spills.MapTask]]:
    """`crowding` is how many times its even share of the rows a partition may get."""
    sources = [staging.spill_in(file) for file in files]
    size = sum(source.cost for source in sources) // 8
    size = min(max(size, _LEAST_TO_COMPARE), _MOST_TO_COMPARE) // crowding
    shuffle = spills.Shuffle(hash_keys, functools.partial(reduce, staging), staging.path())
    return shuffle, spills.map_tasks("", sources, size) if sources else []


def spilled(
    staging: Staging, stem: str, tables: Sequence[pa.RecordBatch], hash_keys: spills.HashKeys
) -> list[StoredFile]:
    writer = spills.SpillWriter(hash_keys, "lz4")
    for table in tables:
        writer.write(table)
    return staging.put_all(writer, "", stem) if any(map(len, tables)) else []


def _digests(texts: Sequence[Ragged]) -> pa.Array:
    """The digest of a pair is that of its texts' digests, so that it shows where they meet."""

    def of_each(column: Ragged) -> Ragged:
        contents = column.to_binary().to_numpy(zero_copy_only=False)
        joined = b"".join(map(xxhash.xxh3_128_digest, contents, itertools.repeat(_SEED)))
        offsets = np.arange(0, len(joined) + 1, _DIGEST_BYTES, dtype=np.int32)
        return Ragged(np.frombuffer(joined, np.uint8), offsets)

    digests = of_each(texts[0] if len(texts) == 1 else side_by_side(*map(of_each, texts)))
    buffers = [None, pa.py_buffer(digests.values)]
    return pa.Array.from_buffers(pa.binary(_DIGEST_BYTES), len(digests), buffers)


def _pools(whole: Whole, groups: Groups, config: Config) -> Int32s:
    named, shares = (
        {name: at for at, name in enumerate(sorted(config.output.shares))},
        pool_shares(config),
    )
    by_group = [named.get(name, len(named)) for name in groups.names.to_pylist()]
    pools = np.array([pool if shares[pool] else UNWANTED for pool in by_group], np.int32)
    pools = pools[groups.numbers]
    if config.output.splits:
        rows = whole.rows
        splits = rows[SPLIT] if SPLIT in rows.schema.names else choose_splits(rows, config, None)
        is_held_out = np.asarray(splits)[whole.bounds[:-1]] < len(config.output.splits)
        pools[is_held_out & (pools != UNWANTED)] = HELD_OUT
    return pools


def _pool_totals(survey: pa.RecordBatch) -> Counter[str]:
    totals: Counter[str] = Counter()
    if "pool" in survey.schema.names:
        pools, sizes = survey["pool"].to_numpy(), survey["bytes"].to_numpy()
        for figure, weights in (("documents", None), ("bytes", sizes[pools >= 0])):
            sums = np.bincount(pools[pools >= 0], weights)
            totals.update({f"{figure} {pool}": int(sums[pool]) for pool in np.flatnonzero(sums)})
    return totals


def _halves(survey: pa.RecordBatch) -> Any:
    digests = survey["digest"]
    halves = np.frombuffer(digests.buffers()[1], "<u8", 2 * (digests.offset + len(digests)))
    return halves.reshape(-1, 2)[digests.offset :]


def _digest_keys(survey: pa.RecordBatch) -> Int64s:
    keys: Int64s = (_halves(survey)[:, 0] >> (64 - spills.KEY_BITS)).astype(np.int64)
    return keys


def _part_keys(copies: pa.RecordBatch) -> Int64s:
    keys: Int64s = copies["part"].to_numpy() >> (63 - spills.KEY_BITS)
    return keys


def _find_copies(
    staging: Staging, partition: spills.Partition, tables: Iterable[pa.RecordBatch]
) -> Found:
    survey = spills.concatenated(list(tables))
    if "pool" in survey.schema.names:  # A copy that is not wanted must not displace one that is.
        survey = survey.filter(survey["pool"].to_numpy() != UNWANTED)
    copies = survey.filter(_are_repeats(survey["digest"]))
    places = [copies.select(["part", "document"])]
    return Found(
        spilled(staging, f"copies-{partition.number}", places, _part_keys), _pool_totals(copies)
    )


def _are_repeats(values: pa.Array) -> Flags:
    numbers = values.dictionary_encode().indices.to_numpy()  # In the order of first appearance.
    repeats: Flags = np.diff(np.maximum.accumulate(numbers), prepend=-1) == 0
    return repeats


def _return_copies(
    staging: Staging, partition: spills.Partition, tables: Iterable[pa.RecordBatch]
) -> list[Copies]:
    copies = spills.concatenated(list(tables))
    parts = copies["part"].dictionary_encode()
    places = np.sort(
        parts.indices.to_numpy().astype(np.int64) << 32 | copies["document"].to_numpy()
    )
    content = places.astype(np.int32).tobytes()
    path = staging.path_of(staging.put(f"copies-by-part-{partition.number}", content))
    ends = (4 * np.cumsum(np.bincount(places >> 32))).tolist()
    return [
        Copies(part, checksum(content[start:end]), path, start, end - start)
        for part, start, end in zip(parts.dictionary.to_pylist(), [0, *ends], ends, strict=False)
    ]
