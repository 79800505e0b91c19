"""Folders written in format version 1 must keep opening. Never regenerate them."""

import shutil
from pathlib import Path

import pytest

import beamtok
from beamtok import Tokenizer, pipelines
from tests.corpora import rows_in

STORED = Path(__file__).parents[1] / "fixtures" / "datasets-v1"
TOKENIZER = STORED / "shards" / "_tokenizer"


@pytest.mark.parametrize("name", ["counts", "shards"])
def test_stored_datasets_are_whole(name):
    assert pipelines.verify(STORED / name).problems == []


def test_stored_shards_decode_to_their_text():
    (batch,) = beamtok.open_shards(STORED / "shards", batch_size=100)
    ids = batch["input_ids"][0][batch["attention_mask"][0] == 1]
    assert Tokenizer.load(TOKENIZER).decode(ids.tolist()) == (STORED / "corpus/a.txt").read_text(
        "utf-8"
    )


def test_stored_counts_train_the_stored_tokenizer(tmp_path):
    pipelines.train(str(STORED / "counts"), tmp_path)
    text = (STORED / "corpus/a.txt").read_text("utf-8")
    assert list(Tokenizer.load(tmp_path).encode(text)) == rows_in(STORED / "shards")[0]["input_ids"]


def test_a_stored_dataset_can_be_brought_up_to_date(tmp_path):
    output = shutil.copytree(STORED / "shards", tmp_path / "shards")
    pipelines.tokenize(STORED / "corpus", output, TOKENIZER)
    assert rows_in(output) == rows_in(STORED / "shards")
    assert pipelines.verify(output).reencoded_rows == 3
