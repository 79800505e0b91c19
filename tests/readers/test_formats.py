import base64
import datetime
import gzip
import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beamtok.configs.loading import load_config
from beamtok.errors import InputError
from beamtok.readers import chunks, streams
from beamtok.readers.documents import FileTask, ReadOptions
from beamtok.readers.listing.sources import find_sources
from beamtok.readers.read import read
from tests.corpora import COMPRESS, as_jsonl, read_documents, some_jsonl, texts_of, write

TEXTS = ["One, two.", "Café"]
RECORDS = [{"id": 1, "text": TEXTS[0]}, {"id": 2, "text": TEXTS[1]}]
CSV = 'id,text\n1,"One, two."\n2,Café\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\ufeffOne, two.\r\n\r\n \r\nCafé"),
        ("no-suffix", "One, two.\nCafé\n"),
        (
            "A.JSONL.GZ",
            gzip.compress(as_jsonl(RECORDS[:1]), mtime=0) + gzip.compress(as_jsonl(RECORDS[1:])),
        ),
        ("joined.jsonl", b"".join(b"\xef\xbb\xbf" + as_jsonl([each]) for each in RECORDS)),
        ("lines.json", as_jsonl(RECORDS)),
        ("array.json", "\ufeff" + json.dumps(RECORDS, indent=2).replace("\n", "\r\n")),
        ("indented.json", "\n".join(json.dumps(each, indent=2) for each in RECORDS)),
        ("a.csv", CSV),
        ("excel.csv", "\ufeffsep=;\r\nID;Text;;\r\n1;One, two.;;\r\n\r\n2;Café;;\r\n"),
        ("titled.csv", f"Export,\n\n{CSV}"),
        ("gap.csv", "\n" * 30 + CSV),
        ("typed.csv", 'id, text\n1, "One, two."\n2, "Café"\n'),
        ("mac.csv", CSV.replace("\n", "\r")),
        ("a.tsv", "text\tid\nOne, two.\t1\nCafé\t2"),
    ],
)
def test_ordinary_ways_to_save_a_file_give_the_same_texts(name, content, tmp_path):
    assert texts_of(write(tmp_path / name, content)) == TEXTS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt.gz", "\n".join(TEXTS)),
        ("a.csv", CSV),
        ("a.json", json.dumps(RECORDS, ensure_ascii=False)),
    ],
)
def test_another_encoding_is_read_when_named_and_never_passes_unnamed(
    name, text, encoding, tmp_path
):
    compress = gzip.compress if name.endswith(".gz") else bytes
    path = write(tmp_path / name, compress(text.encode(encoding)))
    assert texts_of(path, encoding=encoding) == TEXTS
    try:
        complaint = read_documents(path)[1][0].reason
    except InputError as error:
        complaint = str(error)
    assert "--encoding" in complaint


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "one\rtwo\rthree\r", "CR alone"),
        ("a.txt", gzip.compress(b"text", mtime=0), "compressed"),
        ("a.txt.gz", "not gzip at all", "not gzip"),
        ("a.jsonl.1", as_jsonl(RECORDS), "--format jsonl"),
        ("a.jsonl", "just\nlines\n", "--format"),
        ("a.jsonl", as_jsonl([{"body": "x", "meta": {"url": "y"}}]), "are: body, meta.url"),
        ("a.jsonl", as_jsonl([{"text": ["x"]}] * 2), 'no strings in "text"'),
        ("a.json", '[\n{"text": "a"},\n{"text": "b"}\n', "line 4: it is truncated"),
        ("a.json", '[\n{"text": "a"},\n{"text": b}]', "line 3"),
        ("a.parquet", "PAR1 and no more", "not Parquet"),
        ("a.csv", "id,body\n1,text\n2,more\n", 'no column "text"'),
        ("a.csv", "text,text\n1,2\n", "two columns"),
        ("a.tsv", 'id\ttext\n1\t"a ""b"""\n2\t"So" he said\n', "line 3.*--no-quoting"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(name, content, cause, tmp_path):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_documents(write(tmp_path / name, content))


@pytest.mark.parametrize("suffix", [".gz", ".zst", ".bz2", ".xz"])
@pytest.mark.parametrize("missing", [1, 500])
def test_a_truncated_archive_is_an_error(suffix, missing, tmp_path):
    content = COMPRESS[suffix](some_jsonl(0, 3000))[:-missing]
    with pytest.raises(InputError, match=rf"a\.jsonl\{suffix} is truncated"):
        read_documents(write(tmp_path / f"a.jsonl{suffix}", content))


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.json", "a.csv"])
def test_an_empty_file_has_no_documents(name, tmp_path):
    assert texts_of(write(tmp_path / name, "")) == []


def test_options_overrule_what_a_file_seems_to_be(tmp_path):
    assert texts_of(write(tmp_path / "a.log", '{"text": "a"}'), format="text") == ['{"text": "a"}']
    table = write(tmp_path / "a.csv", 'id:text\n1:"So" he said\n')
    assert texts_of(table, delimiter=":", quoting=False) == ['"So" he said']


@pytest.mark.parametrize(
    ("name", "lines", "reason"),
    [
        ("a.txt", [b"a", b"caf\xe9", b"b"], "0xE9"),
        ("a.jsonl", [b'{"text": "a"}', b'{"text": "op', b'{"text": "b"}'], "not valid JSON"),
        ("a.jsonl", [b'{"text": "a"}', b'{"text": "\\ud83d"}', b'{"text": "b"}'], "surrogate"),
        ("a.jsonl", [b'{"text": "a"}', b'{"text": 3}', b'{"text": "b"}'], "a number"),
        ("a.jsonl", [b'{"text": "a"}', b"[" * 100_000, b'{"text": "b"}'], "too deeply"),
        ("a.jsonl", [b'{"text": "a"}', b'{"id": 3}', b'{"text": "b"}'], "missing"),
        ("a.csv", [b"id,text\n1,a", b'2,"x",y', b"3,b"], "3 fields"),
    ],
)
def test_a_bad_record_is_set_aside_with_its_bytes_and_its_neighbours_stay(
    name, lines, reason, tmp_path
):
    documents, (reject,) = read_documents(write(tmp_path / name, b"\n".join(lines)))
    assert [document["text"] for document in documents] == ["a", "b"]
    assert (reject.source, reject.position) == (name, 2 + lines[0].count(b"\n"))
    assert reason in reject.reason
    assert base64.b64decode(reject.bytes_base64) == lines[1]


def test_invalid_text_in_parquet_rejects_only_its_row(tmp_path):
    texts = pa.array([b"a", b"\xff", b"b"]).view(pa.string())
    pq.write_table(pa.table({"text": texts}), tmp_path / "a.parquet")
    documents, rejects = read_documents(tmp_path / "a.parquet")
    assert [document["text"] for document in documents] == ["a", "b"]
    assert [reject.position for reject in rejects] == [2]


def test_a_tiny_file_without_the_field_is_a_reject_like_any_other(tmp_path):
    write(tmp_path / "a.json", '{"title": "a"}')
    write(tmp_path / "b.json", '{"text": "b"}')
    documents, rejects = read_documents(tmp_path)
    assert (documents[0]["text"], rejects[0].source) == ("b", "a.json")


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.parquet"])
def test_nested_fields_give_text_id_and_kept_columns(name, tmp_path):
    record = {"page": {"body": "a"}, "meta": {"key": 7, "at": {"year": 1999}}, "tags": ["x"]}
    if name == "a.parquet":
        pq.write_table(pa.Table.from_pylist([record]), tmp_path / name)
    else:
        write(tmp_path / name, json.dumps(record if name == "a.jsonl" else [record]))
    fields = {"text_field": "page.body", "id_field": "meta.key"}
    for kept in ({"meta.at.year": 1999}, {"tags": '["x"]'}):
        (document,), _ = read_documents(tmp_path / name, keep_columns=[*kept], **fields)
        assert document.items() >= {"text": "a", "id": "7", **kept}.items()


def test_a_nested_id_is_found_beside_a_plain_text_however_it_is_spelled(tmp_path):
    for records in ([{"m": {"id": "x"}}], [{"m.id": "x"}], [{"m": {"id": "x"}}, {"m.id": "x"}]):
        path = write(tmp_path / "a.jsonl", as_jsonl({"text": "a", **each} for each in records))
        assert {each["id"] for each in read_documents(path, id_field="m.id")[0]} == {"x"}


def test_a_kept_column_has_one_type_and_never_replaces_one_of_ours(tmp_path):
    records = [
        {"text": "a", "n": 1, "mixed": 1, "source": "web"},
        {"text": "b", "n": 0.5, "mixed": "x"},
    ]
    path = write(tmp_path / "a.jsonl", as_jsonl(records))
    documents, _ = read_documents(path, keep_columns=["n", "mixed", "source"])
    found = [(each["n"], each["mixed"], each["kept_source"], each["source"]) for each in documents]
    assert found == [(1.0, "1", "web", "a.jsonl"), (0.5, "x", None, "a.jsonl")]
    with pytest.raises(InputError, match='no field "nothing"'):
        read_documents(path, keep_columns=["nothing"])


def test_a_later_value_that_does_not_fit_its_kept_column_is_rejected_with_the_remedy(tmp_path):
    path = write(
        tmp_path / "a.jsonl", as_jsonl([{"text": "a", "n": 1}] * 200 + [{"text": "b", "n": "x"}])
    )
    assert "n:string" in read_documents(path, keep_columns=["n"])[1][0].reason
    assert read_documents(path, keep_columns=["n:string"])[0][-1]["n"] == "x"


def test_times_in_parquet_are_kept_as_times(tmp_path):
    day = datetime.date(2020, 2, 29)
    pq.write_table(pa.table({"text": ["a"], "day": [day]}), tmp_path / "a.parquet")
    assert read_documents(tmp_path, keep_columns=["day"])[0][0]["day"] == day


def test_a_very_long_record_becomes_chunks_that_rejoin(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2000)
    texts = ["short", "PK\x03\x04 " + "some words " * 700, "x" * 5000, "end"]
    documents, _ = read_documents(
        write(tmp_path / "a.jsonl", as_jsonl({"text": each} for each in texts))
    )
    assert [document["index"] for document in documents] == [0, 0, 1, 2, 3, 0, 0]
    for position, text in enumerate(texts, 1):
        assert "".join(each["text"] for each in documents if each["_position"] == position) == text


def test_a_record_over_the_limit_is_an_error_that_says_where(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "MAX_RECORD_BYTES", 1 << 20)
    with pytest.raises(InputError, match=r"a\.txt has a record of over 1 MiB at byte"):
        read_documents(write(tmp_path / "a.txt", "x" * (3 << 20)), shard_mb=0.5)


@pytest.mark.parametrize("size", [10, 100_000])
def test_a_file_that_changes_after_it_was_listed_fails_before_a_part_is_complete(size, tmp_path):
    path = write(tmp_path / "a.txt", "a line\n" * 1000)
    (source,) = find_sources([str(path)])
    os.truncate(path, size)
    options, parts = ReadOptions(load_config("bytelevel", documents="line", shard_mb=0.001)), set()
    with pytest.raises(InputError, match="changed while it was being read"):
        parts.update(batch.part for batch in read(FileTask(source), options))
    assert parts == {0}


def test_a_time_that_python_cannot_hold_does_not_stop_a_file_being_read(tmp_path):
    far_off = pa.array([2**40, 0], pa.timestamp("s"))
    pages = pa.StructArray.from_arrays([pa.array(["a", None]), far_off], ["body", "seen"])
    pq.write_table(pa.table({"page": pages, "seen": far_off}), tmp_path / "a.parquet")
    documents, rejects = read_documents(tmp_path, text_field="page.body")
    assert ([each["text"] for each in documents], len(rejects)) == (["a"], 1)


def test_a_comma_and_space_in_a_quoted_name_strips_no_cell(tmp_path):
    assert texts_of(write(tmp_path / "a.csv", '"Price, EUR",text\n1,  indented\n')) == [
        "  indented"
    ]


def test_a_number_does_not_pass_for_true(tmp_path):
    path = write(tmp_path / "a.jsonl", as_jsonl({"text": "a", "ok": each} for each in (True, 5)))
    documents, rejects = read_documents(path, keep_columns=["ok:bool"])
    assert [document["ok"] for document in documents] == [True]
    assert [reject.position for reject in rejects] == [2]


def test_a_file_whose_last_chunk_is_rejected_still_ends(tmp_path, monkeypatch):
    monkeypatch.setattr("beamtok.readers.documents.CHUNK_BYTES", 1000)
    path = write(tmp_path / "a.txt", b"some words\n" * 200 + b"\xff")
    documents, rejects = read_documents(path, documents="file", shard_mb=0.001)
    assert len(rejects) == 1
    assert [document["_continues"] for document in documents][-2:] == [True, False]
