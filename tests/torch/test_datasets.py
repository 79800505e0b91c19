import copy
import itertools

import pytest
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

from beamtok import UsageError
from beamtok.torch import Collator, IterableShardDataset, ShardDataset
from tests import training_data as data
from tests.torch.models import recording_trainer, tiny_model

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def ids_of(batches):
    return [batch["input_ids"].tolist() for batch in batches]


@pytest.fixture
def dataset(shards):
    return lambda **options: IterableShardDataset(shards("plain"), **{"batch_size": 5} | options)


def test_rows_by_number_are_the_stored_rows_however_few_fit_in_memory(shards, monkeypatch):
    monkeypatch.setattr("beamtok.torch.datasets._CACHE_BYTES", 1)
    stored, rows = data.read_rows(shards("plain")), ShardDataset(shards("plain"))
    assert [row["input_ids"].tolist() for row in rows] == [row["input_ids"] for row in stored]
    assert len(rows._groups) == 1
    megatron = ShardDataset(shards("megatron"))
    for number in (200, 3, 77):
        assert megatron[number]["input_ids"][:-1].tolist() == stored[number]["input_ids"]


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize(("drop_last", "batches", "rows"), [(True, 40, 200), (False, 41, 203)])
def test_the_length_is_the_number_of_batches(dataset, workers, drop_last, batches, rows):
    loader = DataLoader(dataset(drop_last=drop_last), batch_size=None, num_workers=workers)
    seen = ids_of(loader)
    assert len(loader) == len(seen) == batches
    assert len({tuple(row) for batch in seen for row in batch}) == rows


def test_set_epoch_reaches_persistent_workers(dataset):
    kept, fresh = copy.deepcopy(dataset()), dataset()
    loader = DataLoader(kept, batch_size=None, num_workers=2, persistent_workers=True)
    epochs = []
    for epoch, start in [(0, 0), (1, 0), (1, 7)]:
        kept.set_epoch(epoch, start)
        epochs.append(ids_of(loader))
    fresh.set_epoch(1)
    assert epochs[0] != epochs[1] == ids_of(DataLoader(fresh, batch_size=None, num_workers=2))
    assert epochs[2] == epochs[1][7:]


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (3, False), (3, True)])
@pytest.mark.parametrize("stop", [7, 40, None], ids=["within", "at the last batch", "after it"])
def test_a_stateful_loader_goes_on_where_it_stopped(dataset, workers, persistent, stop):
    def new_loader():
        options = {"num_workers": workers, "persistent_workers": persistent}
        return StatefulDataLoader(dataset(), batch_size=None, **options)

    def read(loader, epoch, most=None):
        loader.dataset.set_epoch(epoch)
        return ids_of(itertools.islice(loader, most))

    unbroken, first, second = new_loader(), new_loader(), new_loader()
    seen = read(first, 1, stop)
    second.load_state_dict(first.state_dict())
    for epoch in (1, 2) if stop else (2,):
        seen += read(second, epoch)
    assert seen == read(unbroken, 1) + read(unbroken, 2)


def test_without_workers_the_datasets_own_state_resumes_it(dataset):
    first, second = dataset(), dataset()
    first.set_epoch(3)
    whole, batches = ids_of(first), iter(first)
    assert ids_of(itertools.islice(batches, 9)) == whole[:9]
    second.load_state_dict(first.state_dict())
    assert ids_of(second) == whole[9:]
    second.load_state_dict(first.state_dict())
    second.set_epoch(0)
    with pytest.raises(UsageError, match="within epoch 3"):
        iter(second)


def test_a_state_that_would_be_wrong_is_refused(dataset):
    first = dataset()
    state = first.state_dict()
    next(iter(DataLoader(first, batch_size=None, num_workers=1)))
    with pytest.raises(UsageError, match="run ahead"):
        first.state_dict()
    for name, other in [("seed", {"seed": 1}), ("world_size", {"rank": 0, "world_size": 2})]:
        with pytest.raises(UsageError, match=f"saved with {name}"):
            dataset(**other).load_state_dict(state)
    first.load_state_dict(state)
    with pytest.raises(UsageError, match="saved with num_workers"):
        next(iter(DataLoader(first, batch_size=None, num_workers=2)))


def test_trainer_is_sent_to_the_other_dataset(dataset, tmp_path):
    with pytest.raises(UsageError, match="give `Trainer` a ShardDataset"):
        recording_trainer(tiny_model(), dataset(), tmp_path, Collator())[0].train()
