"""`--where` keeps the documents that meet its conditions, in any format and any job."""

import csv
import re
from collections import Counter
from datetime import datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beamtok import InputError, UsageError, load_config, pipelines
from beamtok.dataset.shards import PrepareRecipe
from beamtok.readers import chunks, documents
from beamtok.readers.listing.sources import find_sources
from beamtok.readers.plan import Task
from tests.corpora import as_jsonl, files_in, rows_in, write

RECORDS = [
    {"id": "a", "text": "one", "score": 0.7, "n": 1, "lang": "en", "ok": True, "day": "2020-05-01"},
    {
        "id": "b",
        "text": "नदी तट",
        "score": 3,
        "n": 10,
        "lang": "hi",
        "ok": False,
        "day": "2024-01-02",
    },
    {"id": "c", "text": "a longer text", "score": 4.5, "n": 2, "lang": "en gb", "ok": True},
    {"id": "d", "text": "no fields"},
]
CASES = {
    "score >= 3": "bc",
    "score>=0.7": "abc",
    "score > 0.7": "bc",
    "score >= 3 or missing": "bcd",
    "n < 3": "ac",
    "n in 1, 10": "ab",
    "n != 2": "abd",
    "lang = en": "a",
    "lang == 'en gb'": "c",
    'lang NOT IN ["en", hi]': "cd",
    "lang matches '^e.$'": "a",
    "ok == True": "ac",
    "day >= 2021-01-01": "b",
    "len(text) <= 6": "ab",
    "len(lang) > 0": "abc",
    "text not contains 'r t'": "abd",
    "id in a,d": "ad",
}


def save(records, path):
    names = list(RECORDS[0])
    if path.suffix == ".parquet":
        table = pa.Table.from_pylist(records)
        pq.write_table(table.set_column(2, "score", table["score"].cast(pa.float32())), path)
    elif path.suffix == ".csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, names)
            writer.writeheader()
            writer.writerows(records)
    else:
        write(path, as_jsonl(records))
    return path


def prepare(source, output, max_rejects=0, **settings):
    config = load_config("lossless", **settings)
    return pipelines.prepare(source, output, config, max_rejects=max_rejects)


def kept_by(source, where):
    """Read as a job does, without Beam."""
    sources = find_sources([str(source)], None)
    recipe = PrepareRecipe.define(load_config("lossless", where=where), sources)
    batches = recipe.mapped(Task(tuple(sources)).batches(recipe.read_options), Counter())
    return "".join(each for batch in batches for each in batch.documents["id"].to_pylist())


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
@pytest.mark.parametrize("has_bad_record", [False, True])
def test_each_condition_keeps_the_same_documents_in_every_format(suffix, has_bad_record, tmp_path):
    bad = [{"id": "x", "text": None}] * (has_bad_record and suffix != ".csv")
    source = save(RECORDS + bad, tmp_path / f"in{suffix}")
    assert {where: kept_by(source, where) for where in CASES} == CASES
    assert kept_by(source, ["score > 1", "score < 4"]) == "b"


TIMES = ["2023-05-31T23:59:59", "2023-06-02T00:00:00", "2023-06-02T12:30:00", "2023-07-01T00:00:00"]


@pytest.mark.parametrize(
    ("suffix", "written"),
    [
        (".jsonl", str),
        (".jsonl", lambda time: f"{time}Z"),
        (".jsonl", lambda time: time.removesuffix("T00:00:00").replace(":30:00", ":30:00.5+00:00")),
        (".csv", lambda time: time.replace("T", " ")),
        (".parquet", datetime.fromisoformat),
        (
            ".parquet",
            lambda time: datetime.fromisoformat(f"{time}Z").astimezone(
                timezone(timedelta(hours=5))
            ),
        ),
    ],
)
def test_times_compare_alike_however_they_are_written(suffix, written, tmp_path):
    records = [
        RECORDS[0] | {"id": name, "day": written(time)}
        for name, time in zip("abcd", TIMES, strict=True)
    ]
    source = save(records, tmp_path / f"in{suffix}")
    cases = {
        "day >= 2023-06-02T00:00:00": "bcd",
        "day > '2023-06-02 12:00'": "cd",
        "day < 2023-06-02 14:00+02:00": "ab",
        "day <= 2023-06": "abc",
        "day > 2023-06-02": "d",
        "day == 2023-06-02": "bc",
        "day not in 2023-05-31, 2023-07-01": "bc",
    }
    assert {where: kept_by(source, where) for where in cases} == cases


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_a_list_has_a_length_and_no_text(suffix, tmp_path):
    tags = {"a": [], "b": ["long tag"], "c": ["x", "y"]}
    source = save(
        [RECORDS[0] | {"id": name, "tags": each} for name, each in tags.items()],
        tmp_path / f"in{suffix}",
    )
    assert (kept_by(source, "len(tags) > 0"), kept_by(source, "len(tags) > 1")) == ("bc", "c")
    with pytest.raises(InputError, match=r"is a list.*Test len\(tags\)"):
        kept_by(source, "tags not in x, y")


def test_a_file_without_records_lacks_no_field(tmp_path):
    inputs = [save([], tmp_path / "empty.csv"), save(RECORDS, tmp_path / "in.csv")]
    assert prepare(inputs, tmp_path / "out", where="score >= 3").written == 2


def test_filtered_documents_are_counted_and_compared_fields_are_not_written(tmp_path):
    source = save(RECORDS, tmp_path / "in.jsonl")
    summary = prepare(source, tmp_path / "out", where=["n > 1", "score > 1"], keep_columns=["n"])
    assert (summary.documents, summary.written, summary.filtered) == (4, 2, 2)
    assert summary.losses == {"filtered_for_missing_field": 1}
    assert rows_in(tmp_path / "out")[0] == {
        "id": "b",
        "index": 0,
        "source": "in.jsonl",
        "n": 10,
        "text": "नदी तट",
    }
    assert pipelines.verify(tmp_path / "out").reencoded_rows == 2


def test_a_tokenizer_learns_only_from_what_is_kept_and_does_not_inherit_the_filter(tmp_path):
    config = load_config("lossless", vocab_size=270)
    selecting = load_config(config, where="score >= 3", dedup=True)
    pipelines.train(save(RECORDS * 2, tmp_path / "all.jsonl"), tmp_path / "a", selecting)
    pipelines.train(save(RECORDS[1:3], tmp_path / "kept.jsonl"), tmp_path / "b", config)
    assert files_in(tmp_path / "a") == files_in(tmp_path / "b")


def test_the_length_is_that_of_a_whole_document_that_comes_in_chunks(tmp_path, monkeypatch):
    for module in (documents, chunks):
        monkeypatch.setattr(module, "CHUNK_BYTES", 2000)
    write(tmp_path / "in/long.txt", "word " * 2000)
    write(tmp_path / "in/longer.txt", "word " * 3000)
    write(tmp_path / "in/record.jsonl", as_jsonl([{"text": "word " * 2100}, {"text": "short"}]))
    where = ["len(text) >= 10000", "len(text) < 15000"]
    summary = prepare(
        tmp_path / "in", tmp_path / "out", where=where, documents="file", shard_mb=0.002
    )
    assert (summary.written, summary.filtered, summary.bytes) == (2, 2, 20_500)
    assert summary.rows > 4


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("score", "in quotes"),
        ("score >= 3 and n < 2", "once for each condition"),
        ("lang == en or lang == de", "once for each condition"),
        ("lang == en,de", "alternatives"),
        ("lang == ‘en’", "straight quotes"),
        ("score => 3", "once for each condition"),
        ("score >= 3,5", "not a number"),
        ("len(text) > many", "not a number"),
        ("len(text) == many", "plain number"),
        ("lang != null", r"len\(FIELD\) > 0"),
        ("id == 12345678901234567890", "rounded"),
        ("lang matches '('", "regular expression"),
        ("__import__('os').system('true') == 0", "FIELD OP VALUE"),
    ],
)
def test_a_condition_that_is_not_understood_is_refused(where, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        kept_by(save(RECORDS, tmp_path / "in.jsonl"), where)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("Score > 1", 'but has "score"'),
        ("day > 2020", "Write a year as 2023-01"),
        ("lang > 2020-01", "a date that starts with its year"),
        ("kind != spam", 'no field "kind"'),
        ("length > 1", r"write len\(text\)"),
        ("n > '3'", "is a number"),
    ],
)
def test_a_condition_that_does_not_suit_the_records_is_refused(where, message, tmp_path):
    with pytest.raises(InputError, match=message):
        kept_by(save(RECORDS, tmp_path / "in.jsonl"), where)


def test_an_input_without_the_field_is_not_dropped_unasked(tmp_path):
    inputs = [save(RECORDS, tmp_path / "web.jsonl"), write(tmp_path / "a.py", "pass\n")]
    with pytest.raises(InputError, match=r'a\.py has no field "score".*score >= 3 or missing'):
        prepare(inputs, tmp_path / "out", where="score >= 3")
    assert prepare(inputs, tmp_path / "out", where="score >= 3 or missing").written == 4


def test_a_value_that_cannot_be_compared_is_a_bad_record(tmp_path):
    source = save([*RECORDS, {"text": "x", "score": "high"}], tmp_path / "in.jsonl")
    with pytest.raises(InputError, match=r'in\.jsonl:5: "score" is .high., and --where'):
        prepare(source, tmp_path / "out", where="score > 1")


def test_nothing_is_published_if_nothing_is_kept(tmp_path):
    with pytest.raises(InputError, match=r"Every document was filtered out.*Check --where"):
        prepare(save(RECORDS, tmp_path / "in.jsonl"), tmp_path / "out", where="score > 9")


@pytest.mark.parametrize(
    "filler", [0, 40_000]
)  # A small corpus is read whole, and a large one probed.
def test_a_report_quotes_no_document_that_was_filtered_out(filler, tmp_path):
    records = [{"text": "zqzq secret " * 8, "ok": False}] * (9 + filler)
    records.append({"text": "the river ran past the mill", "ok": True})
    config = load_config("lossless", vocab_size=270, where="ok == true")
    pipelines.run(save(records, tmp_path / "in.jsonl"), tmp_path / "out", config)
    for name in ("report.html", "report.json"):
        assert "zq" not in re.sub("<[^>]*>", "", (tmp_path / "out" / name).read_text("utf-8"))
