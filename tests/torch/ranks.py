"""What each rank does in `test_ranks.py`. It returns what it saw, and the test judges that."""

import itertools
import os

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

from beamtok import UsageError
from beamtok.torch import Collator, IterableShardDataset, ShardDataset


def run(rank, world_size, work, shards, folder):
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    early = IterableShardDataset(shards, batch_size=3)  # Before anything tells it its rank.
    dist.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=world_size)
    torch.save(work(early, shards, folder), folder / f"rank-{rank}")
    dist.barrier()
    dist.destroy_process_group()


def rows_in(batch):
    pairs = zip(batch["input_ids"], batch["attention_mask"], strict=True)
    return [ids[mask == 1].tolist() for ids, mask in pairs]


def until_stopped(dataset, shards, folder):
    def read(loader, epoch, most=None):
        dataset.set_epoch(epoch)
        return list(map(rows_in, itertools.islice(loader, most)))

    options = {"batch_size": None, "num_workers": 2, "multiprocessing_context": "fork"}
    unbroken = DataLoader(dataset, persistent_workers=True, **options)
    seen = {"length": len(unbroken), "unbroken": [read(unbroken, 0), read(unbroken, 1)]}
    stopped = StatefulDataLoader(dataset, **options)
    return seen | {"before": read(stopped, 0, 5), "state": stopped.state_dict()}


def resumed(dataset, shards, folder):
    options = {"batch_size": None, "num_workers": 2, "multiprocessing_context": "fork"}
    stateful, plain = StatefulDataLoader(dataset, **options), DataLoader(dataset, **options)
    stateful.load_state_dict(
        torch.load(folder.parent / "first" / f"rank-{dist.get_rank()}")["state"]
    )
    seen = {"by state": [], "by count": []}
    for epoch in (0, 1):
        dataset.set_epoch(epoch)
        seen["by state"] += map(rows_in, stateful)
        dataset.set_epoch(epoch, start=0 if epoch else 5)
        seen["by count"] += map(rows_in, plain)
    return seen


def in_a_spawned_worker(dataset, shards, folder):
    loader = DataLoader(dataset, batch_size=None, num_workers=1, multiprocessing_context="spawn")
    return list(map(rows_in, loader)), list(map(rows_in, dataset))


def under_trainer(iterable, shards, folder):
    from tests.torch.models import recording_trainer, tiny_model

    place = {"RANK": dist.get_rank(), "LOCAL_RANK": dist.get_rank(), "WORLD_SIZE": 2}
    os.environ |= {name: str(value) for name, value in place.items()}
    os.environ |= {"MASTER_ADDR": "127.0.0.1", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}

    def train(dataset, checkpoint=None):
        options = {"per_device_train_batch_size": 17, "num_train_epochs": 2}
        options |= {"save_strategy": "steps", "save_steps": 8}
        trainer, calls = recording_trainer(tiny_model(), dataset, folder, Collator(), **options)
        trainer.train(checkpoint)
        return list(map(rows_in, calls))

    seen = {"unbroken": train(ShardDataset(shards))}
    dist.barrier()
    seen["resumed"] = train(ShardDataset(shards), str(folder / "checkpoint-8"))
    try:
        train(iterable)
    except UsageError as error:
        seen["refusal"] = str(error)
    return seen
