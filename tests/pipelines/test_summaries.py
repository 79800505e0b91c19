import pytest

import beamtok
from beamtok import pipelines


@pytest.fixture(scope="module")
def lossless():
    return beamtok.Tokenizer.train(["one line\nand another"], "lossless", vocab_size=270)


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "a.txt").write_text("one line.\n\n    And another.\n")
    return tmp_path / "a.txt"


def test_a_single_setting_keeps_the_tokenizers_own_preparation(lossless, corpus, tmp_path):
    pipelines.tokenize(corpus, tmp_path / "out", lossless, max_length=64)
    (batch,) = beamtok.open_shards(tmp_path / "out")
    assert lossless.decode_batch(batch["input_ids"]) == [corpus.read_text()]


def test_truncation_does_not_change_bytes_per_token(lossless, corpus, tmp_path):
    whole = pipelines.tokenize(corpus, tmp_path / "whole", lossless)
    cut = pipelines.tokenize(corpus, tmp_path / "cut", lossless, max_length=4, overflow="truncate")
    assert cut.bytes_per_token == whole.bytes_per_token


def test_a_split_that_gets_no_row_is_shown(lossless, corpus, tmp_path):
    summary = pipelines.tokenize(corpus, tmp_path / "out", lossless, splits={"test": 1e-9})
    assert summary.splits == {"train": 1, "test": 0}


def test_rows_of_a_chat_with_nothing_to_learn_from_are_counted(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"prompt": "a b c d e f g h", "completion": "i"}')
    cased = beamtok.Tokenizer.train(["a b c"], "cased", vocab_size=300)
    settings = {"chat": True, "max_length": 4, "overflow": "truncate"}
    summary = pipelines.tokenize(tmp_path / "a.jsonl", tmp_path / "out", cased, **settings)
    assert summary.losses["rows_without_loss"] == 1
