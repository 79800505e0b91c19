"""A split as a PyTorch dataset: one whose rows a sampler picks, and one that shares itself out."""

import bisect
import dataclasses
import itertools
import os
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch.utils.data import Dataset, IterableDataset, get_worker_info

from beamtok.errors import UsageError
from beamtok.loader.batches import check_place
from beamtok.loader.order import Epoch, Share, whole_batches
from beamtok.loader.split import Split, open_tokens
from beamtok.rows.finishing import completed_columns, labels_of
from beamtok.torch.collator import Collator

Row = dict[str, torch.Tensor | None]

_CACHE_BYTES = 256 << 20


def _as_rows(rows: pa.RecordBatch) -> list[Row]:
    """Give each row `labels`. A packed row has no mask, for the reasons in `for_trainers`."""
    columns = completed_columns(rows)
    arrays = {name: column.values for name, column in columns.items()}
    arrays["labels"] = labels_of(arrays)
    arrays.pop("loss_mask", None)
    lengths = columns["input_ids"].lengths.tolist()
    pieces: dict[str, Any] = {
        name: torch.from_numpy(array.astype(np.int64)).split(lengths)
        for name, array in arrays.items()
    }
    if "seq_lengths" in rows.schema.names:
        pieces["attention_mask"] = [None] * len(rows)
    return [dict(zip(pieces, row, strict=True)) for row in zip(*pieces.values(), strict=True)]


class ShardDataset(Dataset):  # type: ignore[misc]
    """Rows by their number, for `Trainer`, Accelerate and whatever else shuffles and shares them out."""

    def __init__(self, path: str | os.PathLike[str], split: str = "train") -> None:
        self._split = Split(*open_tokens(path), split)
        self._starts = [0, *itertools.accumulate(file.rows for file, _ in self._split.shards)]
        self._groups = OrderedDict[tuple[int, int], pa.RecordBatch]()  # The latest used is last.
        self._held_bytes = 0

    def __len__(self) -> int:
        return self._split.rows

    def __getitem__(self, index: int) -> Row:
        row = range(len(self))[index]
        shard = bisect.bisect(self._starts, row) - 1
        row, bounds = row - self._starts[shard], self._split.group_bounds(shard)
        group = bisect.bisect(bounds, row) - 1
        return _as_rows(self._group(shard, group).slice(row - bounds[group], 1))[0]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_groups": OrderedDict(), "_held_bytes": 0}

    def _group(self, shard: int, group: int) -> pa.RecordBatch:
        if (shard, group) not in self._groups:
            while self._held_bytes > _CACHE_BYTES:
                self._held_bytes -= self._groups.popitem(last=False)[1].nbytes
            self._groups[shard, group] = self._split.read_group(shard, group)
            self._held_bytes += self._groups[shard, group].nbytes
        self._groups.move_to_end((shard, group))
        return self._groups[shard, group]


class IterableShardDataset(IterableDataset):  # type: ignore[misc]
    """This rank's batches of an epoch, for `DataLoader(dataset, batch_size=None)`.

    Its length is the number of those batches, whatever the number of workers. With `drop_last`, all
    ranks have the same number. `collate` makes a batch of a list of rows.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        split: str = "train",
        *,
        batch_size: int = 8,
        seed: int | None = 0,
        drop_last: bool = True,
        collate: Callable[[list[Row]], Any] = Collator(),  # noqa: B008
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        if (rank is None) != (world_size is None):
            raise UsageError("Give both `rank` and `world_size`, or neither.")
        self._split, self._seed = Split(*open_tokens(path), split), seed
        self._batch_size, self._drop_last, self._collate = batch_size, drop_last, collate
        self._given = None if rank is None or world_size is None else (rank, world_size)
        self._found = (0, 1, False)
        # Persistent workers keep their copy of this object, so these are in shared memory.
        self._place = torch.tensor([-1, 0]).share_memory_()  # The epoch, if it is set, and `start`.
        self._read_by_workers = torch.tensor(False).share_memory_()
        self._loaded: Mapping[str, Any] | None = None
        self._state: dict[str, Any] | None = None
        len(self)  # Refuses wrong arguments.

    def __len__(self) -> int:
        share = self._share()
        return share.batches_of_rank(self._total(share))

    def set_epoch(self, epoch: int, start: int = 0) -> None:
        """Choose the epoch to read next, and how many of its batches this rank has had already."""
        check_place(epoch, start, len(self))
        self._place.copy_(torch.tensor([epoch, start]))
        self._state = None

    def state_dict(self) -> dict[str, Any]:
        """Return the place of this copy of the dataset. `StatefulDataLoader` asks each worker's."""
        if self._read_by_workers and not get_worker_info():
            raise UsageError(
                "Workers read this dataset, and they run ahead of the training loop. Save the state "
                "of torchdata's StatefulDataLoader, or count batches and call set_epoch(epoch, start)."
            )
        return dict(self._loaded or self._state or self._new_state())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from a saved place."""
        self._check(state)
        self._loaded = state

    def __iter__(self) -> Iterator[Any]:
        self._read_by_workers.fill_(get_worker_info() is not None)
        state, loaded, self._loaded = self._new_state(), self._loaded, None
        if loaded and self._resumes(loaded):
            state = dict(loaded)
        self._state = state
        return self._batches(state)

    def __getstate__(self) -> dict[str, Any]:
        self._share()  # A spawned worker is in no process group, so it must be told its rank.
        return dict(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._place.share_memory_()  # A plain copy of a tensor is not shared.
        self._read_by_workers.share_memory_()

    def _check(self, state: Mapping[str, Any]) -> None:
        for name, value in self._settings(self._share()).items():
            if state.get(name) != value:
                raise UsageError(
                    f"This state was saved with {name} = {state.get(name)}, and now that is {value}, "
                    "which gives another order. Undo the change, or start a new epoch."
                )

    def _resumes(self, state: Mapping[str, Any]) -> bool:
        """A state from the end of an epoch gives way to `set_epoch`. Any other must agree with it."""
        self._check(state)  # It may have been loaded before the workers began.
        epoch = int(self._place[0])
        if epoch in (-1, state["epoch"]):
            return True
        if epoch > state["epoch"] and state["taken"] * self._batch_size >= len(self._rows(state)):
            return False
        raise UsageError(
            f"The loaded state is within epoch {state['epoch']}, but set_epoch chose {epoch}. Save "
            "the epoch with the state, and go on from it."
        )

    def _batches(self, state: dict[str, Any]) -> Iterator[Any]:
        epoch = Epoch(self._split, self._seed, state["epoch"])
        for rows in epoch.batches(self._rows(state), self._batch_size, state["taken"]):
            state["taken"] += 1
            yield self._collate(_as_rows(rows))

    def _new_state(self) -> dict[str, Any]:
        epoch, start = self._place.tolist()
        share, taken = self._share().after(start)
        place = {"epoch": max(epoch, 0), "worker": share.worker, "taken": taken}
        return self._settings(share) | place

    def _settings(self, share: Share) -> dict[str, Any]:
        """Return all that decides the order. Ranks move in step, so one's state serves them all."""
        return {
            "shards": self._split.fingerprint,
            "seed": self._seed,
            "batch_size": self._batch_size,
            "drop_last": self._drop_last,
            "world_size": share.world_size,
            "num_workers": share.num_workers,
        }

    def _rows(self, state: Mapping[str, Any]) -> range:
        share = dataclasses.replace(self._share(), worker=state["worker"])
        return share.rows(self._total(share))

    def _total(self, share: Share) -> int:
        if not self._drop_last:
            return self._split.rows
        return whole_batches(self._split, share.world_size, self._batch_size)

    def _share(self) -> Share:
        """Look the rank up late, since the process group may be made after the dataset."""
        worker = get_worker_info()
        if not worker or torch.distributed.is_initialized():
            self._found = _find_rank()
        rank, world_size, under_accelerate = self._found
        if under_accelerate and world_size > 1 and not self._given:
            raise UsageError(
                "Accelerate and `Trainer` would share out this rank's batches again, and most rows "
                "would be lost. Give them a ShardDataset. To read this one without "
                "`accelerator.prepare`, give `rank` and `world_size`."
            )
        place = (worker.id, worker.num_workers) if worker else (0, 1)
        return Share(self._batch_size, *self._given or (rank, world_size), *place)


def _find_rank() -> tuple[int, int, bool]:
    """Return the rank, the number of ranks, and whether an `Accelerator` has been made."""
    accelerate = sys.modules.get("accelerate.state")
    under_accelerate = bool(accelerate and accelerate.is_initialized())
    if torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size(), under_accelerate
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)), under_accelerate
