"""Our pages of tokens, against pyarrow's writer and through other libraries' readers."""

import datasets
import duckdb
import numpy as np
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beamtok.dataset.formats.parquet import ParquetWriter
from beamtok.rows.finishing import finish, for_trainers
from beamtok.tokenizers.post_processor import Padding
from tests.shard_kinds import KINDS, SIZES, make_shards, random_rows, unusual_shard

OLD_ENCODINGS = {"PLAIN", "RLE", "RLE_DICTIONARY"}
READERS = {
    "pyarrow": lambda files, _: pq.read_table(files).to_pylist(),
    "datasets": lambda files, cache: datasets.Dataset.from_parquet(
        files, cache_dir=cache
    ).to_list(),
    "duckdb": lambda files, _: duckdb.read_parquet(files).to_arrow_table().to_pylist(),
    "polars": lambda files, _: polars.read_parquet(files).to_dicts(),
}


@pytest.mark.parametrize("seed", range(60))
def test_a_shard_holds_what_pyarrows_writer_would_have_written(seed):
    rng = np.random.default_rng(seed)
    padding = [None, Padding(7, 400, "right"), Padding(0, 400, "left")][seed % 3]
    batches = [random_rows(rng, rng.choice([1, 2, 9, 200])) for _ in range(rng.integers(1, 4))]
    writer = ParquetWriter(padding)
    for batch in batches:
        writer.write(batch)
    finished = pa.Table.from_batches(
        for_trainers(each) for rows in batches for each in finish(rows, padding)
    )
    pq.write_table(finished, twin := pa.BufferOutputStream())
    ours, theirs = (
        pq.ParquetFile(pa.py_buffer(each)) for each in (writer.close()[0].data, twin.getvalue())
    )
    assert ours.schema.equals(theirs.schema)
    assert ours.read().equals(theirs.read(), check_metadata=True)
    end = len(b"PAR1")
    for group in ours.metadata.to_dict()["row_groups"]:
        for chunk in group["columns"]:
            assert set(chunk["encodings"]) <= OLD_ENCODINGS
            assert (chunk["dictionary_page_offset"] or chunk["data_page_offset"]) == end
            end += chunk["total_compressed_size"]


@pytest.mark.parametrize("reader", READERS)
def test_other_libraries_read_empty_rows_and_indices_of_every_width(reader, tmp_path):
    path, expected = unusual_shard(tmp_path)
    assert READERS[reader]([path], str(tmp_path / "cache")) == expected


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("kind", KINDS)
def test_other_libraries_read_each_kind_of_shard(kind, size, tmp_path, monkeypatch):
    files, expected = make_shards(kind, size, tmp_path, monkeypatch)
    for name, read in READERS.items():
        assert read(files, str(tmp_path / "cache")) == expected, name
