"""The transforms in a user's own pipeline give what the commands give."""

import json
import pickle
import random
import uuid
from collections import Counter

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.options.pipeline_options import PipelineOptions

from beamtok import InputError, Tokenizer, UsageError, load_config, pipelines
from beamtok.transforms import (
    CountWords,
    LearnTokenizer,
    Prepare,
    ReadCounts,
    ReadDocuments,
    ToBatches,
    Tokenize,
)
from tests.corpora import prose, write
from tests.nightly import small_tokenizer

CONFIG = load_config("bytelevel", vocab_size=500, shard_mb=0.004)
SHAPES = {
    "strings": lambda records: [record["text"] for record in records],
    "dicts": lambda records: records,
    "batches": lambda records: pa.Table.from_pylist(records).to_batches(7),
    "a mix": lambda records: [records[0]["text"], *records[1:9], pa.Table.from_pylist(records[9:])],
}


@pytest.fixture
def collect(tmp_path):
    """Runs what `build` makes of a pipeline, on two threads, and returns the elements."""

    def collect(build, as_batches=True):
        (folder := tmp_path / uuid.uuid4().hex).mkdir()
        options = PipelineOptions([], runner="FnApiRunner", direct_num_workers=2)
        pipeline = beam.Pipeline(options=options)
        elements = build(pipeline) | "Last" >> ToBatches() if as_batches else build(pipeline)
        _ = elements | "Keep" >> beam.Map(
            lambda element: (folder / uuid.uuid4().hex).write_bytes(pickle.dumps(element))
        )
        collect.result = pipeline.run()
        return [pickle.loads(path.read_bytes()) for path in folder.iterdir()]

    return collect


@pytest.fixture(scope="module")
def out(sample, tmp_path_factory):
    """What `beamtok run` makes of the records."""
    folder = tmp_path_factory.mktemp("run")
    pipelines.run(str(sample / "world.jsonl"), str(folder), CONFIG)
    return folder


def rows(batches, *columns):
    listed = [row for batch in batches for row in batch.to_pylist()]
    assert listed
    return Counter(repr([row[name] for name in columns or sorted(row)]) for row in listed)


def written(folder):
    return [pq.read_table(path) for path in (folder / "data").rglob("*.parquet")]


@pytest.mark.parametrize("shape", SHAPES)
def test_any_kind_of_element_gives_the_commands_ids_and_counts(shape, records, out, collect):
    elements = SHAPES[shape](records)
    tokenized = collect(lambda p: p | beam.Create(elements) | Tokenize(out / "tokenizer"))
    columns = ("index", "input_ids", "attention_mask")
    assert rows(tokenized, *columns) == rows(written(out / "shards"), *columns)
    counted = collect(lambda p: p | beam.Create(elements) | CountWords(CONFIG))
    assert rows(counted) == rows(written(out / "counts"))


def test_one_pipeline_reads_learns_and_tokenizes_as_run_does(sample, collect, tmp_path):
    def build(pipeline):
        documents = pipeline | ReadDocuments(sample, CONFIG)
        return documents | Tokenize(documents | CountWords(CONFIG) | LearnTokenizer(CONFIG))

    pipelines.run(str(sample), str(tmp_path / "out"), CONFIG)
    assert rows(collect(build)) == rows(written(tmp_path / "out" / "shards"))


def test_the_learned_tokenizer_is_the_commands(records, out, collect):
    [learned] = collect(
        lambda p: p | beam.Create(records) | CountWords() | LearnTokenizer(CONFIG), False
    )
    assert learned.files == Tokenizer.load(out).files


@pytest.mark.parametrize(
    "settings", [{}, {"documents": "file", "sentences": False}, {"documents": "file"}]
)
def test_prepared_files_are_the_commands(settings, sample, collect, tmp_path):
    config = load_config(None, **settings)
    pipelines.prepare(str(sample), str(tmp_path / "out"), config)
    prepared = collect(lambda pipeline: pipeline | ReadDocuments(sample, config) | Prepare(config))
    assert rows(prepared) == rows(written(tmp_path / "out"))


def test_padding_and_splits_are_the_commands(sample, out, collect, tmp_path):
    settings = {"max_length": 16, "pad": True, "stride": 2, "splits": {"test": 0.3}}
    tokenizer, source = Tokenizer.load(out), sample / "world.jsonl"
    config = load_config(None, base=tokenizer.preparation, **settings)
    pipelines.tokenize(str(source), str(tmp_path / "out"), tokenizer, config)
    batches = collect(lambda p: p | ReadDocuments(source) | Tokenize(tokenizer, **settings))
    held_out = [each.drop_columns("split") for each in batches if str(each["split"][0]) == "test"]
    assert rows(held_out) == rows([pq.read_table(tmp_path / "out" / "data" / "test")])


def test_kept_columns_have_the_types_that_are_declared(collect):
    record = {"id": "a", "text": "One.", "year": 1999, "score": 0.5, "tag": 7}
    prepare = Prepare(keep_columns=["year:int", "score:float", "tag"])
    [batch] = collect(lambda pipeline: pipeline | beam.Create([record]) | prepare)
    assert batch.select(list(record)).to_pylist() == [record | {"tag": "7"}]


def test_the_runners_counters_show_documents_bytes_and_tokens(records, out, collect):
    collect(lambda pipeline: pipeline | beam.Create(records) | Tokenize(str(out)))
    counters = collect.result.metrics().query()["counters"]
    shown = {counter.key.metric.name: counter.committed for counter in counters}
    totals = json.loads((out / "shards" / "_manifest.json").read_text())["totals"]
    names = ("documents", "bytes", "rows", "tokens")
    assert [shown[name] for name in names] == [totals[name] for name in names]


def test_rows_stay_in_their_windows(collect):
    def build(pipeline):
        timed = [beam.window.TimestampedValue(f"At {time}.", time) for time in (1, 61)]
        windowed = pipeline | beam.Create(timed) | beam.WindowInto(beam.window.FixedWindows(60))
        with pytest.raises(UsageError, match="global window"):
            _ = windowed | CountWords()
        return (windowed | Prepare() | ToBatches()) | beam.Map(
            lambda batch, window=beam.DoFn.WindowParam: (int(window.start), str(batch["text"][0]))
        )

    assert sorted(collect(build, as_batches=False)) == [(0, "At 1."), (60, "At 61.")]


@pytest.mark.parametrize(
    ("element", "message"),
    [(b"bytes", "of type bytes"), ({"body": "x"}, '"text" is missing'), ({"text": 3}, "string")],
)
def test_a_bad_element_is_an_error(element, message, collect):
    with pytest.raises(InputError, match=message):
        collect(lambda pipeline: pipeline | beam.Create([element]) | Prepare())


def test_wrong_settings_fail_when_a_transform_is_made(out):
    for make in (
        lambda: Prepare(shuffle=1),
        lambda: Tokenize(out, max_length=4, stride=4),
        lambda: LearnTokenizer(vocab_size=10),
        lambda: LearnTokenizer(group_by="language"),
        lambda: ReadCounts(out / "shards"),
    ):
        with pytest.raises(UsageError):
            make()


def test_counts_of_the_users_own_train_a_tokenizer(records, out, collect):
    def build(pipeline):
        counts = pipeline | beam.Create(records) | CountWords() | ToBatches()
        return counts | beam.FlatMap(lambda each: [each[:5], each[5:]]) | LearnTokenizer(CONFIG)

    [learned] = collect(build, as_batches=False)
    assert learned.files == Tokenizer.load(out).files


def test_the_learner_starts_from_the_settings_of_its_counts_and_refuses_others(records, collect):
    def learn(*config):
        counting = CountWords("lossless") | LearnTokenizer(*config, vocab_size=300)
        return collect(lambda pipeline: pipeline | beam.Create(records) | counting, False)[0]

    texts = [record["text"] for record in records]
    assert (
        learn().files["tokenizer.json"]
        == Tokenizer.train(texts, "lossless", vocab_size=300).files["tokenizer.json"]
    )
    with pytest.raises(InputError, match="counted with other preparation"):
        learn("bytelevel")


def test_folders_of_counts_are_mixed_as_train_mixes_them(sample, collect, tmp_path):
    folders = [tmp_path / name for name in ("stories.txt", "hindi.txt")]
    for folder in folders:
        pipelines.count(sample / folder.name, folder)
    settings = {"vocab_size": 400, "weights": {"hindi.txt": 5}}
    pipelines.train(folders, tmp_path / "out", load_config(None, **settings))
    [learned] = collect(lambda p: p | ReadCounts(folders) | LearnTokenizer(**settings), False)
    assert learned.files == Tokenizer.load(tmp_path / "out").files


def test_a_long_document_keeps_its_split_and_its_numbering_across_a_shuffle(
    collect, tmp_path, monkeypatch
):
    monkeypatch.setattr("beamtok.readers.documents.CHUNK_BYTES", 70_000)
    for number in range(4):
        write(tmp_path / f"in/{number}.txt", prose(random.Random(number), 40_000))
    settings = {"max_length": 500, "splits": {"test": 0.5}}

    def read():
        return ReadDocuments(tmp_path / "in", "lossless", **settings)

    direct = collect(lambda p: p | read() | Tokenize(small_tokenizer(), **settings))
    shuffled = read() | ToBatches() | beam.Reshuffle() | Tokenize(small_tokenizer(), **settings)
    assert rows(collect(lambda pipeline: pipeline | shuffled)) == rows(direct)
    assert any(isinstance(each, pa.Table) for each in collect(lambda pipeline: pipeline | read()))


@pytest.mark.parametrize("use", [len, lambda each: each["text"], lambda each: each.to_pylist()])
def test_taking_a_corpus_for_a_batch_says_what_to_do(use, sample, collect):
    with pytest.raises((TypeError, AttributeError), match="apply ToBatches"):
        collect(lambda pipeline: pipeline | ReadDocuments(sample) | beam.Map(use), False)
