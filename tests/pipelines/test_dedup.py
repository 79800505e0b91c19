"""`--dedup` keeps the first copy of each document, whatever the workers and the earlier runs."""

import gzip
import random
from collections import Counter

import apache_beam as beam
import pyarrow as pa
import pytest

from beamtok import UsageError, load_config, pipelines
from beamtok.dataset import survey
from beamtok.readers import chunks, documents
from beamtok.transforms import Prepare, ReadDocuments, ToBatches, WriteDataset
from tests.corpora import as_jsonl, files_in, prose, rows_in, write

SETTINGS = load_config("lossless", dedup=True, shard_mb=0.005)


def some_records(name, seed, count=150):
    rng = random.Random(seed)
    texts = (prose(random.Random(rng.randrange(400)), 6) for _ in range(count))
    return [
        {"id": f"{name}{n}", "text": text, "score": rng.random()} for n, text in enumerate(texts)
    ]


def first_copies(records):
    firsts = {}
    for record in records:
        firsts.setdefault(record["text"], record["id"])
    return list(firsts.values())


@pytest.fixture
def records(tmp_path):
    a, b, c = (some_records(name, seed) for seed, name in enumerate("abc"))
    write(tmp_path / "in/a.jsonl", as_jsonl(a))
    write(tmp_path / "in/b.jsonl.gz", gzip.compress(as_jsonl(b)))
    write(tmp_path / "in/c.jsonl", as_jsonl(c))
    return a + b + c


def prepare(tmp_path, name, config=SETTINGS, workers=2, **options):
    runner = pipelines.Runner(workers=workers)
    return pipelines.prepare(tmp_path / "in", tmp_path / name, config, runner=runner, **options)


def test_the_first_copy_that_passes_the_filter_is_kept_by_any_workers(
    records, tmp_path, monkeypatch
):
    config = load_config(SETTINGS, where="score > 0.3")
    summary = prepare(tmp_path, "one", config, workers=1)
    good = [record for record in records if record["score"] > 0.3]
    assert [row["id"] for row in rows_in(tmp_path / "one")] == first_copies(good)
    assert summary.duplicate == len(good) - summary.written > 50
    assert summary.documents == len(records) == summary.filtered + len(good)
    monkeypatch.setattr(survey, "_LEAST_TO_COMPARE", 100)
    monkeypatch.setattr(
        survey, "_MOST_TO_COMPARE", 100
    )  # More partitions than a spill has buckets.
    prepare(tmp_path, "three", config, workers=3)
    assert files_in(tmp_path / "one") == files_in(tmp_path / "three")
    assert pipelines.verify(tmp_path / "one").reencoded_rows


def test_a_rerun_redoes_only_parts_whose_documents_change_and_equals_a_fresh_run(records, tmp_path):
    parts = prepare(tmp_path, "out").parts_made
    assert not prepare(tmp_path, "out").published
    early, late = tmp_path / "in/0.jsonl", tmp_path / "in/z.jsonl"
    unique = [each for each in records[300:] if each["id"] in first_copies(records)][:1]
    steps = [
        (lambda: write(late, as_jsonl(records[:9])), 1),  # All are copies.
        (lambda: write(early, as_jsonl(unique)), 2),  # This one displaces a later document.
        (early.unlink, 1),  # Which now comes back.
        (lambda: next((tmp_path / "out/_surveys").iterdir()).write_bytes(b"damaged"), 0),
    ]
    for number, (change, redone) in enumerate(steps):
        change()
        summary = prepare(tmp_path, "out")
        assert (summary.parts_made, summary.parts_reused >= parts - 1) == (redone, True)
        prepare(tmp_path, f"fresh{number}")
        assert files_in(tmp_path / "out") == files_in(tmp_path / f"fresh{number}")
    prepare(tmp_path, "out", load_config(SETTINGS, dedup=False))
    assert not list(tmp_path.glob("out/_surveys/*"))


def test_a_dry_run_writes_nothing(records, tmp_path):
    prepare(tmp_path, "out")
    before = files_in(tmp_path / "out")
    assert prepare(tmp_path, "out", dry_run=True).tasks_to_do == 0
    write(tmp_path / "in/z.jsonl", as_jsonl(records[:9]))
    assert prepare(tmp_path, "out", dry_run=True).tasks_to_do == 1
    assert files_in(tmp_path / "out") == before


def test_long_documents_are_compared_whole_and_empty_ones_are_no_copies(tmp_path, monkeypatch):
    for module in (documents, chunks):
        monkeypatch.setattr(module, "CHUNK_BYTES", 2000)
    text = "word " * 2000
    write(tmp_path / "in/a.txt", text)
    write(tmp_path / "in/b.txt", text + "and more")
    write(tmp_path / "in/c.txt", text)
    write(tmp_path / "in/d.jsonl", as_jsonl({"text": each} for each in (text, "", "")))
    summary = prepare(tmp_path, "out", load_config(SETTINGS, documents="file"))
    assert (summary.written, summary.duplicate, summary.empty) == (2, 2, 2)
    assert "".join(row["text"] for row in rows_in(tmp_path / "out")) == f"{text}{text}and more"


def test_fasta_records_are_compared_and_measured_whole(tmp_path):
    bases = "".join(random.Random(0).choices("ACGT", k=100_000))
    records = {"a": bases, "b": bases[:-1], "copy": bases, "short": bases[:90], "c": bases[9:]}
    write(tmp_path / "in/a.fasta", "".join(f">{name}\n{each}\n" for name, each in records.items()))
    config = load_config("dna", window=100, shard_mb=0.01, dedup=True, where="len(text) >= 99991")
    summary = prepare(tmp_path, "out", config, workers=3)
    assert (summary.written, summary.duplicate, summary.filtered) == (3, 1, 1)
    sizes = Counter()
    for row in rows_in(tmp_path / "out"):
        sizes[row["id"]] += row["end"] - row["start"]
    assert sizes == {name: len(records[name]) for name in "abc"}


def test_pairs_are_copies_only_if_both_texts_are(tmp_path):
    pairs = [("ab", "c"), ("a", "bc"), ("ab", "d"), ("ab", "c")]
    source = write(tmp_path / "a.jsonl", as_jsonl({"text": a, "other": b} for a, b in pairs))
    summary = pipelines.count(source, tmp_path / "out", load_config(SETTINGS, pair_field="other"))
    assert (summary.written, summary.duplicate) == (3, 1)


def test_copies_are_found_in_what_a_function_returns(records, tmp_path):
    def first_letters(batch):
        texts = [text[:3] for text in batch["text"].to_pylist()]
        return batch.set_column(batch.schema.get_field_index("text"), "text", pa.array(texts))

    prepare(tmp_path, "out", map_documents=first_letters, map_version="1")
    kept = first_copies(each | {"text": each["text"][:3]} for each in records)
    assert [row["id"] for row in rows_in(tmp_path / "out")] == kept


def test_a_function_that_changes_its_mind_is_refused(records, tmp_path):
    with pytest.raises(UsageError, match="same result each time"):
        prepare(tmp_path, "out", map_documents=lambda b: b[random.randrange(9) :], map_version="1")


def run(build):
    with beam.Pipeline("FnApiRunner") as pipeline:
        build(pipeline)


def test_the_transforms_take_the_setting(records, tmp_path):
    read = ReadDocuments(tmp_path / "in", where="score > 0.3", dedup=True)
    run(lambda pipeline: pipeline | read | Prepare("lossless") | WriteDataset(tmp_path / "out"))
    good = [record for record in records if record["score"] > 0.3]
    assert [row["id"] for row in rows_in(tmp_path / "out")] == first_copies(good)


@pytest.mark.parametrize(
    "build",
    [
        lambda p: p | ReadDocuments("in", dedup=True) | ToBatches(),
        lambda p: p | beam.Create(["a", "a"]) | Prepare(dedup=True) | WriteDataset("out"),
        lambda p: (
            p
            | ReadDocuments("in", dedup=True)
            | beam.Map(lambda x: {0: x}.pop(0))
            | WriteDataset("out")
        ),
    ],
)
def test_a_pipeline_that_cannot_deduplicate_refuses_to(build, records, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="dedup and tokens"):
        run(build)
