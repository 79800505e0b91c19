import json
import math
import shutil
from collections import Counter

import pyarrow.parquet as pq
import pytest

from beamtok import InputError, Tokenizer, UsageError, load_config
from beamtok.cli.main import invoke
from beamtok.pipelines import count, prepare, run, train
from tests.corpora import files_in, some_jsonl, write

PARTS = ("stories.txt", "hindi.txt", "world.jsonl")


def small(**settings):
    return load_config("bytelevel", **{"vocab_size": 900} | settings)


def model(folder):
    return json.loads((folder / "tokenizer.json").read_text("utf-8"))["model"]


@pytest.fixture(scope="module")
def counts(sample, tmp_path_factory):
    """A folder of counts for each part, named stories, hindi and world."""
    root = tmp_path_factory.mktemp("counts")
    folders = [root / name.partition(".")[0] for name in PARTS]
    for name, folder in zip(PARTS, folders, strict=True):
        count(sample / name, folder, small())
    return folders


@pytest.fixture(scope="module")
def whole(sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    train([sample / name for name in PARTS], folder, small())
    return folder


def test_summed_counts_train_as_the_whole_corpus_does(counts, whole, tmp_path):
    train(counts[::-1], tmp_path)
    assert Tokenizer.load(tmp_path).files == Tokenizer.load(whole).files


def test_a_weight_of_two_is_a_copy_of_the_input(sample, counts, whole, tmp_path):
    inputs = [sample / name for name in PARTS]
    copy = shutil.copy(sample / "hindi.txt", tmp_path / "again.txt")
    train([*inputs, copy], tmp_path / "copied", small())
    train(counts, tmp_path / "by-folder", small(weights={"hindi": 2}))
    train(inputs, tmp_path / "by-group", small(weights={"hindi.txt": 2}, group_by_input=True))
    copied = model(tmp_path / "copied")
    assert model(tmp_path / "by-folder") == model(tmp_path / "by-group") == copied != model(whole)


def test_a_weight_of_zero_leaves_an_input_out(counts, tmp_path):
    train(counts, tmp_path / "weighted", small(weights={"world": 0}))
    train(counts[:2], tmp_path / "without")
    assert model(tmp_path / "weighted") == model(tmp_path / "without")


def test_groups_alone_change_nothing(sample, whole, tmp_path):
    train([sample / name for name in PARTS], tmp_path, small(group_by="lang", shard_mb=0.002))
    assert model(tmp_path) == model(whole)


def test_a_temperature_lifts_the_small_groups_of_saved_counts(sample, tmp_path):
    count([sample / name for name in PARTS], tmp_path / "counts", small(group_by="lang"))
    sizes = Counter()
    for row in pq.read_table(tmp_path / "counts/data/train").to_pylist():
        sizes[row["group"] or "no group"] += row["count"] * len(row["word"].encode())
    assert len(sizes) == 11
    weights = train(tmp_path / "counts", tmp_path / "out", small(temperature=2)).weights
    largest = sizes.pop("no group")
    assert weights == pytest.approx({name: math.sqrt(largest / sizes[name]) for name in sizes})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weights": {"hindu": 2}}, "no folder or group hindu.*Did you mean hindi"),
        ({"weights": {"hindi": 0, "world": 0, "stories": 0}}, "leave no text"),
    ],
)
def test_senseless_weights_are_refused(counts, tmp_path, settings, message):
    with pytest.raises(UsageError, match=message):
        train(counts, tmp_path, small(**settings))


@pytest.mark.parametrize("job", [train, run])
@pytest.mark.parametrize("settings", [{"temperature": 2}, {"weights": {"hindi.txt": 2}}])
def test_a_mixture_without_groups_is_refused_before_counting(sample, tmp_path, job, settings):
    with pytest.raises(UsageError, match="need groups"):
        job(sample, tmp_path, small(**settings))
    assert not files_in(tmp_path)


def test_counts_of_other_preparation_are_refused_by_name(sample, counts, tmp_path):
    count(sample / "hindi.txt", tmp_path / "other", small(unicode="nfkc"))
    with pytest.raises(InputError, match=r"prepare\.unicode: .*nfkc"):
        train([counts[0], tmp_path / "other"], tmp_path / "out")
    with pytest.raises(InputError, match=r'words\.pattern: "gpt2-marks" -> "lossless"'):
        train(counts, tmp_path / "out", small(pattern="lossless"))


def test_counts_and_a_corpus_do_not_mix(sample, counts, tmp_path):
    with pytest.raises(UsageError, match="not a folder of counts"):
        train([counts[0], sample / "hindi.txt"], tmp_path)


@pytest.mark.parametrize("preset", ["bytelevel", "hindi"])
def test_each_of_several_sizes_is_what_training_it_alone_gives(sample, tmp_path, preset):
    config = load_config(preset, multiple_of=64)
    count(sample, tmp_path / "counts", config)
    train(tmp_path / "counts", tmp_path / "both", sizes=[500, 700])
    train(tmp_path / "counts", tmp_path / "alone", sizes=[500])
    assert Tokenizer.load(tmp_path / "both/500").files == Tokenizer.load(tmp_path / "alone").files
    assert [len(Tokenizer.load(tmp_path / "both" / size)) for size in ("500", "700")] == [512, 704]


def test_each_size_is_given_its_own_compression(counts, tmp_path):
    both = train(counts, tmp_path / "both", sizes=[555, 700]).tokenizers
    (alone,) = train(counts, tmp_path / "alone", sizes=[555]).tokenizers
    assert both[0].bytes_per_token > both[1].bytes_per_token == alone.bytes_per_token


def test_a_multiple_is_reached_even_if_the_merges_run_out():
    tokenizer = Tokenizer.train(["one two three"], vocab_size=1000, multiple_of=128)
    assert len(tokenizer) == 384
    assert max(tokenizer.encode("<|unused_383|>")) < 300


class TestKeeping:
    @pytest.fixture
    def folder(self, whole, tmp_path):
        return shutil.copytree(whole, tmp_path / "tokenizer")

    def test_new_text_does_not_replace_a_tokenizer(self, counts, folder):
        before = files_in(folder)
        assert train(counts[0], folder).kept
        assert files_in(folder) == before

    def test_other_settings_are_refused_by_name(self, counts, folder):
        before = files_in(folder)
        with pytest.raises(UsageError, match=r"model\.vocab_size: 900 -> 500.*--retrain"):
            train(counts, folder, sizes=[500])
        assert files_in(folder) == before

    def test_retrain_replaces_it_and_leaves_other_files(self, counts, folder):
        (folder / "notes.txt").write_text("mine")
        assert (
            invoke(["train", str(counts[0]), "-o", str(folder), "--vocab-size=500", "--retrain"])
            == 0
        )
        assert len(Tokenizer.load(folder)) == 500
        assert (folder / "notes.txt").read_text() == "mine"

    def test_a_failed_retraining_leaves_it(self, folder, tmp_path):
        (tmp_path / "blank.txt").write_text("\n")
        with pytest.raises(InputError, match="no text"):
            train(tmp_path / "blank.txt", folder, retrain=True)
        assert len(Tokenizer.load(folder)) == 900

    def test_even_retrain_spares_a_foreign_tokenizer(self, counts, folder):
        (folder / "beamtok.json").unlink()
        with pytest.raises(UsageError, match="did not write"):
            train(counts, folder, retrain=True)

    def test_a_damaged_record_is_named(self, counts, folder):
        (folder / "beamtok.json").write_text("{")
        with pytest.raises(InputError, match=r"cannot be read.*--retrain"):
            train(counts, folder)

    def test_run_tokenizes_new_text_with_the_tokenizer_it_has(self, sample, folder, tmp_path):
        before = Tokenizer.load(folder).fingerprint
        summary = run(sample / "code.jsonl", tmp_path, small(), report=False)
        assert summary.train.kept
        assert Tokenizer.load(tmp_path / "shards/_tokenizer").fingerprint == before

    def test_run_refuses_other_settings_before_it_counts(self, sample, folder, tmp_path):
        with pytest.raises(UsageError, match="--retrain"):
            run(sample, tmp_path, small(vocab_size=500))
        assert not (tmp_path / "counts").exists()
        run(sample, tmp_path, small(vocab_size=500), retrain=True, report=False)
        assert len(Tokenizer.load(tmp_path / "shards/_tokenizer")) == 500


def test_the_rejects_of_a_training_stay_beside_its_tokenizer(tmp_path):
    corpus = write(tmp_path / "in/a.jsonl", some_jsonl(0, 20) + b"{broken\n")
    train(corpus, tmp_path / "out", small(), max_rejects=1)
    (listing,) = files_in(tmp_path / "out/_rejects").values()
    assert json.loads(listing)["position"] == 21


def test_options_for_reading_are_refused_once_the_text_is_counted(counts, tmp_path):
    with pytest.raises(UsageError, match="text_field can no longer apply"):
        train(counts, tmp_path, small(text_field="title"))


def test_another_tools_manifest_does_not_make_a_corpus_counts(tmp_path):
    write(tmp_path / "in/a.jsonl", some_jsonl(0, 20))
    write(tmp_path / "in/_manifest.json", '{"files": 1}')
    assert train(tmp_path / "in", tmp_path / "out", small()).counted.documents == 20


def test_run_shares_its_folder_with_no_other_job(sample, tmp_path):
    count(sample / "hindi.txt", tmp_path / "counted", small())
    with pytest.raises(UsageError, match="output of `beamtok count`"):
        run(sample / "hindi.txt", tmp_path / "counted", small())
    run(sample / "hindi.txt", tmp_path / "ran", small(), report=False)
    with pytest.raises(UsageError, match="output of `beamtok run`"):
        count(sample / "hindi.txt", tmp_path / "ran", small())


def test_run_reads_a_corpus_folder_that_is_named_as_one_of_its_own(tmp_path):
    write(tmp_path / "a.jsonl", some_jsonl(0, 20))
    write(tmp_path / "shards/b.jsonl", some_jsonl(1, 30))
    for _ in range(2):
        assert run(tmp_path, tmp_path, small(), report=False).tokenize.documents == 50


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"temperature": 2}, "weight groups"), ({"k": 3, "multiple_of": 256}, "multiple of 128")],
)
def test_a_setting_that_training_would_ignore_is_refused(settings, message):
    with pytest.raises(UsageError, match=message):
        Tokenizer.train(["some text"], "dna" if "k" in settings else "bytelevel", **settings)


def test_text_beside_counts_is_not_passed_over(tmp_path):
    write(tmp_path / "in/a.jsonl", some_jsonl(0, 20))
    count(tmp_path / "in", tmp_path / "in", small())
    with pytest.raises(InputError, match="both a dataset"):
        train(tmp_path / "in", tmp_path / "out", small())


def test_prepared_sentences_are_not_dealt_into_splits(sample, tmp_path):
    prepare(sample / "hindi.txt", tmp_path / "prepared")
    with pytest.raises(UsageError, match="scatter each document"):
        run(tmp_path / "prepared", tmp_path / "out", small(splits={"validation": 0.3}))


def test_the_counts_of_a_training_that_failed_do_not_hold_up_another_corpus(sample, tmp_path):
    with pytest.raises(UsageError, match="no word to train on"):
        train(sample / "stories.txt", tmp_path, small(max_word_bytes=1))
    assert train(sample / "hindi.txt", tmp_path, small()).tokenizers
