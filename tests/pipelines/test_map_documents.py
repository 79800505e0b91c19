"""A filter or a cleaner of the user's runs inside the incremental job."""

import json

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from beamtok import InputError, UsageError, load_config, pipelines
from tests.corpora import as_jsonl, files_in, rows_in, some_jsonl, write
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
        (lambda batch: None, "1", UsageError, "must return an Arrow batch"),
        (lambda batch: pa.table({"text": batch["text"]}), "1", UsageError, "columns that it got"),
        (lambda batch: batch[:0], "1", InputError, "left no document"),
        (lambda batch: 1 / 0, "1", ZeroDivisionError, "division"),
    ],
)
def test_a_wrong_function_publishes_nothing(function, version, error, message, corpus, tmp_path):
    with pytest.raises(error, match=message):
        pipelines.prepare(corpus, tmp_path / "out", map_documents=function, map_version=version)
    assert not (tmp_path / "out/_manifest.json").exists()
