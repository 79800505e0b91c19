import msgspec
import pytest

from beamtok import Tokenizer, UsageError, load_config, pipelines
from beamtok.configs.schema import Special
from beamtok.readers import chunks
from tests import training_data as data

DOCUMENTS = data.texts(300)
each_method = pytest.mark.parametrize("method", ["concat", "best-fit"])


@each_method
def test_unpacking_gives_back_every_document_with_its_end_token(tmp_path, method):
    tokenizer = data.tokenizer_with()
    settings = {"max_length": 48, "pack": method, "pad": True, "shard_mb": 0.02}
    rows = data.rows_of(DOCUMENTS, tmp_path, tokenizer, **settings)
    expected = data.encoded(DOCUMENTS, tokenizer, [tokenizer.eos_token_id])
    assert data.joined(data.pieces_of(rows)) == expected
    for row in rows:
        positions = [position for length in row["seq_lengths"] for position in range(length)]
        padding = [0] * (48 - len(positions))
        assert row["position_ids"] == positions + padding
        assert row["attention_mask"] is None
    assert pipelines.verify(str(tmp_path / "out")).problems == []


def test_best_fit_cuts_no_document_that_fits(tmp_path):
    rows = data.rows_of(DOCUMENTS, tmp_path, data.tokenizer_with(), max_length=48, pack="best-fit")
    cut = [pieces for pieces in data.pieces_of(rows).values() if len(pieces) > 1]
    assert cut
    assert {len(piece) for pieces in cut for piece in pieces[:-1]} == {48}


def test_concat_fills_all_rows_but_the_last_across_batches(tmp_path):
    tokenizer, documents = data.tokenizer_with(), data.texts(100, 20_000)
    rows = data.rows_of(documents, tmp_path, tokenizer, max_length=4001, pack="concat", eos=False)
    assert (tmp_path / "in.jsonl").stat().st_size > 4 << 20
    assert {len(row["input_ids"]) for row in rows[:-1]} == {4001}
    assert data.joined(data.pieces_of(rows)) == data.encoded(documents, tokenizer)


@each_method
def test_a_file_packed_into_several_shards_is_framed_once(tmp_path, method, monkeypatch):
    monkeypatch.setattr("beamtok.readers.documents.CHUNK_BYTES", 10_000)
    tokenizer, text = data.tokenizer_with("<s> $A </s>"), " ".join(DOCUMENTS)
    (tmp_path / "a.txt").write_text(text, "utf-8")
    settings = {"documents": "file", "shard_mb": 0.01, "max_length": 100, "pack": method}
    data.tokenize(tmp_path / "a.txt", tmp_path / "out", tokenizer, **settings)
    pieces = data.pieces_of(data.read_rows(tmp_path / "out"))
    assert data.joined(pieces) == {"a.txt": tokenizer.encode(text)}


@each_method
def test_a_record_read_in_chunks_is_packed_as_one_sequence(tmp_path, monkeypatch, method):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 5000)
    documents = ["a", " ".join(DOCUMENTS)]
    (row,) = data.rows_of(documents, tmp_path, data.tokenizer_with(), max_length=10**6, pack=method)
    assert row["id"] == ["0", "1"]


def test_a_document_that_spells_its_own_end_token_gets_no_second(tmp_path):
    tokenizer = data.tokenizer_with()
    settings = {"max_length": 9, "pack": "concat", "allow_special": True}
    (row,) = data.rows_of(["a</s>", "b"], tmp_path, tokenizer, **settings)
    assert tokenizer.decode(row["input_ids"]) == "a</s>b</s>"


@pytest.mark.parametrize(
    "settings", [{"max_length": 8, "pack": "concat"}, {"output_format": "megatron"}]
)
def test_a_tokenizer_without_an_end_token_is_refused_before_the_job(tmp_path, settings):
    config = msgspec.structs.replace(load_config("lossless", vocab_size=256), special=Special())
    source = data.write_records(tmp_path / "in.jsonl", ["a"])
    with pytest.raises(UsageError, match="--no-eos"):
        data.tokenize(source, tmp_path / "out", Tokenizer.untrained(config), **settings)
    assert not (tmp_path / "out").exists()
