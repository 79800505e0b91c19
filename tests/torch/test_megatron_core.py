import shutil
import types

import numpy as np
import pytest
from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig
from megatron.core.datasets.indexed_dataset import IndexedDataset
from megatron.core.datasets.utils import Split

from beamtok import merge_shards, pipelines
from tests import training_data as data
from tests.shard_kinds import spread_tokenizer

DOCUMENTS = data.texts(203, 12)


def samples(prefix, tokenizer):
    described = types.SimpleNamespace(
        eod=tokenizer.eos_token_id,
        vocab_size=tokenizer.vocab_size,
        unique_identifiers={"class": "beamtok"},
    )
    config = GPTDatasetConfig(
        random_seed=0,
        sequence_length=32,
        blend=([prefix], None),
        split="1,0,0",
        tokenizer=described,
        reset_position_ids=False,
        reset_attention_mask=False,
        eod_mask_loss=False,
    )
    indexed = GPTDataset.build_low_level_dataset(prefix, config)
    numbers = np.arange(len(indexed), dtype=np.int32)
    return GPTDataset(indexed, prefix, numbers, None, Split.train, config)


@pytest.mark.parametrize("output_format", ["megatron", "parquet"])
@pytest.mark.parametrize("vocab_size", [50_000, 150_000])
def test_gpt_dataset_reads_the_merged_files(tmp_path, output_format, vocab_size):
    tokenizer = spread_tokenizer(vocab_size, tmp_path)
    source = data.write_records(tmp_path / "in.jsonl", DOCUMENTS)
    data.tokenize(source, tmp_path / "out", tokenizer, output_format=output_format, shard_mb=0.003)
    (train,) = merge_shards(tmp_path / "out", tmp_path / "all").splits
    expected = list(data.encoded(DOCUMENTS, tokenizer, [tokenizer.eos_token_id]).values())
    indexed = IndexedDataset(train.prefix)
    assert [indexed[number].tolist() for number in range(len(indexed))] == expected
    assert indexed.document_indices.tolist() == list(range(len(expected) + 1))
    dataset = samples(train.prefix, tokenizer)
    stream = np.concatenate([expected[number] for number in dataset.document_index])
    assert len(dataset) == (len(stream) - 1) // 32
    for number, place in enumerate(dataset.shuffle_index.astype(int) * 32):
        assert dataset[number]["tokens"].tolist() == stream[place : place + 32].tolist()


def test_the_cache_that_megatron_leaves_among_the_shards_is_passed_over(shards, tmp_path):
    out, tokenizer = shutil.copytree(shards("megatron"), tmp_path / "out"), data.tokenizer_with()
    prefix = min(out.glob("data/train/*.bin")).with_suffix("")
    samples(str(prefix), tokenizer)
    assert any(prefix.rglob("*.npy"))
    assert pipelines.verify(str(out)).problems == []
    source = shards("megatron").parent / "in.jsonl"
    assert data.tokenize(source, out, tokenizer, output_format="megatron").published
