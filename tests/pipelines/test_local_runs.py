"""What a job on this machine promises: the same bytes however it is run, real threads, no network."""

import socket
import subprocess

import datasets
import duckdb
import grpc
import polars
import pyarrow.parquet as pq
import pytest

from beamtok import pipelines
from beamtok.configs.loading import load_config
from beamtok.errors import InputError
from beamtok.rows import finishing
from tests.corpora import files_in, rows_in, write
from tests.nightly import Nightly, small_tokenizer


@pytest.mark.parametrize("preset", ["bytelevel", "lossless"])
def test_workers_retries_and_the_order_of_arguments_change_no_byte(preset, tmp_path):
    inputs = sorted(Nightly.under(tmp_path).corpus.iterdir())
    config = load_config(preset, vocab_size=330, shard_mb=0.01)
    runs = {
        "one": (inputs, pipelines.Runner(workers=1)),
        "two": (inputs[::-1], pipelines.Runner(workers=2)),
        "twice": (inputs, pipelines.Runner(["--direct_runner_bundle_repeat=1"], workers=3)),
    }
    for name, (given, runner) in runs.items():
        pipelines.run(given, tmp_path / name, config, runner=runner)
    for folder in ("counts", "tokenizer", "shards"):
        one, two, twice = (files_in(tmp_path / name / folder) for name in runs)
        assert one == two == twice


def test_four_libraries_read_every_row_once_despite_rejects_and_unfinished_work(tmp_path):
    nightly = Nightly.under(tmp_path)
    write(nightly.corpus / "test_tides.txt", "A file's name is no split.")
    rows = nightly.tokenize().rows
    write(nightly.corpus / "bad.jsonl", '{"text": "staged"}\n{"text": 1}')
    with pytest.raises(InputError):
        nightly.tokenize()
    train = nightly.output / "data/train"
    loaded = datasets.load_dataset(str(nightly.output), cache_dir=str(tmp_path / "cache"))
    assert loaded.num_rows == {"train": rows}
    assert loaded["train"].to_list() == rows_in(nightly.output)
    assert len(pq.read_table(train)) == len(polars.read_parquet(train)) == rows
    assert len(duckdb.read_parquet(f"{nightly.output}/**/*.parquet")) == rows
    assert len({pq.read_schema(shard).to_string() for shard in nightly.shards()}) == 1


def test_a_document_longer_than_a_chunk_becomes_rows_that_rejoin_to_its_ids(tmp_path, monkeypatch):
    monkeypatch.setattr("beamtok.readers.documents.CHUNK_BYTES", 2000)
    nightly = Nightly.under(tmp_path)
    nightly.corpus /= "book.txt"
    summary = nightly.tokenize(shard_mb=0.002)
    rows = rows_in(nightly.output)
    assert (summary.documents, [row["index"] for row in rows]) == (1, list(range(summary.shards)))
    assert summary.shards > 5
    whole = small_tokenizer().encode(nightly.corpus.read_bytes().decode())
    assert [each for row in rows for each in row["input_ids"]] == list(whole)


def test_row_groups_are_bounded_in_tokens(tmp_path, monkeypatch):
    monkeypatch.setattr(finishing, "GROUP_TOKENS", 2000)
    nightly = Nightly.under(tmp_path)
    tokens = nightly.tokenize(shard_mb=32, documents="line").tokens
    shard = pq.ParquetFile(*nightly.shards())
    groups = map(shard.read_row_group, range(shard.num_row_groups))
    sizes = [len(group["input_ids"].combine_chunks().flatten()) for group in groups]
    assert max(sizes) < 4000 < sum(sizes) == tokens


def test_a_job_reads_a_file_whose_name_is_not_unicode(tmp_path):
    nightly = Nightly(tmp_path / "caf\udce9", tmp_path / "out")
    write(nightly.corpus / "th\udce9.txt", "Tea.")
    assert nightly.tokenize().changes[0].detail == "th\\xe9.txt"
    assert pipelines.verify(nightly.output).reencoded_rows == 1


@pytest.mark.parametrize("flags", [[], ["--runner", "DirectRunner"]])
def test_a_local_run_opens_no_socket_and_starts_no_program(flags, sample, tmp_path, monkeypatch):
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError("refused by the test")

    monkeypatch.setattr(socket.socket, "__init__", refuse)
    monkeypatch.setattr(subprocess.Popen, "_execute_child", refuse)
    for owner, name in ((socket, "getaddrinfo"), (grpc, "server"), (grpc, "insecure_channel")):
        monkeypatch.setattr(owner, name, refuse)
    runner = pipelines.Runner(flags, workers=2)
    summary = pipelines.run(
        sample, tmp_path, load_config("bytelevel", vocab_size=300), runner=runner
    )
    assert summary.tokenize.rows
    assert attempts == []
