"""NumPy batches for a training loop in any framework."""

import os
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from beamtok.errors import UsageError
from beamtok.loader.order import Epoch, Share, whole_batches
from beamtok.loader.split import Split, open_tokens, tokenizer_of
from beamtok.rows.finishing import completed_columns
from beamtok.tokenizers.post_processor import Padding


def open_shards(
    path: str | os.PathLike[str],
    split: str = "train",
    *,
    batch_size: int = 8,
    seed: int | None = None,
    epoch: int = 0,
    start: int = 0,
    rank: int = 0,
    world_size: int = 1,
    worker: int = 0,
    num_workers: int = 1,
    pad_id: int | None = None,
    drop_last: bool = False,
) -> Iterator[dict[str, np.ndarray]]:
    """Yield dicts of int64 arrays of shape (rows, tokens): the ids, masks and any `position_ids`.

    Together the workers of all ranks get every row once, or with `drop_last` the same number of full
    batches each. With a `seed` each `epoch` has its own order, and without one rows come as stored.
    `start` is how many batches this rank has had already, from its workers in turn. Rows are padded
    to the longest of their batch, by default with the padding token, or else the end token, or else 0.
    """
    folder, manifest = open_tokens(path)
    shards = Split(folder, manifest, split)
    share = Share(batch_size, rank, world_size, worker, num_workers)
    if epoch and seed is None:
        raise UsageError("Without a `seed` every `epoch` has the same order. Give one too.")
    if pad_id is None and (tokenizer := tokenizer_of(folder, manifest)) is not None:
        pad_id = tokenizer.roles.get("pad", tokenizer.roles.get("eos", 0))
    readers = world_size * num_workers
    total = whole_batches(shards, readers, batch_size) if drop_last else shards.rows
    check_place(epoch, start, share.batches_of_rank(total))
    share, taken = share.after(start)
    batches = Epoch(shards, seed, epoch).batches(share.rows(total), batch_size, taken)
    return (_as_arrays(batch, pad_id or 0) for batch in batches)


def check_place(epoch: int, start: int, batches: int) -> None:
    if epoch < 0 or not 0 <= start <= batches:
        raise UsageError(
            f"There is no batch {start:,} of epoch {epoch:,}. Both count from 0, and an epoch gives "
            f"this rank {batches:,} batches."
        )


def _as_arrays(rows: pa.RecordBatch, pad_id: int) -> dict[str, np.ndarray]:
    columns = Padding(pad_id).apply(completed_columns(rows))
    return {
        name: column.values.astype(np.int64).reshape(len(rows), column.offsets[1])
        for name, column in columns.items()
    }
