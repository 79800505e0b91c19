import numpy as np
import pytest

from beamtok import load_config, pipelines
from beamtok.dataset.manifest import read_manifest
from tests import training_data as data

DOCUMENTS = data.texts(1500)


def shuffled(source, output, seed, shard_mb=0.03, workers=1):
    tokenizer = data.tokenizer_with()
    config = load_config(None, base=tokenizer.preparation, shuffle=seed, shard_mb=shard_mb)
    runner = pipelines.Runner(workers=workers)
    pipelines.tokenize(str(source), str(output), tokenizer, config, runner=runner)
    return data.read_rows(output)


@pytest.fixture
def source(tmp_path):
    return data.write_records(tmp_path / "in.jsonl", DOCUMENTS)


def test_the_order_follows_from_the_seed_and_not_from_the_workers(source, tmp_path):
    rows = shuffled(source, tmp_path / "a", 0)
    assert shuffled(source, tmp_path / "b", 0, workers=3) == rows
    assert shuffled(source, tmp_path / "c", 1) != rows


@pytest.mark.parametrize("shard_mb", [0.03, 0.0015], ids=["one pass", "spilled again"])
def test_rows_mix_across_the_whole_dataset_in_shards_of_the_usual_size(source, tmp_path, shard_mb):
    rows = shuffled(source, tmp_path / "out", 7, shard_mb)
    assert data.joined(data.pieces_of(rows)) == data.encoded(DOCUMENTS, data.tokenizer_with())
    numbers = [int(row["id"]) for row in rows]
    assert abs(np.corrcoef(numbers, range(len(rows)))[0, 1]) < 0.1
    assert abs(np.corrcoef(numbers[1:], numbers[:-1])[0, 1]) < 0.1
    manifest = read_manifest(str(tmp_path / "out"))
    assert 0.8 < len(manifest.shards) / (manifest.totals["bytes"] / (shard_mb * 2**20)) < 1.3
    assert pipelines.verify(str(tmp_path / "out")).problems == []
