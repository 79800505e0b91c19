"""Mixtures, groups, and the settings of training."""

import sys
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beamtok import Tokenizer, UsageError, load_config
from beamtok.counts.counting import GroupCounter
from beamtok.counts.mixing import whole_factors
from beamtok.pipelines import count, run, train
from beamtok.ragged import Ragged
from beamtok.tokenizers.trainers.bpe_training import TrainingText
from beamtok.tokenizers.trainers.extension import base_of
from beamtok.tokenizers.trainers.trainer import check_training, train_files
from beamtok.tokenizers.trainers.word_counts import WordCounts, WordFinder
from beamtok.transforms import LearnTokenizer
from tests.training_data import write_records

KINDS = {
    "bytes": ("lossless", {"min_frequency": 3, "max_word_bytes": 9000, "temperature": 2}),
    "characters": ("cased", {}),
    "clusters": ("hindi", {"min_frequency": 2}),
    "unigram": ("lossless", {"model": "unigram"}),
}


@pytest.fixture
def trained(sample, tmp_path):
    def learned(preset, stories, hindi, extend=None, **settings):
        config = load_config(
            preset,
            vocab_size=500,
            group_by_input=True,
            weights={"stories.txt": stories, "hindi.txt": hindi},
            **settings,
        )
        inputs = [sample / "stories.txt", sample / "hindi.txt"]
        train(inputs, tmp_path, config, extend=extend, retrain=True)
        return Tokenizer.load(tmp_path)

    return learned


def model_of(tokenizer):
    return tokenizer.files.get("tokenizer.model") or tokenizer.engine.tokens


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_proportions_of_weights_matter(trained, kind):
    preset, settings = KINDS[kind]
    small, large = (trained(preset, scale, 0.49 * scale, **settings) for scale in (0.001, 777))
    assert model_of(small) == model_of(large)


def test_only_proportions_matter_to_an_extension(trained):
    base = Tokenizer.train(["one two"], "lossless")
    small, large = (trained("lossless", scale, 3 * scale, base) for scale in (0.001, 1000))
    assert model_of(small) == model_of(large)


@pytest.mark.parametrize("kind", ["characters", "unigram"])
def test_equal_weights_are_no_weights(sample, trained, tmp_path_factory, kind):
    preset, settings = KINDS[kind]
    folder, inputs = (
        tmp_path_factory.mktemp("plain"),
        [sample / "stories.txt", sample / "hindi.txt"],
    )
    train(inputs, folder, load_config(preset, vocab_size=500, **settings))
    assert model_of(trained(preset, 0.3, 0.3, **settings)) == model_of(Tokenizer.load(folder))


@pytest.mark.parametrize("model", ["bpe", "unigram"])
def test_a_weight_of_a_half_is_no_cliff(sample, trained, model):
    hindi = (sample / "hindi.txt").read_text("utf-8")
    below, above = (trained("lossless", 1, weight, model=model) for weight in (0.49, 0.51))
    assert len(below.encode(hindi)) == pytest.approx(len(above.encode(hindi)), rel=0.05)


@pytest.mark.parametrize("model", ["bpe", "unigram"])
def test_a_model_at_a_tiny_weight_is_like_that_at_none(sample, trained, model):
    hindi = (sample / "hindi.txt").read_text("utf-8")
    lengths = [
        len(trained("lossless", stories, 1, model=model).encode(hindi)) for stories in (0, 1e-6)
    ]
    assert lengths[1] == pytest.approx(lengths[0], rel=0.05)


@pytest.mark.parametrize("preset", ["lossless", "cased"])
def test_frequency_limits_count_real_occurrences_and_no_word_vanishes(tmp_path, preset):
    for name, text in {"heavy": "xy\n" * 2, "light": "pq\n" * 3}.items():
        (tmp_path / f"{name}.txt").write_text(text, "utf-8")
        count(tmp_path / f"{name}.txt", tmp_path / name, load_config(preset))
    words = {"whole_words": {"min_count": 3}} if preset == "cased" else {}
    config = load_config(preset, weights={"heavy": 1000, "light": 1e-30}, min_frequency=3, **words)
    train([tmp_path / "heavy", tmp_path / "light"], tmp_path / "out", config)
    tokenizer = Tokenizer.load(tmp_path / "out")
    assert len(tokenizer.tokenize("pq")) == 1
    assert len(tokenizer.tokenize("xy")) >= 2


@pytest.mark.parametrize(
    ("preset", "settings", "times"),
    [
        ("lossless", {}, 1),
        ("lossless", {"model": "unigram"}, 2),
        ("lossless", {"alphabet": "characters", "whole_words": {"most": 20}}, 1),
    ],
)
def test_a_weight_does_not_make_a_sentence_look_common(sample, tmp_path, preset, settings, times):
    sentence = "村里的孩子们每天傍晚都在树下玩"
    (tmp_path / "zh.txt").write_text("。".join([sentence] * times), "utf-8")
    config = load_config(
        preset, vocab_size=450, group_by_input=True, weights={"zh.txt": 1000}, **settings
    )
    train([sample / "stories.txt", tmp_path / "zh.txt"], tmp_path / "out", config)
    assert len(Tokenizer.load(tmp_path / "out").tokenize(sentence)) >= len(sentence)


def test_factors_of_many_groups_do_not_depend_on_the_scale():
    weights = np.random.default_rng(0).lognormal(0, 3, 20_000)
    sizes = {"": dict.fromkeys(map(str, range(len(weights))), 1000)}
    one, *others = (
        whole_factors({"": dict(zip(sizes[""], weights * scale, strict=True))}, sizes)
        for scale in (1, 0.001, 7, 1000)
    )
    assert others == [one] * 3


@pytest.mark.parametrize("kind", KINDS)
def test_ten_terabytes_do_not_overflow(kind):
    words, times = ["abababab", "cdcdcdcd"], np.array([10**13 // 16] * 2)
    sizes = {"": dict.fromkeys(words, 10**13 // 2)}
    factors = whole_factors({"": dict(zip(words, [1, 0.999], strict=True))}, sizes)[""]
    assert factors[words[1]] / factors[words[0]] == pytest.approx(0.999, rel=1e-4)
    counts = WordCounts(Ragged.from_texts(words), times * list(factors.values()), times)
    preset, settings = KINDS[kind]
    config = load_config(preset, vocab_size=400, **settings)
    tokenizer = Tokenizer(next(train_files(TrainingText(counts), config)).files)
    assert all(len(tokenizer.tokenize(word)) <= 4 for word in words)


@pytest.mark.parametrize(
    ("preset", "settings", "message"),
    [
        ("lossless", {"model": "unigram", "min_frequency": 2}, "--min-frequency"),
        ("lossless", {"model": "unigram", "target_compression": 3}, "--target-compression"),
    ],
)
def test_what_training_would_ignore_is_refused(preset, settings, message):
    with pytest.raises(UsageError, match=message):
        Tokenizer.train(["some text"], preset, **settings)
    with pytest.raises(UsageError, match=message):
        LearnTokenizer(preset, **settings)


@pytest.mark.parametrize("job", [train, run])
@pytest.mark.parametrize(
    ("preset", "settings", "message"),
    [
        ("lossless", {"model": "unigram", "min_frequency": 2}, "--min-frequency"),
        ("lossless", {"group_by_input": True, "weights": {"hindu.txt": 2}}, "mean hindi.txt"),
        ("lossless", {"alphabet": "clusters", "whole_words": {"min_count": 2}}, "which is 0"),
        ("hindi", {"vocab_size": 262, "whole_words": {"include": ["ab", "cd"]}}, "263 or more"),
    ],
)
def test_refusals_come_before_counting(sample, tmp_path, job, preset, settings, message):
    with pytest.raises(UsageError, match=message):
        job(sample / "hindi.txt", tmp_path, load_config(preset, **settings))
    assert not list(tmp_path.rglob("*.parquet"))


def test_a_tokenizer_that_was_trained_with_an_ignored_setting_is_kept(
    sample, tmp_path, monkeypatch
):
    config = load_config("lossless", model="unigram", vocab_size=400, min_frequency=5)
    with monkeypatch.context() as unchecked:
        for module in ("beamtok.counts.learning", "beamtok.tokenizers.trainers.trainer"):
            unchecked.setattr(sys.modules[module], "check_training", lambda *_: None)
        run(sample / "hindi.txt", tmp_path, config, report=False)
    assert run(sample / "hindi.txt", tmp_path, config, report=False).train.kept


def test_an_extension_refuses_another_alphabet():
    base = Tokenizer.train(["one two"], "lossless")
    own = base_of(base).settings
    with pytest.raises(UsageError, match="alphabet"):
        check_training(load_config(own, alphabet="ordered-bytes"), own)


def test_an_extension_keeps_to_the_longest_token(tmp_path):
    base = Tokenizer.train(["abcd efgh"], "lossless")
    corpus = write_records(tmp_path / "in.jsonl", ["abcdefgh xy"])
    train(corpus, tmp_path / "out", load_config(base.config, max_token_length=6), extend=base)
    assert Tokenizer.load(tmp_path / "out").tokenize("abcdefgh xy") == ["abcd", "efgh", " xy"]


@pytest.mark.parametrize("preset", ["lossless", "dna"])
def test_every_group_has_its_own_counts(tmp_path, preset):
    records = [
        {"text": f"w{n % 7} <dna>ACGT</dna> and and {n % 3}", "b": "x y", "g": n % 300 or None}
        for n in range(900)
    ]
    config = load_config(preset, group_by="g", pair_field="b", shard_mb=0.02)
    count(write_records(tmp_path / "in.jsonl", records), tmp_path / "out", config)
    finder, wanted = WordFinder(config), Counter()
    for record in records:
        words = finder.words(Ragged.from_texts([record["text"], record["b"]])).to_strings()
        wanted.update((str(record["g"] or ""), word) for word in words.to_pylist())
    rows = pq.read_table(tmp_path / "out/data/train").to_pylist()
    assert sorted(((row["group"], row["word"]), row["count"]) for row in rows) == sorted(
        wanted.items()
    )


def test_a_group_costs_no_more_than_its_words():
    names = list(map(str, range(20_000)))
    words = WordCounts(Ragged.from_texts(["word"] * len(names)), np.ones(len(names), int))
    counter = GroupCounter()
    counter.add_counts(words.to_arrow().append_column("group", pa.array(names)))
    assert counter.nbytes < 400 * len(names)
    assert [len(table) for table in counter.drain()] == [len(names)]
