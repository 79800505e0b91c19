import random

import pytest

from beamtok.configs.patterns import PATTERNS
from beamtok.errors import BadRows
from beamtok.ragged import Ragged
from beamtok.tokenizers import pre_tokenizer as pre_tokenizer
from beamtok.tokenizers.pre_tokenizer import PreTokenizer, scanner_for
from tests.random_texts import in_groups, random_text, random_texts, strings
from tests.reference.words import split

ATOMS = ["a", "b", "é", " ", "[ab]", "[^a]", "[^é ]", r"\s", r"\S", ".", "(?i:a)"]
REPEATS = [
    "",
    "",
    "",
    "+",
    "*",
    "?",
    "{2}",
    "{1,3}",
    "{2,}",
    "+?",
    "*?",
    "??",
    "++",
    "?+",
    "{1,2}+",
]
LETTERS = [*"aaabbAé 中\n"]


def assert_splits_as_regex_does(texts, *patterns):
    words, rows = PreTokenizer(patterns).split(Ragged.from_texts(texts))
    assert in_groups(strings(words), rows) == [split(text, *patterns) for text in texts], patterns


def random_pattern(rng, depth=2):
    def item():
        kind = rng.random() if depth else 1
        if kind < 0.12:
            return f"(?{rng.choice('=!')}{random_pattern(rng, depth - 1)})"
        if kind < 0.3:
            return f"(?:{random_pattern(rng, depth - 1)}){rng.choice(REPEATS[:11])}"
        return rng.choice(ATOMS) + rng.choice(REPEATS)

    def sequence():
        return "".join(item() for _ in range(rng.randint(1, 3))) + r"\Z" * (rng.random() < 0.05)

    return "|".join(sequence() for _ in range(rng.randint(1, 1 + depth)))


@pytest.mark.parametrize("name", PATTERNS)
def test_named_patterns_run_compiled_and_split_as_regex_does(name):
    rng, pattern = random.Random(name), PATTERNS[name]
    assert scanner_for(pattern)
    assert_splits_as_regex_does(random_texts(rng, 1000), pattern)
    assert_splits_as_regex_does([random_text(rng, 20_000)], pattern)
    for texts in [[], [""], ["", "", "a", ""], *([text] for text in random_texts(rng, 100))]:
        assert_splits_as_regex_does(texts, pattern)


@pytest.mark.parametrize("name", ["gpt2", "cl100k", "o200k", "lossless"])
def test_runs_longer_than_a_lane_carry_their_state_across_it(name):
    rng = random.Random(name)
    runs = [rng.choice("1१ \naA中!") * rng.choice([1, 2, 1000, 3001, 20_000]) for _ in range(25)]
    assert_splits_as_regex_does(["".join(runs)], PATTERNS[name])
    assert_splits_as_regex_does(runs, PATTERNS[name])


def test_texts_may_end_anywhere_in_a_block():
    rng = random.Random(0)
    text = random_text(rng, 17_000, [*"ab1  \n'"])
    edges = [0, 64, 128, 1024, 4096, 8192, 8256, 16_384, 16_512]
    for size in [edge + extra for edge in edges for extra in (-1, 0, 1) if edge + extra >= 0]:
        assert_splits_as_regex_does([text[:size]], PATTERNS["cl100k"])
        assert_splits_as_regex_does([text[:size], "", "é"], PATTERNS["cl100k"])


def test_random_patterns_split_as_regex_does():
    rng, compiled = random.Random(1), 0
    texts = random_texts(rng, 1500, 12, LETTERS)
    while compiled < 40:
        pattern = random_pattern(rng)
        if scanner_for(pattern):
            compiled += 1
            assert_splits_as_regex_does(texts, pattern)


@pytest.mark.parametrize("pattern", [r"(?<=a)b+", r"(\w)\1", r"\b\w", r"a*", r"^.|.$", r"\X"])
def test_patterns_outside_the_subset_still_work(pattern):
    assert_splits_as_regex_does(random_texts(random.Random(2), 200), pattern)


def test_each_pattern_splits_the_words_of_the_one_before():
    texts = random_texts(random.Random(3), 500)
    assert_splits_as_regex_does(texts, r"\p{N}{1,3}", r"[一-龥ぁ-ゟ]+", PATTERNS["gpt2"])


def test_a_word_too_long_to_merge_is_blamed_on_its_text(monkeypatch):
    monkeypatch.setattr(pre_tokenizer, "MAX_WORD_BYTES", 100)
    with pytest.raises(BadRows) as error:
        PreTokenizer((PATTERNS["gpt2"],)).split(
            Ragged.from_texts(["a " * 200, "b " + "a" * 101, "c"])
        )
    assert list(error.value.reasons) == [1]
