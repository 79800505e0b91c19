"""CSV cells, very long records, well-compressed Parquet and kept times."""

import csv
import io
import json
import random
import subprocess
import sys
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beamtok import load_config, pipelines
from beamtok.errors import InputError
from beamtok.readers import streams
from beamtok.readers.documents import ReadOptions
from beamtok.readers.formats import fasta, parquet
from beamtok.readers.listing.sources import find_sources
from beamtok.readers.plan import Task
from tests.corpora import read_documents, rows_in, texts_of, write


def test_a_space_in_the_header_strips_no_text(tmp_path):
    path = write(tmp_path / "a.csv", 'n, id, text\n"1""", a,     return x\n2, b, " one, two"\n')
    found = [(each["id"], each["text"]) for each in read_documents(path)[0]]
    assert found == [("a", "     return x"), ("b", " one, two")]
    assert texts_of(write(tmp_path / "b.csv", 'id, text\n1,  "a"'), quoting=False) == ['  "a"']


def test_repeated_headers_and_empty_rows_are_counted_as_empty(tmp_path):
    path = write(tmp_path / "a.csv", "id,text\n1,a\n,\n\n\ufeffid,text\r\n2,b\n")
    summary = pipelines.prepare(str(path), str(tmp_path / "out"))
    assert (summary.documents, summary.written, summary.empty, summary.rejected) == (4, 2, 2, 0)
    assert [row["text"] for row in rows_in(tmp_path / "out")] == ["a", "b"]


@pytest.mark.parametrize("piece", [1, 2, 3, 7, 40])
def test_records_do_not_depend_on_where_a_read_ends(piece, tmp_path, monkeypatch):
    rng = random.Random(piece)
    texts = ["a" + "".join(rng.choices('"\\\r\n,é[}', k=rng.randrange(30))) for _ in range(300)]
    csv.writer(table := io.StringIO()).writerows([["text", "id"], *zip(texts, texts, strict=True)])
    array = json.dumps([{"n": [-1.5e-7, None], "text": text} for text in texts], indent=1)
    monkeypatch.setattr(streams, "AHEAD", piece)
    monkeypatch.setattr(streams, "BEHIND", piece + 2)
    monkeypatch.setattr(ReadOptions, "step", lambda *_: piece)
    documents, _ = read_documents(write(tmp_path / "a.csv", table.getvalue()))
    assert [document["text"] for document in documents] == texts
    last_line = len(table.getvalue().splitlines()) - 2 * (len(f"{texts[-1]}.".splitlines()) - 1)
    assert documents[-1]["_position"] == last_line
    assert texts_of(write(tmp_path / "a.json", array)) == texts


@pytest.mark.parametrize(
    ("name", "start", "filling"),
    [
        ("a.csv", "id,text\n1,", "words "),
        ("a.csv", 'id,text\n1,"', 'a ""line""\n'),
        ("a.csv", "", "words "),
        ("a.json", '[{"text": "', 'a \\"} '),
        ("a.json", '{\n"data": [', '{"text": "a"},'),
        ("a.fa", ">", "name "),
    ],
)
def test_a_record_over_the_limit_is_refused_in_about_that_much_memory(
    name, start, filling, tmp_path, monkeypatch
):
    limit = 40 << 20  # Smaller buffers are Arrow's, which tracemalloc does not see.
    for module in (fasta, streams):
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", limit)
    (source,) = find_sources([str(write(tmp_path / name, start + filling * (limit // 4)))])
    options = ReadOptions(load_config("dna", shard_mb=0.25))
    tracemalloc.start()
    with pytest.raises(InputError, match=r"over 40 MiB|never ends"):
        list(Task((source,)).batches(options))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * limit


@pytest.mark.parametrize("rows", [1, 100])
def test_a_parquet_record_over_the_limit_is_refused(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "MAX_RECORD_BYTES", 10_000)
    pq.write_table(pa.table({"text": ["x" * 20_000] + ["a"] * (rows - 1)}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match=r"row (group )?1: a record is over"):
        read_documents(tmp_path)


REPEATS = [f"{number % 5} " + "word " * 200 for number in range(3000)]
UNIQUE = [f"{number} " + "word " * 200 for number in range(3000)]


@pytest.mark.parametrize(
    ("column", "options"),
    [
        (REPEATS, {}),
        (REPEATS, {"row_group_size": 700, "write_page_checksum": True}),
        (pa.array(REPEATS).dictionary_encode(), {}),
        ([{"body": text} for text in REPEATS], {}),
        (["short"] * 5000 + REPEATS, {}),
        (REPEATS + UNIQUE, {"dictionary_pagesize_limit": 20_000}),
        (UNIQUE, {}),
        (sorted(REPEATS), {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
    ],
)
def test_a_part_of_parquet_is_sized_by_its_decoded_text(column, options, tmp_path):
    pq.write_table(pa.table({"text": column}), tmp_path / "a.parquet", **options)
    field = "text.body" if isinstance(column[0], dict) else "text"
    sources = tuple(find_sources([str(tmp_path)]))
    options = ReadOptions(load_config("lossless", shard_mb=0.25, text_field=field))
    sizes, positions = {}, []
    for worker_index in range(3):
        for batch in Task(sources, worker_index=worker_index, worker_count=3).batches(options):
            sizes[batch.part] = sizes.get(batch.part, 0) + batch.documents["text"].nbytes
            positions += batch.documents["_position"].to_pylist()
    assert sorted(positions) == list(range(1, len(column) + 1))
    assert max(sizes.values()) < 3 * 2**18
    assert len(sizes) < 2 * sum(sizes.values()) / 2**18


def test_kept_times_are_the_same_with_and_without_pandas(tmp_path):
    pytest.importorskip("pandas")
    zoned = pa.array([1_500_000_001, 10**9], pa.timestamp("ns", "Europe/Berlin"))
    spans = pa.array([-1, 5], pa.duration("ns"))
    kept = {
        "zoned": zoned,
        "plain": zoned.cast(pa.timestamp("ns")),
        "span": spans,
        "clock": pa.array([1, 2], pa.time64("ns")),
        "nested": pa.StructArray.from_arrays([pa.ListArray.from_arrays([0, 2, 2], spans)], ["all"]),
        "map": pa.MapArray.from_arrays([0, 1, 2], ["a", "b"], zoned),
    }
    pq.write_table(pa.table({"text": ["a", "b"], **kept}), source := tmp_path / "a.parquet")
    pipelines.prepare(str(source), str(tmp_path / "api"), load_config(None, keep_columns=[*kept]))
    command = ["prepare", source, "-o", tmp_path / "command", "--keep-columns", ",".join(kept)]
    subprocess.run([sys.executable, "-m", "beamtok", *command], check=True, capture_output=True)
    api, command = (pq.read_table(tmp_path / name / "data/train") for name in ("api", "command"))
    assert api.equals(command)
    assert all(api[name].chunk(0).equals(kept[name]) for name in ("plain", "span", "clock"))
    assert api["zoned"].to_pylist() == [
        "1970-01-01 01:00:01.500000001+01:00",
        "1970-01-01 01:00:01+01:00",
    ]
    assert json.loads(api["nested"][0].as_py())["all"] == [
        "-1 day, 23:59:59.999999999",
        "0:00:00.000000005",
    ]
    assert api["map"][1].as_py() == '[["b", "1970-01-01 01:00:01+01:00"]]'


def test_whole_numbers_may_be_written_as_pandas_writes_them(tmp_path):
    path = write(tmp_path / "a.csv", "text,n\na,3.0\nb,\nc,3.5\n")
    documents, rejects = read_documents(path, keep_columns=["n:int"])
    assert ([each["n"] for each in documents], len(rejects)) == ([3, None], 1)
