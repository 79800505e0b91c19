import itertools
import shutil

import numpy as np
import pytest

from beamtok import InputError, UsageError, open_shards
from tests import training_data as data

DOCUMENTS = data.texts(203)


@pytest.fixture(scope="module", params=["parquet", "megatron"])
def shards(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    source = data.write_records(folder / "in.jsonl", DOCUMENTS)
    settings = {"output_format": request.param, "shard_mb": 0.01, "eos": False}
    data.tokenize(source, folder / "out", data.tokenizer_with(), **settings)
    return folder / "out"


def readers(shards, **options):
    return [
        list(open_shards(shards, rank=rank, world_size=3, worker=worker, num_workers=2, **options))
        for rank, worker in itertools.product(range(3), range(2))
    ]


def test_ranks_and_workers_together_get_every_row_once(shards):
    rows = [
        ids[mask == 1].tolist()
        for batch in itertools.chain(*readers(shards, batch_size=5))
        for ids, mask in zip(batch["input_ids"], batch["attention_mask"], strict=True)
    ]
    assert rows == list(data.encoded(DOCUMENTS, data.tokenizer_with()).values())


def test_with_drop_last_all_get_the_same_number_of_full_batches(shards):
    each = readers(shards, batch_size=5, drop_last=True)
    assert [[len(batch["input_ids"]) for batch in batches] for batches in each] == [[5] * 6] * 6


def test_rows_are_padded_with_the_tokenizers_token_unless_another_is_given(shards):
    for given, used in ((None, data.tokenizer_with().pad_token_id), (0, 0)):
        batch = next(open_shards(shards, pad_id=given))
        assert batch["input_ids"].dtype == np.int64
        assert set(batch["input_ids"][batch["attention_mask"] == 0]) == {used}


def test_a_missing_shard_fails_at_once_and_a_damaged_one_when_it_is_reached(shards, tmp_path):
    copy = shutil.copytree(shards, tmp_path / "copy")
    last = max((copy / "data/train").iterdir())
    last.write_bytes(last.read_bytes()[::-1])
    with pytest.raises(InputError, match="checksum"):
        list(open_shards(copy))
    last.unlink()
    with pytest.raises(InputError, match="is missing"):
        open_shards(copy)


def test_a_wrong_split_or_rank_is_refused(shards):
    with pytest.raises(UsageError, match="Did you mean train"):
        open_shards(shards, "trian")
    with pytest.raises(UsageError, match="world_size"):
        open_shards(shards, rank=1)
