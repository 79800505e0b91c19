"""Any pipeline that ends in WriteDataset gives a dataset as the commands do."""

import json

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from beamtok import InputError, Tokenizer, UsageError, load_config, open_shards, pipelines
from beamtok.dataset.lock import FolderBusy
from beamtok.dataset.manifest import read_manifest
from beamtok.runners.runner import Job
from beamtok.transforms import (
    CountWords,
    LearnTokenizer,
    MapDocuments,
    Prepare,
    ReadDocuments,
    ToBatches,
    Tokenize,
    WriteDataset,
    WriteTokenizer,
)
from tests.corpora import files_in, rows_in, write
from tests.nightly import Nightly, small_tokenizer

WRITTEN = [
    {},
    {"shuffle": 1, "shard_mb": 0.002},
    {"splits": {"test": 0.3}},
    {"output_format": "megatron"},
]


def run(build, *flags):
    pipeline = beam.Pipeline(options=pipelines.Runner(flags, workers=2).options)
    build(pipeline)
    pipeline.run()


def tokens_in(folder, split="train"):
    return sum(int(batch["attention_mask"].sum()) for batch in open_shards(folder, split))


@pytest.mark.parametrize("flags", [[], ["--direct_runner_bundle_repeat=1"]])
def test_the_transforms_give_the_bytes_of_run_whatever_stands_between_them(flags, sample, tmp_path):
    def same(name):
        return name >> beam.Map(lambda each: each)

    def build(pipeline):
        documents = pipeline | ReadDocuments(sample) | same("a")
        counts = documents | CountWords() | same("b")
        tokenizer = counts | LearnTokenizer(vocab_size=500) | same("c")
        _ = tokenizer | WriteTokenizer(tmp_path / "own/tokenizer")
        _ = counts | "Counts" >> WriteDataset(tmp_path / "own/counts")
        _ = documents | Tokenize(tokenizer) | same("d") | WriteDataset(tmp_path / "own/shards")

    run(build, *flags)
    pipelines.run(sample, tmp_path / "run", load_config(None, vocab_size=500))
    for name in ("tokenizer", "shards", "counts/data"):
        assert files_in(tmp_path / "own" / name) == files_in(tmp_path / "run" / name)


@pytest.mark.parametrize("settings", WRITTEN)
def test_the_sinks_settings_give_the_bytes_of_tokenize(settings, sample, tmp_path):
    tokenizer, own = Tokenizer.train(["one two"]), tmp_path / "own"
    run(lambda p: p | ReadDocuments(sample) | Tokenize(tokenizer) | WriteDataset(own, **settings))
    pipelines.tokenize(sample, tmp_path / "command", tokenizer, **settings)
    assert files_in(own) == files_in(tmp_path / "command")


def test_a_pipeline_redoes_only_what_changed_and_shares_its_work_with_the_command(tmp_path):
    nightly = Nightly.under(tmp_path)
    nightly.tokenize()
    before = {path: path.stat().st_mtime_ns for path in nightly.shards()}
    write(nightly.corpus / "new.txt", "More text. " * 1000)
    tokenize = ReadDocuments(nightly.corpus, shard_mb=0.01) | Tokenize(small_tokenizer())
    run(lambda pipeline: pipeline | tokenize | WriteDataset(nightly.output))
    assert before.items() < {path: path.stat().st_mtime_ns for path in nightly.shards()}.items()
    assert nightly.files() == nightly.fresh_files()


@pytest.mark.parametrize("settings", WRITTEN)
def test_records_of_the_users_own_make_a_dataset_with_rejects(settings, records, tmp_path):
    def tokenize(**options):
        rows = beam.Create([*records, {"body": "no text"}, ""]) | Tokenize(small_tokenizer())
        run(lambda pipeline: pipeline | rows | WriteDataset(tmp_path, **options, **settings))

    with pytest.raises(InputError, match='An element: "text" is missing'):
        tokenize()
    tokenize(max_rejects=1)
    totals = read_manifest(str(tmp_path)).totals
    assert [totals[name] for name in ("written", "empty", "rejected")] == [len(records), 1, 1]
    assert pipelines.verify(tmp_path).problems == []
    splits = ["train", *settings.get("splits", ())]
    assert sum(tokens_in(tmp_path, split) for split in splits) == totals["tokens"]
    assert len(list(tmp_path.glob("_rejects/*"))) == 1


def test_a_beam_filter_between_reading_and_tokenizing(sample, tmp_path):
    only_stories = beam.Map(lambda batch: batch.filter(pc.equal(batch["source"], "stories.txt")))
    documents = ReadDocuments(sample) | ToBatches() | only_stories
    tokenizer = Tokenizer.train(["one two"])
    run(
        lambda pipeline: pipeline | documents | Tokenize(tokenizer) | WriteDataset(tmp_path / "own")
    )
    pipelines.tokenize(sample / "stories.txt", tmp_path / "command", tokenizer)
    assert rows_in(tmp_path / "own") == rows_in(tmp_path / "command")
    assert pipelines.verify(tmp_path / "own").ok


@pytest.mark.parametrize("written", [{}, {"shuffle": 3}])
def test_rows_that_the_user_has_filtered_keep_their_masks_and_splits(written, sample, tmp_path):
    settings = {"max_length": 64, "pack": "best-fit", "pad": True, "splits": {"test": 0.3}}
    tokenizer = Tokenizer.train(["one two"], "lossless")
    rows = ReadDocuments(sample) | Tokenize(tokenizer, **settings) | ToBatches()
    run(lambda pipeline: pipeline | rows | WriteDataset(tmp_path / "own", **written))
    pipelines.tokenize(sample, tmp_path / "command", tokenizer, **settings)
    for split in ("train", "test"):
        assert tokens_in(tmp_path / "own", split) == tokens_in(tmp_path / "command", split)
    own, command = (
        sorted(map(json.dumps, rows_in(tmp_path / name))) for name in ("own", "command")
    )
    assert own == command
    assert pipelines.verify(tmp_path / "own").ok


@pytest.mark.parametrize("output_format", ["parquet", "megatron"])
def test_bare_ids_make_a_dataset(output_format, tmp_path):
    ids = beam.Create([pa.table({"input_ids": [[1, 2, 70_000], [4]]})])
    run(lambda pipeline: pipeline | ids | WriteDataset(tmp_path, output_format=output_format))
    assert [each["input_ids"].tolist() for each in open_shards(tmp_path)] == [
        [[1, 2, 70_000], [4, 0, 0]]
    ]
    assert pipelines.verify(tmp_path).ok


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"input_ids": [[1, 2]], "attention_mask": [[1]]}, "wrong length"),
        ({"input_ids": [[-1]]}, "an id outside"),
        ({"input_ids": [[1]], "split": ["../up"]}, "no name for a split"),
        ({"input_ids": [[1], None]}, "cannot be used"),
        ({"input_ids": [[2**40]]}, "cannot be used"),
    ],
)
def test_rows_that_would_make_a_bad_dataset_are_refused(columns, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run(lambda pipeline: pipeline | beam.Create([pa.table(columns)]) | WriteDataset(tmp_path))


def test_branches_are_joined_if_they_are_alike(sample, tmp_path):
    def build(pipeline, **settings):
        one = pipeline | "One" >> ReadDocuments(sample / "hindi.txt", **settings)
        other = pipeline | "Other" >> ReadDocuments(sample / "stories.txt")
        more = pipeline | beam.Create(["One more."])
        return (one, other, more) | beam.Flatten() | Prepare() | WriteDataset(tmp_path / "own")

    run(build)
    command = pipelines.prepare(
        [sample / "hindi.txt", sample / "stories.txt"], tmp_path / "command"
    )
    assert len(rows_in(tmp_path / "own")) == command.rows + 1
    assert pipelines.verify(tmp_path / "own").ok
    with pytest.raises(UsageError, match="branches differ"):
        run(lambda pipeline: build(pipeline, documents="line"))


def test_a_pipeline_keeps_out_of_a_folder_in_use_and_frees_its_own(sample, tmp_path):
    def build(pipeline):
        return pipeline | ReadDocuments(sample) | Prepare() | WriteDataset(tmp_path)

    with Job(None, "first", tmp_path), pytest.raises(FolderBusy):
        run(build)
    run(build)
    assert not pipelines.prepare(sample, tmp_path).published


def test_an_empty_collection_replaces_nothing(sample, tmp_path):
    rows = pipelines.prepare(sample, tmp_path).rows
    with pytest.raises(InputError, match="No element reached"):
        run(lambda pipeline: pipeline | beam.Create([]) | Prepare() | WriteDataset(tmp_path))
    assert pipelines.verify(tmp_path).rows == rows


def test_another_tokenizer_is_only_replaced_when_asked(tmp_path):
    def save(text, **options):
        tokenizer = beam.Create([Tokenizer.train([text])])
        run(lambda pipeline: pipeline | tokenizer | WriteTokenizer(tmp_path, **options))

    save("one")
    save("one")
    with pytest.raises(UsageError, match="already has a tokenizer"):
        save("other")
    save("other", retrain=True)
    assert Tokenizer.load(tmp_path).files == Tokenizer.train(["other"]).files


def test_the_sink_refuses_a_setting_that_is_for_another_transform(tmp_path):
    with pytest.raises(UsageError, match="would have no effect"):
        WriteDataset(tmp_path, max_length=8)


def test_branches_with_different_functions_are_refused_even_under_one_version(sample, tmp_path):
    def build(pipeline):
        documents = pipeline | ReadDocuments(sample)
        one = documents | "One" >> MapDocuments(lambda batch: batch[:1], "1")
        other = documents | "Other" >> MapDocuments(lambda batch: batch[1:], "1")
        return (one, other) | beam.Flatten() | Prepare() | WriteDataset(tmp_path)

    with pytest.raises(UsageError, match="branches differ"):
        run(build)


def test_beams_rows_are_records_and_its_type_checks_find_nothing_to_warn_of(tmp_path, caplog):
    with beam.Pipeline("FnApiRunner") as pipeline:
        documents = pipeline | beam.Create([beam.Row(id="a", text="One two.")])
        tokenizer = documents | CountWords() | LearnTokenizer(vocab_size=300)
        _ = documents | Tokenize(tokenizer) | WriteDataset(tmp_path)
    assert [row["id"] for row in rows_in(tmp_path)] == ["a"]
    assert [record.message for record in caplog.records if "type hint" in record.message] == []


def test_the_same_documents_may_come_as_elements_in_place_of_files(sample, tmp_path):
    rows = pipelines.prepare(sample, tmp_path).rows
    documents = ReadDocuments(sample) | ToBatches()
    run(lambda pipeline: pipeline | documents | Prepare() | WriteDataset(tmp_path))
    assert pipelines.verify(tmp_path).rows == rows


def test_the_sinks_shard_size_outranks_the_readers(sample, tmp_path):
    rows = ReadDocuments(sample, "lossless", shard_mb=8) | Tokenize(small_tokenizer())
    run(lambda pipeline: pipeline | rows | WriteDataset(tmp_path, shard_mb=0.002))
    assert read_manifest(str(tmp_path)).settings.output.shard_mb == 0.002
