"""Which files of a folder are its corpus."""

import json
import logging

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beamtok.errors import InputError
from beamtok.readers.listing.sources import find_sources
from beamtok.readers.listing.suffixes import is_code
from tests.corpora import read_documents, texts_of, write


def make(folder, listing):
    """Write the files of a listing such as "a.txt big.csv:5000", where a number is a size."""
    for entry in listing.split():
        name, _, size = entry.partition(":")
        write(folder / name, "x" * int(size or 100))


def names(given, given_format=None):
    return {source.name for source in find_sources([str(given)], given_format)}


@pytest.mark.parametrize(
    ("corpus", "others"),
    [
        ("AA/wiki_00 Makefile corpus.en corpus.de README", ""),
        ("a.jsonl stories.txt terms_of_endearment.txt wiki_00", ""),
        ("data/train.jsonl", "README.md LICENSE-MIT SHA256SUMS dataset_info.json load.py:9000"),
        ("a.parquet", "scripts/make.sh card.png config.yaml a.parquet.md5 dummy_data.zip"),
        ("rows.csv", "reviews.py:9000 CITATION.cff"),
        ("genome.fa", "genome.fa.fai md5checksums.txt README.txt"),
        ("train.txt", "README.md prepare.py"),
        ("README.md guide.md dev/testing.md", "logo.png package.json"),
        ("index.js test/a.js README.md LICENSE", "package.json test/big.csv:90000 logo.png"),
        ("a.py test_a.py", "test.csv"),
        ("train.py test.py eval/run.py setup.py", "paper.pdf:90000 tests/train.jsonl"),
        ("main.go dev/x.txt test/x.txt", "api.json"),
        ("Turing_test.txt Night_train.txt Tea.txt", ""),
        ("test/a.jsonl test/b.jsonl", ""),
        ("train-0.jsonl extra.jsonl latest.jsonl", ""),
    ],
)
def test_a_folder_gives_its_corpus_and_names_what_it_skips(corpus, others, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    make(tmp_path / "reviews", f"{corpus} {others}")
    assert names(tmp_path / "reviews") == set(corpus.split())
    assert all(entry.partition(":")[0] in caplog.text for entry in others.split())


@pytest.mark.parametrize(
    ("listing", "cause"),
    [
        ("train.jsonl test.jsonl", "splits of its own"),
        ("all.csv Test.csv", "splits of its own"),
        ("en/train/0.parquet en/dev/0.parquet", "splits of its own"),
        ("data/a-00000-of-00001.parquet data/b-00000-of-00001.parquet", "splits of its own"),
        ("wiki.train.raw wiki.valid.raw vocab", "splits of its own"),
        ("imdb/train/pos/1.txt imdb/test/neg/2.txt", "splits of its own"),
        ("corpus.txt test.txt", "splits of its own"),
        ("train.txt val.txt prepare.py", "splits of its own"),
        ("train/a.py test/b.py", "splits of its own"),
        ("setup.py a.py data/web.jsonl", "both source code.*web.jsonl"),
        ("a.jsonl:90000 method.md", "method.md may be text"),
        ("a.warc.gz fetch.sh", "is a web archive"),
        ("a.txt b.PDF", "is a PDF"),
        ("a.jsonl.lz4", "compressor"),
        ("a.tar.gz", "is an archive"),
        ("a.png", "holds no text"),
    ],
)
def test_a_folder_that_cannot_be_read_without_guessing_is_refused(listing, cause, tmp_path):
    make(tmp_path, listing)
    with pytest.raises(InputError, match=cause):
        names(tmp_path)


def test_naming_splits_asks_for_them_but_naming_their_folder_does_not(tmp_path):
    make(tmp_path, "hub/train.jsonl hub/test.jsonl hub/README.md")
    for pattern in ("hub/*.jsonl", "hub/**"):
        assert names(tmp_path / pattern) == {"train.jsonl", "test.jsonl"}
    assert names(tmp_path / "hub/README.md") == {"README.md"}
    with pytest.raises(InputError, match="hub has splits"):
        names(tmp_path / "h*")


def test_a_given_format_overrules_names_but_lets_no_side_file_in(tmp_path):
    make(tmp_path, "part-0 part-1.wet README.md SHA256SUMS")
    assert names(tmp_path, "jsonl") == {"part-0", "part-1.wet"}
    assert names(tmp_path / "part-1.wet", "text") == {"part-1.wet"}


def test_content_gives_away_checksum_lists_and_binaries(tmp_path):
    make(tmp_path, "data/a.jsonl code/a.c")
    write(tmp_path / "data/files.txt", "0123456789abcdef" * 4 + "  a.jsonl\n")
    write(tmp_path / "code/a.out", b"\x7fELF\0\0")
    assert (names(tmp_path / "data"), names(tmp_path / "code")) == ({"a.jsonl"}, {"a.c"})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("WARC/1.0\r\nWARC-Type: conversion\r\n", "WET"),
        ("@read\nACGT\n+\nIIII\n", "FASTQ"),
        (">chr1\n" + "ACGT" * 9 + "\n", "FASTA"),
        ("version https://git-lfs.github.com/spec/v1\n", "LFS"),
    ],
)
def test_a_format_made_of_text_is_known_without_its_suffix(content, cause, tmp_path):
    path = write(tmp_path / "download", content)
    with pytest.raises(InputError, match=cause):
        read_documents(path)
    assert texts_of(path, format="text") == content.splitlines()


def test_a_language_code_is_not_taken_for_a_programming_language():
    assert all(map(is_code, ["a.pl", "Main.CS", "src/Makefile", "a.tsx.gz", "guide.rst"]))
    assert not any(map(is_code, ["europarl.pl-en.pl", "train.cs", "corpus.en", "wiki_00"]))


def delta_commit(table, version, *actions):
    lines = "\n".join(map(json.dumps, actions))
    write(table / f"_delta_log/{version:020}.json", lines)


def write_rows(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"text": [text]}), path)


def test_a_delta_table_gives_only_its_current_rows(tmp_path):
    for name in ("old", "new one", "uncommitted"):
        write_rows(tmp_path / f"day=1/{name}.parquet", name)
    delta_commit(tmp_path, 0, {"add": {"path": "day=1/old.parquet"}})
    added = {"path": "day=1/new%20one.parquet"}
    delta_commit(tmp_path, 1, {"remove": {"path": "day=1/old.parquet"}}, {"add": added})
    for given in ("", "day=1", "*/*.parquet"):
        assert texts_of(tmp_path / given) == ["new one"]

    (tmp_path / f"_delta_log/{0:020}.json").unlink()
    with pytest.raises(InputError, match="log has gaps"):
        texts_of(tmp_path)
    pq.write_table(pa.table({"add": [added]}), tmp_path / f"_delta_log/{1:020}.checkpoint.parquet")
    assert texts_of(tmp_path) == ["new one"]

    delta_commit(
        tmp_path, 2, {"add": added | {"deletionVector": {"cardinality": 1}}}, {"remove": added}
    )
    with pytest.raises(InputError, match="deletion vectors"):
        texts_of(tmp_path)


def test_iceberg_and_hudi_tables_with_old_rows_are_refused(tmp_path):
    summary = {"total-data-files": "1", "total-delete-files": "0"}
    metadata = {"current-snapshot-id": 7, "snapshots": [{"snapshot-id": 7, "summary": summary}]}
    write(tmp_path / "ice/metadata/00001-x.metadata.json", json.dumps(metadata))
    write_rows(tmp_path / "ice/data/a.parquet", "a")
    assert texts_of(tmp_path / "ice") == ["a"]
    write_rows(tmp_path / "ice/data/b.parquet", "b")
    with pytest.raises(InputError, match="Iceberg"):
        texts_of(tmp_path / "ice/data")
    write(tmp_path / "hudi/.hoodie/hoodie.properties", "")
    write_rows(tmp_path / "hudi/2020/id-0_0-1-2_20200101.parquet", "a")
    with pytest.raises(InputError, match="Hudi"):
        texts_of(tmp_path / "hudi")
