"""Reading a published dataset: its checked shards, and NumPy batches for a training loop."""

import os
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beamtok import storage
from beamtok.dataset.formats.megatron import read_megatron
from beamtok.dataset.manifest import Manifest, StoredFile, read_manifest
from beamtok.dataset.publishing import OutputFolder, checksum
from beamtok.errors import InputError, UsageError, suggestion
from beamtok.layout import DATA, SHARDS, TOKENIZER_COPY
from beamtok.rows.finishing import per_token_columns
from beamtok.tokenizers.post_processor import Padding, with_attention_mask
from beamtok.tokenizers.tokenizer import Tokenizer


def open_dataset(path: str | os.PathLike[str]) -> tuple[OutputFolder, Manifest]:
    """Open a published dataset. The output of `run` stands for its shards."""
    root = storage.absolute(os.fspath(path))
    for candidate in (root, storage.join(root, SHARDS)):
        folder = OutputFolder(candidate)
        if folder.is_half_published:
            raise InputError(
                f"{candidate} is half published. Run the same command again to complete it."
            )
        if manifest := read_manifest(candidate):
            return folder, manifest
    raise InputError(
        f"{root} has no manifest, so it holds no finished dataset. Check the path, or run the job "
        "again."
    )


def read_checked(folder: str, file: StoredFile) -> bytes:
    content = storage.read(storage.join(folder, file.path))
    if content is None or checksum(content) != file.checksum:
        fault = "is missing" if content is None else "does not match its checksum"
        raise InputError(
            f"{storage.join(folder, file.path)} {fault}. Run the job again to remake it."
        )
    return content


def read_shard(folder: str, files: Sequence[StoredFile]) -> Iterator[pa.RecordBatch]:
    """Yield the checked rows of the shard that `files` start with. A `.bin` needs its `.idx` next."""
    shard = files[0]
    content = read_checked(folder, shard)
    if shard.path.endswith(".parquet"):
        file = pq.ParquetFile(pa.BufferReader(content))
        for group in range(file.num_row_groups):
            yield from file.read_row_group(group, use_threads=False).to_batches()
    elif shard.path.endswith(".bin"):
        columns = with_attention_mask(
            {"input_ids": read_megatron(content, read_checked(folder, files[1]))}
        )
        yield pa.record_batch({name: rows.to_lists() for name, rows in columns.items()})
    elif shard.path.endswith(".txt"):
        yield pa.record_batch({"text": content.decode().split("\n")[:-1]})


def open_shards(
    path: str | os.PathLike[str],
    split: str = "train",
    *,
    batch_size: int = 8,
    rank: int = 0,
    world_size: int = 1,
    worker: int = 0,
    num_workers: int = 1,
    pad_id: int | None = None,
    drop_last: bool = False,
) -> Iterator[dict[str, np.ndarray]]:
    """Yield dicts of int64 arrays of shape (rows, tokens): the ids, masks and any `position_ids`.

    Each worker of each rank gets its own run of consecutive rows. Together they get every row once,
    or with `drop_last` the same number of full batches each. Rows are padded to the longest of
    their batch, by default with the tokenizer's padding token, or else its end token, or else 0.
    """
    folder, manifest = open_dataset(path)
    shards = _shards_of(folder, manifest, split)
    if not (0 <= rank < world_size and 0 <= worker < num_workers and batch_size > 0):
        raise UsageError(
            "`rank` and `worker` must be from 0 to below `world_size` and `num_workers`, and "
            "`batch_size` above 0."
        )
    if pad_id is None and manifest.tokenizer:
        roles = Tokenizer.load(storage.join(folder.path, TOKENIZER_COPY)).roles
        pad_id = roles.get("pad", roles.get("eos", 0))
    readers, reader = world_size * num_workers, rank * num_workers + worker
    total = sum(shard.rows for shard in shards)
    if drop_last:
        total -= total % (readers * batch_size)
    start, stop = total * reader // readers, total * (reader + 1) // readers
    batches = _rebatched(_rows_between(folder.path, shards, start, stop), batch_size)
    return (_as_arrays(batch, pad_id or 0) for batch in batches)


def _shards_of(folder: OutputFolder, manifest: Manifest, split: str) -> list[StoredFile]:
    """Return a split's files. Raise now, not hours into training, if one is missing or cut short."""
    if manifest.kind != "tokenize":
        raise InputError(
            f"{folder.path} holds no tokens. It was made by `beamtok {manifest.kind}`."
        )
    if manifest.settings.input.preference:
        raise InputError(f"{folder.path} holds preferences. Read it with `datasets.load_dataset`.")
    shards = [shard for shard in manifest.shards if shard.split == split]
    if not shards:
        known = {shard.split for shard in manifest.shards if shard.split}
        advice = suggestion(split, known)
        raise UsageError(f"{folder.path} has no rows in the split {split}. {advice}")
    sizes = folder.sizes(DATA)
    for shard in shards:
        if sizes.get(shard.path) != shard.size:
            read_checked(folder.path, shard)
    return shards


def _rows_between(
    folder: str, shards: Sequence[StoredFile], start: int, stop: int
) -> Iterator[pa.RecordBatch]:
    position = 0
    for number, shard in enumerate(shards):
        if not (shard.rows and position < stop and start < position + shard.rows):
            position += shard.rows
            continue
        for rows in read_shard(folder, shards[number : number + 2]):
            yield rows[max(0, start - position) : max(0, stop - position)]
            position += len(rows)
            if position >= stop:
                return


def _rebatched(batches: Iterator[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    left = None
    for rows in batches:
        rows = pa.concat_batches([left, rows]) if left else rows
        whole = len(rows) - len(rows) % size
        yield from (rows.slice(first, size) for first in range(0, whole, size))
        left = rows[whole:]
    if left:
        yield left


def _as_arrays(rows: pa.RecordBatch, pad_id: int) -> dict[str, np.ndarray]:
    columns = Padding(pad_id).apply(per_token_columns(rows))
    return {
        name: column.values.astype(np.int64).reshape(len(rows), column.offsets[1])
        for name, column in columns.items()
    }
