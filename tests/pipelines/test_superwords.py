"""Superwords: what they may join, their ids, and the ways to train them."""

import itertools
import json
import random
from collections import Counter

import apache_beam as beam
import pytest
import regex
import tokenizers

from beamtok import InputError, Tokenizer, UsageError, load_config
from beamtok.configs.patterns import WORDS_OF_LETTERS
from beamtok.pipelines import Runner, count, run, train
from beamtok.ragged import Ragged
from beamtok.tokenizers.models.superwords import Stages
from beamtok.tokenizers.trainers.word_counts import WordCounter, WordFinder
from beamtok.transforms import CountWords, LearnTokenizer
from tests import training_data as data
from tests.corpora import rows_in
from tests.random_texts import FRAGMENTS, random_texts, strings
from tests.sample_tokenizers import documents, trained

SIZES = {"vocab_size": 1200, "superwords": 400}
TEXTS = random_texts(random.Random(6), 400, fragments=[*FRAGMENTS, *[" the", " of", " में"] * 9])


def merges_of(tokenizer):
    return json.loads(tokenizer.files["tokenizer.json"])["model"]["merges"]


def library_ids(content, texts):
    encoded = tokenizers.Tokenizer.from_str(content).encode_batch(texts, add_special_tokens=False)
    return [each.ids for each in encoded]


@pytest.mark.parametrize("pattern", WORDS_OF_LETTERS)
def test_phrases_are_the_patterns_own_words_joined_at_single_spaces(pattern):
    plain, joining = (
        WordFinder(load_config("lossless", pattern=pattern, phrases=each)) for each in (False, True)
    )
    joining.count(texts := Ragged.from_texts(TEXTS), counter := WordCounter())
    words = joining.split_phrases([phrases := counter.drain()])
    counted = dict(zip(strings(words.words), words.counts.tolist(), strict=True))
    assert counted == Counter(strings(plain.words(texts)))
    joined = set(strings(phrases.words)) - set(counted)
    assert len(joined) > 100
    assert all(regex.fullmatch(r"( ?[\p{L}\p{M}\u200c\u200d']+)+", each) for each in joined)


def test_only_the_last_tokens_join_words_and_at_most_four_of_letters():
    texts = [*documents(), *["one two three four five six, x = y + 1 or 2 a\nb c"] * 50]
    tokenizer, plain = (
        Tokenizer.train(texts, "lossless", **sizes) for sizes in (SIZES, {"vocab_size": 800})
    )
    assert tokenizer.engine.tokens[:800] == plain.engine.tokens
    pieces = [tokenizer.decode([token]) for token in range(800, len(tokenizer))]
    joined = [piece for piece in pieces if len(piece.split()) > 1]
    assert max(len(piece.split()) for piece in joined) == 4
    assert all(regex.fullmatch(r"[\p{L}\p{M} \ufffd]+", piece) for piece in joined)
    assert len(tokenizer.encode(texts[-1])) < len(plain.encode(texts[-1])) - 4


def test_the_second_stage_is_hugging_faces_trainer_on_phrases():
    texts = [" ".join(words) for words in itertools.product(["ab", "bca", "c", "aab"], repeat=3)]
    texts = random.Random(0).choices(texts, k=500)
    ours = Tokenizer.train(texts, "lossless", vocab_size=300, superwords=42)
    theirs = tokenizers.ByteLevelBPETokenizer()
    theirs.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(False, use_regex=False)
    theirs.train_from_iterator(texts, 298, min_frequency=0, show_progress=False)
    assert merges_of(ours) == json.loads(theirs.to_str())["model"]["merges"]


@pytest.mark.parametrize("preset", ["bytelevel", "lossless", "hindi-bytes"])
def test_stock_tokenizers_gives_our_ids_also_from_the_file_alone(preset, tmp_path):
    texts = [*documents(), *TEXTS]
    content = Tokenizer.train(texts, preset, **SIZES).files["tokenizer.json"]
    (tmp_path / "tokenizer.json").write_bytes(content)
    alone, expected = (
        Tokenizer.load(tmp_path / "tokenizer.json"),
        library_ids(content.decode(), texts),
    )
    assert len(Stages.of(alone.engine.model).late) > 300
    assert alone.encode_batch(texts, add_special_tokens=False).to_pylist() == expected
    assert [alone.encode(text, add_special_tokens=False) for text in texts] == expected


@pytest.mark.parametrize("shuffled", [slice(0), slice(600, None), slice(None)], ids=str)
def test_merges_that_join_words_in_any_order_give_the_librarys_ids(shuffled, tmp_path):
    file = json.loads(trained("lossless", **SIZES).files["tokenizer.json"])
    merges = file["model"]["merges"]
    merges[shuffled] = random.Random(1).sample(merges[shuffled], len(merges[shuffled]))
    (tmp_path / "tokenizer.json").write_text(content := json.dumps(file))
    ids = Tokenizer.load(tmp_path).encode_batch(documents(), add_special_tokens=False)
    assert ids.to_pylist() == library_ids(content, documents())


def test_every_route_gives_the_same_tokenizer(tmp_path):
    halves = [
        data.write_records(tmp_path / f"{half}.jsonl", documents()[half::2]) for half in (0, 1)
    ]
    settings = {"max_word_bytes": 9000, **SIZES}  # So the phrases are a sample.
    config = load_config("lossless", **settings)
    run(halves, tmp_path / "run", config, report=False, runner=Runner(workers=3))
    for half in halves:
        count(half, tmp_path / half.stem, load_config("lossless", phrases=True, shard_mb=0.002))
    train([tmp_path / "0", tmp_path / "1"], tmp_path / "folders", config)
    train(tmp_path / "run/counts", tmp_path / "sizes", sizes=[1200, 1500])
    expected = merges_of(trained("lossless", **settings))
    for folder in ("run/tokenizer", "folders", "sizes/1200"):
        assert merges_of(Tokenizer.load(tmp_path / folder)) == expected
    train(tmp_path / "run/counts", tmp_path / "plain", load_config("lossless", vocab_size=1200))
    assert (
        Tokenizer.load(tmp_path / "plain").files["tokenizer.json"]
        == trained("lossless", 1200).files["tokenizer.json"]
    )


def test_weights_decide_which_phrases_are_learned(tmp_path):
    texts = {"a": "red fox. " * 5, "b": "old hen. " * 9}
    corpus = data.write_records(tmp_path / "in.jsonl", [{"text": texts[g], "g": g} for g in texts])
    for weight, learned in ((1, " old hen"), (3, " red fox")):
        config = load_config("lossless", superwords=1, group_by="g", weights={"a": weight})
        train(corpus, tmp_path / "out", config, retrain=True)
        tokenizer = Tokenizer.load(tmp_path / "out")
        assert tokenizer.decode([len(tokenizer) - 1]) == learned


def test_an_extension_of_superwords_joins_words_too(tmp_path):
    base = trained("lossless", **SIZES)
    corpus = data.write_records(tmp_path / "in.jsonl", ["zig zag zog zug zeg"] * 10)
    train(corpus, tmp_path / "out", extend=base, sizes=[1300])
    assert len(Tokenizer.load(tmp_path / "out").tokenize("zig zag zog zug zeg")) == 2


def test_chunks_of_endless_phrases_keep_their_ids(tmp_path, monkeypatch):
    monkeypatch.setattr("beamtok.readers.documents.CHUNK_BYTES", 5000)
    words = regex.findall(r"[a-z]+", documents()[-1].lower()) * 4
    text = " ".join([*words, *["ha"] * 9001, *words, "so", *["ha"] * 9000, *words])
    (tmp_path / "a.txt").write_text(text, "utf-8")
    run(tmp_path / "a.txt", tmp_path / "out", load_config("lossless", **SIZES), report=False)
    rows, tokenizer = rows_in(tmp_path / "out/shards"), Tokenizer.load(tmp_path / "out/tokenizer")
    assert len(rows) > 10
    assert [each for row in rows for each in row["input_ids"]] == tokenizer.encode(text)
    assert tokenizer.tokenize(" ha ha ha ha") == [" ha ha ha ha"]


def test_only_words_have_a_longest_length_and_not_phrases(monkeypatch):
    tokenizer = trained("lossless", **SIZES)
    monkeypatch.setattr("beamtok.tokenizers.pre_tokenizer.MAX_WORD_BYTES", 3000)
    text = "of the " * 1000
    assert tokenizer.decode(tokenizer.encode(text)) == text
    with pytest.raises(InputError, match=r"index 1: it has a word of over"):
        tokenizer.encode_batch(["One, two, three.", "a " + "b" * 4000])
    monkeypatch.setattr("beamtok.tokenizers.trainers.word_counts._LONGEST_PHRASE", 1000)
    phrases, rows = WordFinder(tokenizer.config).words_by_text(Ragged.from_texts(["A.", text, "B"]))
    assert strings(phrases.grouped(rows)) == ["A.", text, "B"]
    assert sum(len(phrase.split()) for phrase in strings(phrases)) == 2003
    assert phrases.lengths.max() < 1010


@pytest.mark.parametrize(
    ("preset", "settings", "remedy"),
    [
        ("lossless", {"model": "unigram"}, "--superwords 0"),
        ("lossless", {"alphabet": "characters"}, "--superwords 0"),
        ("lossless", {"pattern": "whitespace"}, "give --pattern"),
        ("lossless", {"vocab_size": 500}, "a quarter of --vocab-size"),
        ("hindi", {}, "lossless"),
    ],
)
def test_what_cannot_have_superwords_is_refused_before_counting(
    sample, tmp_path, preset, settings, remedy
):
    with pytest.raises(UsageError, match=remedy):
        run(sample, tmp_path, load_config(preset, superwords=300, **settings))
    assert not list(tmp_path.rglob("*.parquet"))


def test_counts_or_a_base_without_phrases_are_refused(sample, tmp_path):
    count(sample, tmp_path / "counts", "lossless")
    config = load_config("lossless", superwords=100)
    with pytest.raises(InputError, match="Count again with --phrases"):
        train(tmp_path / "counts", tmp_path / "out", config)
    with pytest.raises(UsageError, match="Leave out --superwords"):
        train(sample, tmp_path / "out", config, extend=trained("lossless"))


def test_phrases_in_a_pipeline_are_never_taken_for_words():
    pipeline = beam.Pipeline("FnApiRunner")
    counts = pipeline | beam.Create(["one two"]) | CountWords("lossless", phrases=True)
    _ = counts | LearnTokenizer("lossless")
    with pytest.raises(UsageError, match="phrases=True"):
        pipeline.run()
