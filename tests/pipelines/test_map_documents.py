"""A filter or a cleaner of the user's runs inside the incremental job."""

import json
import random

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from beamtok import InputError, UsageError, load_config, pipelines
from tests.corpora import as_jsonl, files_in, prose, rows_in, some_jsonl, write
from tests.nightly import small_tokenizer

RECORDS = [
    json.loads(line) | {"id": str(number), "score": number % 4}
    for number, line in enumerate(some_jsonl(0, 120).splitlines())
]


def good_and_loud(batch):
    batch = batch.filter(pc.greater(batch["score"], 0))
    return batch.set_column(
        batch.schema.get_field_index("text"), "text", pc.utf8_upper(batch["text"])
    )


@pytest.fixture
def corpus(tmp_path):
    cleaned = [each | {"text": each["text"].upper()} for each in RECORDS if each["score"]]
    write(tmp_path / "cleaned/a.jsonl", as_jsonl(cleaned))
    return write(tmp_path / "raw/a.jsonl", as_jsonl(RECORDS)).parent


def test_run_gives_what_it_gives_for_a_corpus_that_was_cleaned_before(corpus, tmp_path):
    config = load_config("lossless", vocab_size=300, keep_columns=["score"], shard_mb=0.005)
    summary = pipelines.run(
        corpus, tmp_path / "a", config, map_documents=good_and_loud, map_version="1"
    )
    pipelines.run(tmp_path / "cleaned", tmp_path / "b", config)
    assert files_in(tmp_path / "a/tokenizer") == files_in(tmp_path / "b/tokenizer")
    assert rows_in(tmp_path / "a/shards") == rows_in(tmp_path / "b/shards")
    for stage in (summary.count, summary.tokenize):
        assert (stage.documents, stage.written, stage.filtered) == (120, 90, 30)
    assert pipelines.verify(tmp_path / "a").ok


def test_no_report_quotes_text_that_the_function_would_have_removed(corpus, tmp_path):
    config, out = load_config("lossless", vocab_size=300), tmp_path / "out"
    assert pipelines.run(corpus, out, config).report
    assert not pipelines.run(
        corpus, out, config, map_documents=lambda b: b[1:], map_version="1"
    ).report
    assert not list(out.glob("report.*"))
    with pytest.raises(UsageError, match="code of your own"):
        pipelines.report(out, tmp_path / "report.html")


@pytest.mark.parametrize("job", [pipelines.count, pipelines.train])
def test_jobs_that_keep_no_columns_still_show_them_to_the_function(job, corpus, tmp_path):
    config = load_config("lossless", keep_columns=["score"])
    summary = job(corpus, tmp_path / "out", config, map_documents=good_and_loud, map_version="1")
    assert getattr(summary, "counted", summary).filtered == 30


def test_work_is_reused_until_the_version_changes(corpus, tmp_path):
    def tokenize(version):
        return pipelines.tokenize(
            corpus,
            tmp_path / "out",
            small_tokenizer(),
            map_documents=lambda batch: batch[1:],
            map_version=version,
            shard_mb=0.005,
        )

    first = tokenize("1")
    write(corpus / "b.jsonl", some_jsonl(1, 3))
    assert (tokenize("1").parts_made, tokenize("1").published) == (1, False)
    changed = tokenize("2")
    assert changed.parts_made == first.parts_made + 1
    assert [change.what for change in changed.changes] == ["function"]


@pytest.mark.parametrize(
    ("function", "version", "error", "message"),
    [
        (lambda batch: batch, None, UsageError, "its version"),
        (None, "1", UsageError, "Give a function"),
        (lambda batch: None, "1", UsageError, "returned NoneType"),
        (lambda batch: batch.take([0, 0]), "1", UsageError, "a document twice"),
        (lambda batch: batch.set_column(2, "text", batch["_row"]), "1", UsageError, "not a string"),
        (
            lambda batch: pa.table({"text": batch["text"]}),
            "1",
            UsageError,
            "dropped the column _row",
        ),
        (lambda batch: batch[:0], "1", InputError, "Check your function"),
        (lambda batch: 1 / 0, "1", ZeroDivisionError, "division"),
    ],
)
def test_a_wrong_function_publishes_nothing(function, version, error, message, corpus, tmp_path):
    with pytest.raises(error, match=message):
        pipelines.prepare(corpus, tmp_path / "out", map_documents=function, map_version=version)
    assert not (tmp_path / "out/_manifest.json").exists()


@pytest.mark.parametrize("name", ["long.txt", "long.jsonl"])
@pytest.mark.parametrize("word", ["FIRST", "LAST", "NOWHERE"])
def test_a_long_document_is_judged_whole(name, word, tmp_path, monkeypatch):
    for module in ("documents", "chunks"):
        monkeypatch.setattr(f"beamtok.readers.{module}.CHUNK_BYTES", 5000)
    text = f"FIRST {prose(random.Random(0), 5000)} LAST"
    write(tmp_path / "in" / name, text if name == "long.txt" else as_jsonl([{"text": text}]))
    write(tmp_path / "in/short.txt", "Short.")
    summary = pipelines.tokenize(
        tmp_path / "in",
        tmp_path / "out",
        small_tokenizer(),
        shard_mb=0.005,
        allow_shrink=True,
        map_documents=lambda batch: batch.filter(
            pc.invert(pc.match_substring(batch["text"], word))
        ),
        map_version="1",
    )
    rows = [row for row in rows_in(tmp_path / "out") if row["source"] == name]
    is_kept = word == "NOWHERE"
    assert (summary.written, summary.filtered) == (1 + is_kept, not is_kept)
    ids = [each for row in rows for each in row["input_ids"]]
    assert ids == list(small_tokenizer().encode(text)) * is_kept
    assert len(rows) > 3 or not is_kept


def test_a_cleaner_moves_no_document_to_another_split(corpus, tmp_path):
    def held_out(name, **function):
        config = load_config("lossless", keep_columns=["score"], splits={"test": 0.3})
        pipelines.prepare(corpus, tmp_path / name, config, **function)
        return pq.read_table(tmp_path / name / "data/test").select(["id", "score"]).to_pylist()

    cleaned = held_out("a", map_documents=good_and_loud, map_version="1")
    assert cleaned == [row for row in held_out("b") if row["score"]] != []


def test_a_function_sees_the_windows_of_fasta(tmp_path):
    source = write(tmp_path / "a.fasta", ">one\n" + "ACGTAC" * 30 + "\n>two\n" + "TTTTTT" * 30)
    settings = {"config": "dna", "window": 10}
    pipelines.tokenize(source, tmp_path / "a", small_tokenizer(), **settings)
    pipelines.tokenize(
        source,
        tmp_path / "b",
        small_tokenizer(),
        **settings,
        map_version="1",
        map_documents=lambda batch: batch.filter(pc.equal(batch["id"], "two")),
    )
    assert (
        rows_in(tmp_path / "b")
        == [row for row in rows_in(tmp_path / "a") if row["id"] == "two"]
        != []
    )


@pytest.mark.parametrize("job", [pipelines.prepare, pipelines.run])
def test_a_run_that_forgets_the_function_publishes_nothing(job, corpus, tmp_path):
    job(corpus, tmp_path / "out", map_documents=lambda batch: batch[1:], map_version="1")
    before = files_in(tmp_path / "out")
    with pytest.raises(UsageError, match="made with a function of yours"):
        job(corpus, tmp_path / "out")
    assert files_in(tmp_path / "out") == before
