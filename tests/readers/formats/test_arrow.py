import json
import random

import datasets
import polars
import pyarrow as pa
import pyarrow.feather
import pytest

from beamtok.configs.schema import Config
from beamtok.errors import InputError
from beamtok.readers.documents import FileTask, ReadOptions
from beamtok.readers.formats.arrow import _row_sizes
from beamtok.readers.listing.sources import find_sources
from beamtok.readers.read import read
from tests.corpora import as_jsonl, prose, read_documents, texts_of, write

RNG = random.Random(0)
RECORDS = [
    {"id": str(n), "text": prose(RNG, RNG.randrange(1, 60)), "meta": {"year": n}, "tags": ["a"] * n}
    for n in range(120)
]
TABLE = pa.Table.from_pylist(RECORDS)
TEXTS = TABLE["text"].to_pylist()


def as_stream(table, **options):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=50)
    return sink.getvalue().to_pybytes()


WRITERS = {
    "stream.arrows": lambda path: path.write_bytes(as_stream(TABLE, compression="zstd")),
    "lz4.FEATHER": lambda path: pyarrow.feather.write_feather(TABLE, path, chunksize=7),
    "dictionary.arrow": lambda path: path.write_bytes(
        as_stream(TABLE.set_column(1, "text", TABLE["text"].dictionary_encode()))
    ),
    "categories.arrow": lambda path: (
        polars.DataFrame(RECORDS).cast({"text": polars.Categorical}).write_ipc(path)
    ),
    "polars.ipc": lambda path: polars.DataFrame(RECORDS).write_ipc(path),
    "polars.arrow": lambda path: polars.DataFrame(RECORDS).write_ipc_stream(
        path, compression="lz4"
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_rows_are_those_of_json_lines(name, tmp_path):
    def rows(path, **settings):
        documents, rejects = read_documents(path, keep_columns=["meta.year", "tags"], **settings)
        return [{**each, "source": None} for each in documents], rejects

    WRITERS[name](tmp_path / name)
    expected = rows(write(tmp_path / "a.jsonl", as_jsonl(RECORDS)))
    assert rows(tmp_path / name) == expected
    assert rows(tmp_path / name, shard_mb=0.002, workers=3) == expected


def test_sizes_follow_the_bytes_in_each_row_of_a_slice():
    texts = [None, "", "é" * 20, "abc", None, "x" * 300]
    for kind in (pa.string(), pa.large_binary(), pa.string_view()):
        assert _row_sizes(pa.array(texts, kind)[1:]).tolist() == [8, 48, 11, 8, 308]
    assert _row_sizes(pa.array(texts).dictionary_encode()[3:]).tolist() == [19, 8, 316]
    chats = pa.array([[{"a": "x"}], None, [{"a": "xy"}, {"a": None}], []])
    assert _row_sizes(chats[1:]).tolist() == [8, 8 + 18 + 16, 8]


def test_one_huge_record_batch_is_not_held_in_memory(tmp_path):
    table = pa.table({"other": range(4000), "text": ["word " * 2000] * 4000})
    pyarrow.feather.write_feather(table, tmp_path / "a.arrow", "uncompressed")
    (source,), before = find_sources([str(tmp_path / "a.arrow")]), pa.total_allocated_bytes()
    batches = read(FileTask(source), ReadOptions(Config()))
    held = [pa.total_allocated_bytes() - before for _ in batches]
    assert len(held) == 10
    assert max(held) < table.nbytes / 3


def test_a_bad_row_is_rejected_alone(tmp_path):
    texts = pa.array([b"a", None, b"\xff", b"b"]).view(pa.string())
    documents, rejects = read_documents(
        write(tmp_path / "a.arrow", as_stream(pa.table({"text": texts})))
    )
    assert [each["id"] for each in documents] == ["a.arrow:1", "a.arrow:4"]
    assert [each.position for each in rejects] == [2, 3]


def test_a_damaged_file_is_an_error(tmp_path):
    whole, small = as_stream(TABLE), as_stream(pa.table({"text": ["ab", "cd"]}))
    WRITERS["lz4.FEATHER"](tmp_path / "file")
    offsets = b"\0\0\0\0\2\0\0\0\4\0\0\0"
    assert offsets in small
    for content in (
        whole[:-8],
        whole[:900],
        whole + whole,
        (tmp_path / "file").read_bytes()[:-1],
        small.replace(offsets, b"\0\0\0\0\2\0\0\x70\4\0\0\0"),
        b"text\n",
    ):
        with pytest.raises(InputError, match=r"a\.arrow is truncated, damaged or not Arrow"):
            read_documents(write(tmp_path / "a.arrow", content))


def test_a_wrong_field_lists_all_the_columns(tmp_path):
    with pytest.raises(InputError, match="fields are: id, meta, tags, text"):
        read_documents(write(tmp_path / "a.arrow", as_stream(TABLE)), text_field="body")


def test_a_saved_dataset_is_read_without_its_caches(tmp_path):
    datasets.Dataset(TABLE).save_to_disk(tmp_path, num_shards=2)
    datasets.Dataset(TABLE).save_to_disk(tmp_path, num_shards=3)
    datasets.load_from_disk(tmp_path).map(lambda _: {"text": "mapped"})
    assert len(list(tmp_path.glob("*.arrow"))) == 6
    assert texts_of(tmp_path) == texts_of(tmp_path / "*.arrow") == TEXTS
    (
        tmp_path / json.loads((tmp_path / "state.json").read_text())["_data_files"][1]["filename"]
    ).unlink()
    with pytest.raises(InputError, match=r"lacks .*00001-of-00003"):
        texts_of(tmp_path)


@pytest.mark.parametrize("held_out", ["test", "holdout"])
def test_the_splits_of_a_saved_dataset_are_not_mixed(held_out, tmp_path):
    def save(**splits):
        datasets.DatasetDict(
            {name: datasets.Dataset(table) for name, table in splits.items()}
        ).save_to_disk(tmp_path / "saved")

    save(train=TABLE[:100], **{held_out: TABLE[100:]})
    for given in (tmp_path / "saved", tmp_path, tmp_path / "s*"):
        with pytest.raises(InputError, match=f"splits of its own.*{held_out}"):
            texts_of(given)
    assert texts_of(tmp_path / "saved/train") == TEXTS[:100]
    assert sorted(texts_of(tmp_path / "saved/**")) == sorted(TEXTS)
    save(train=TABLE[:5])
    assert texts_of(tmp_path / "saved") == TEXTS[:5]
