import itertools
import json
import random

import numpy as np
import pytest
import tokenizers
from tokenizers.pre_tokenizers import ByteLevel

from beamtok import Tokenizer, load_config
from beamtok.ragged import Ragged
from beamtok.tokenizers.trainers.bpe_training import TrainingText
from beamtok.tokenizers.trainers.trainer import train_files
from beamtok.tokenizers.trainers.word_counts import WordCounter, WordCounts, WordFinder
from tests.random_texts import random_texts
from tests.sample_tokenizers import documents


def model_of(tokenizer):
    return json.loads(tokenizer.files["tokenizer.json"])["model"]


def train_on_counts(counts, **settings):
    return Tokenizer(
        next(train_files(TrainingText(counts), load_config("lossless", **settings))).files
    )


def merges_for(counts):
    table = WordCounts(Ragged.from_texts(list(counts)), np.array(list(counts.values())))
    return ["".join(pair) for pair in model_of(train_on_counts(table))["merges"]]


@pytest.mark.parametrize(
    ("preset", "pattern"), [("bytelevel", None), ("lossless", None), ("lossless", "gpt2")]
)
@pytest.mark.parametrize(
    "options",
    [
        {"vocab_size": 2000},
        {"vocab_size": 32_000},
        {"vocab_size": 32_000, "min_frequency": 3},
        {"vocab_size": 2000, "max_token_length": 5},
    ],
    ids=str,
)
def test_vocabulary_and_merges_are_those_of_hugging_faces_trainer(preset, pattern, options):
    texts = [*documents(), *random_texts(random.Random(0), 300)]
    ours = Tokenizer.train(texts, preset, pattern=pattern, sentences=False, **options)
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE())
    stages = tokenizers.Tokenizer.from_str(ours.files["tokenizer.json"].decode())
    theirs.normalizer, theirs.pre_tokenizer = stages.normalizer, stages.pre_tokenizer
    trainer = tokenizers.trainers.BpeTrainer(
        special_tokens=list(ours.config.special.tokens),
        initial_alphabet=ByteLevel.alphabet(),
        show_progress=False,
        **options,
    )
    collapses = ours.config.prepare.whitespace != "none"  # Then a blank document has no row.
    theirs.train_from_iterator([text for text in texts if text.strip() or not collapses], trainer)
    expected = json.loads(theirs.to_str())["model"]
    assert model_of(ours)["merges"] == expected["merges"]
    assert model_of(ours)["vocab"] == expected["vocab"]


def test_tied_pairs_merge_in_id_order():
    assert merges_for({"cd": 3, "ba": 3, "ab": 3}) == ["ab", "ba", "cd"]


@pytest.mark.parametrize("preset", ["lossless", "hindi", "cased"])
def test_a_corpus_of_ties_gives_the_same_files_in_any_order(preset):
    words = ["".join(letters) for letters in itertools.product("abकखग", repeat=3)] * 50
    orders = [random.Random(seed).sample(words, len(words)) for seed in range(3)]
    first, *others = (Tokenizer.train(order, preset, vocab_size=310).files for order in orders)
    assert others == [first, first]


def test_a_pair_seen_three_billion_times_merges_first():
    counts = {"ab": 2_000_000_000, "xy": 3_000_000_000, "cd": 2**32 + 5, "ef": 6}
    assert merges_for(counts) == ["cd", "xy", "ab", "ef"]


def test_summed_counts_of_three_parts_give_the_merges_of_the_whole():
    finder, total = WordFinder(load_config("lossless")), WordCounter()
    for part in range(3):
        counter = WordCounter()
        finder.count(Ragged.from_texts(documents()[part::3]), counter)
        counts = counter.drain()
        total.add(counts.words, counts.counts)
    summed = train_on_counts(total.drain(), vocab_size=1000)
    assert summed.files == Tokenizer.train(documents(), "lossless", vocab_size=1000).files


def test_one_word_of_ten_megabytes_trains():
    word = np.random.default_rng(0).choice(np.frombuffer(b"ACGT", np.uint8), 10_000_000)
    text = word.tobytes().decode()
    tokenizer = Tokenizer.train([text], "lossless", vocab_size=2000)
    assert len(tokenizer) == 2000
    assert len(tokenizer.encode(text[:100_000])) < 25_000


@pytest.mark.parametrize("preset", ["bytelevel", "lossless", "hindi", "cased"])
@pytest.mark.parametrize("character", ["a", "^"])
def test_a_million_of_one_character_encode(preset, character):
    runs = [character * 1000, character * 999]
    tokenizer = Tokenizer.train(runs, preset, pattern="whitespace", whole_words={"most": 0})
    ids = tokenizer.encode(character * 1_000_000)
    assert len(ids) < 5000
    assert tokenizer.decode(ids) == character * 1_000_000


def test_a_million_marks_on_one_letter_encode():
    text = "क" + "ा" * 1_000_000
    tokenizer = Tokenizer.train(["का"], "hindi")
    assert tokenizer.decode(tokenizer.encode(text)) == text
