"""`--where` keeps the documents that meet its conditions, in any format and any job."""

import csv
import re
from collections import Counter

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


def test_filtered_documents_are_counted_and_compared_fields_are_not_written(tmp_path):
    source = save(RECORDS, tmp_path / "in.jsonl")
    summary = prepare(source, tmp_path / "out", where=["n > 1", "score > 1"], keep_columns=["n"])
    assert (summary.documents, summary.written, summary.filtered) == (4, 2, 2)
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
        ("Score > 1", "The fields are: score"),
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
    with pytest.raises(InputError, match=r'in\.jsonl:5: "score" is not a number'):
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
