import pytest
import xxhash

from tests import training_data as data

SHARES = {"validation": 0.3, "test": 0.2}


def expected_split(text):
    fraction = xxhash.xxh3_64_intdigest(text.encode()[:65_536]) / 2**64
    return "test" if fraction < 0.2 else "validation" if fraction < 0.5 else "train"


def splits_of(folder):
    """Map each document's id to its split, which must be the same for all its rows."""
    found = {
        (name, split)
        for split in ("train", *SHARES)
        for name in data.pieces_of(data.read_rows(folder, split))
    }
    assert len(dict(found)) == len(found)
    return dict(found)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"sentences": True, "whitespace": "all", "shard_mb": 0.01},
        {"max_length": 32, "pack": "concat", "shuffle": 1},
    ],
)
def test_a_split_follows_from_the_content_alone(tmp_path, settings):
    documents = [f"{text}.  And\nmore. " for text in data.texts(100)] * 2
    source = data.write_records(tmp_path / "in.jsonl", documents)
    data.tokenize(source, tmp_path / "out", data.tokenizer_with(), splits=SHARES, **settings)
    assert splits_of(tmp_path / "out") == {
        str(number): expected_split(text) for number, text in enumerate(documents)
    }


@pytest.mark.parametrize("settings", [{}, {"sentences": True}])
def test_a_file_in_several_shards_stays_in_the_split_of_its_content(
    tmp_path, settings, monkeypatch
):
    monkeypatch.setattr("beamtok.readers.documents.CHUNK_BYTES", 128 << 10)
    files = {f"{seed}.txt": ".\n\n".join(data.texts(80, 900, seed)) for seed in range(5)}
    (tmp_path / "in").mkdir()
    for name, text in files.items():
        (tmp_path / "in" / name).write_text(text, "utf-8")
    settings = settings | {"documents": "file", "shard_mb": 0.01, "splits": SHARES}
    summary = data.tokenize(tmp_path / "in", tmp_path / "out", data.tokenizer_with(), **settings)
    assert summary.shards > len(files)
    assert splits_of(tmp_path / "out") == {
        name: expected_split(text) for name, text in files.items()
    }


def test_copies_of_a_fasta_record_share_a_split_wherever_the_shards_end(tmp_path):
    bases = "ACGTTGCA" * 500 + "\n"
    records = "".join(f">{number}\n{'ACGT'[number % 2]}{bases}" for number in range(12))
    (tmp_path / "a.fasta").write_text(records)
    settings = {"window": 20, "shard_mb": 0.01, "splits": SHARES}
    tokenizer = data.tokenizer_with().with_dna()
    data.tokenize(tmp_path / "a.fasta", tmp_path / "out", tokenizer, **settings)
    splits = splits_of(tmp_path / "out")
    assert splits == {str(number): splits[str(number % 2)] for number in range(12)}


def test_both_texts_of_a_pair_decide_its_split(tmp_path):
    records = [{"text": "same", "other": text} for text in data.texts(30)]
    source = data.write_records(tmp_path / "in.jsonl", records)
    tokenizer = data.tokenizer_with()
    data.tokenize(source, tmp_path / "out", tokenizer, pair_field="other", splits=SHARES)
    assert splits_of(tmp_path / "out") == {
        str(number): expected_split("same" + each["other"]) for number, each in enumerate(records)
    }


def test_datasets_finds_the_splits(tmp_path):
    import datasets

    source = data.write_records(tmp_path / "in.jsonl", data.texts(100))
    settings = {"splits": SHARES, "max_length": 64, "pack": "best-fit"}
    summary = data.tokenize(source, tmp_path / "out", data.tokenizer_with(), **settings)
    loaded = datasets.load_dataset(str(tmp_path / "out"), cache_dir=str(tmp_path / "cache"))
    assert loaded.num_rows == summary.splits
    assert loaded["test"].to_list() == data.read_rows(tmp_path / "out", "test")
