import itertools
import random
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beamtok import InputError, UsageError, open_shards
from beamtok.dataset.formats.parquet import ParquetWriter
from beamtok.dataset.manifest import read_manifest
from beamtok.loader import split
from beamtok.loader.order import STREAMS, permutation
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


def rows_in(batches):
    return [
        ids[mask == 1].tolist()
        for batch in batches
        for ids, mask in zip(batch["input_ids"], batch["attention_mask"], strict=True)
    ]


def test_ranks_and_workers_together_get_every_row_once(shards):
    expected = list(data.encoded(DOCUMENTS, data.tokenizer_with()).values())
    assert rows_in(itertools.chain(*readers(shards, batch_size=5))) == expected
    shuffled = rows_in(itertools.chain(*readers(shards, batch_size=5, seed=1)))
    assert shuffled != expected
    assert sorted(shuffled) == sorted(expected)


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


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epoch": 1}, "Without a `seed`"),
        ({"start": 27}, "gives this rank 26 batches"),
        ({"start": -1}, "count from 0"),
        ({"drop_last": True, "world_size": 26}, "leaves no batch"),
    ],
)
def test_a_place_that_does_not_exist_is_refused(shards, options, message):
    with pytest.raises(UsageError, match=message):
        open_shards(shards, **options)


@pytest.fixture(scope="module", params=["parquet", "megatron"])
def many(request, tmp_path_factory):
    """1,500 rows in some 60 shards of several groups each."""
    folder = tmp_path_factory.mktemp("many")
    source = data.write_records(folder / "in.jsonl", data.texts(1500, 8))
    settings = {"output_format": request.param, "shard_mb": 0.0015, "eos": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("beamtok.rows.finishing.GROUP_TOKENS", 60)
        patch.setattr(split, "GROUP_TOKENS", 60)
        data.tokenize(source, folder / "out", data.tokenizer_with(), **settings)
        yield folder / "out"


def numbers(path, **options):
    """Return each batch as the numbers of its documents."""
    decode = data.tokenizer_with().decode
    return [
        [int(decode(row).split()[0][1:]) for row in rows_in([batch])]
        for batch in open_shards(path, pad_id=0, **options)
    ]


def in_turn(path, num_workers, **options):
    each = [numbers(path, worker=n, num_workers=num_workers, **options) for n in range(num_workers)]
    return [batch for turn in itertools.zip_longest(*each) for batch in turn if batch]


def test_each_seed_and_epoch_has_its_own_order_of_all_the_rows(many):
    orders = [
        [*itertools.chain(*numbers(many, batch_size=500, seed=seed, epoch=epoch))]
        for seed, epoch in [(0, 0), (0, 1), (1, 0)]
    ]
    assert all(sorted(order) == list(range(1500)) for order in orders)
    neighbours = [set(itertools.pairwise(order)) for order in orders]
    assert all(len(a & b) < 15 for a, b in itertools.combinations(neighbours, 2))


def test_a_batch_draws_on_the_whole_corpus(many):
    batches = numbers(many, batch_size=STREAMS, seed=0)[:-1]
    tenths = [len({number // 150 for number in batch}) for batch in batches]
    assert np.mean(tenths) > 7.5  # A perfect shuffle gives 8.1, and the stored order 1.1.


def test_the_order_never_changes(many):
    assert permutation(8, 0, 0, "shards") == [5, 0, 3, 4, 1, 2, 7, 6]
    is_parquet = any(many.rglob("*.parquet"))  # The formats have different row groups.
    assert numbers(many, batch_size=4, seed=7, epoch=2, start=300)[0] == (
        [145, 1386, 753, 482] if is_parquet else [145, 1384, 755, 477]
    )


@pytest.mark.parametrize("case", range(8))
def test_resuming_gives_the_batches_that_were_still_to_come(many, case):
    pick = random.Random(case).choice
    world_size = pick([7, 20, 150])
    options = {
        "world_size": world_size,
        "rank": pick(range(world_size)),
        "num_workers": pick([1, 2, 3]),
    }
    options |= {"batch_size": pick([1, 3]), "drop_last": pick([True, False])}
    options |= {"seed": case, "epoch": 1} if case % 4 else {}
    whole = in_turn(many, **options)
    for start in {1, pick(range(len(whole))), len(whole) - 1, len(whole)}:
        assert in_turn(many, start=start, **options) == whole[start:]


@pytest.mark.parametrize("seed", [None, 0])
def test_resuming_opens_only_shards_that_have_rows_to_come(many, seed, tmp_path):
    options = {"batch_size": 10, "seed": seed, "start": 140}
    rest, copy = numbers(many, **options), shutil.copytree(many, tmp_path / "copy")
    wanted, first, spoiled = {*itertools.chain(*rest)}, 0, 0
    for shard in read_manifest(str(copy)).shards:
        if shard.rows and wanted.isdisjoint(range(first, first + shard.rows)):
            (copy / shard.path).write_bytes(bytes(shard.size))
            spoiled += 1
        first += shard.rows
    assert spoiled > 25
    assert numbers(copy, **options) == rest


@pytest.mark.parametrize("pad", [False, True])
def test_packed_rows_get_their_mask_and_positions(tmp_path, pad):
    settings = {"max_length": 48, "pack": "best-fit", "pad": pad}
    rows = data.rows_of(DOCUMENTS, tmp_path, data.tokenizer_with(), **settings)
    (batch,) = open_shards(tmp_path / "out", batch_size=10_000)
    assert list(batch) == ["input_ids", "attention_mask", "position_ids"]
    for row, mask, positions in zip(rows, *list(batch.values())[1:], strict=True):
        used = sum(row["seq_lengths"])
        assert mask.tolist() == [1] * used + [0] * (48 - used)
        assert positions.tolist() == (row["position_ids"] + [0] * 48)[:48]


def test_stored_packed_rows_can_be_written_again(tmp_path):
    settings = {"max_length": 48, "pack": "best-fit", "pad": True}
    rows = data.rows_of(DOCUMENTS, tmp_path, data.tokenizer_with(), **settings)
    (stored,) = pq.read_table(tmp_path / "out/data/train").combine_chunks().to_batches()
    writer = ParquetWriter()
    writer.write(stored)
    assert pq.read_table(pa.BufferReader(writer.close()[0].data)).to_pylist() == rows
