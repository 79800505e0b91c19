import random

import pytest
from tokenizers import Regex, pre_tokenizers

from beamtok import Tokenizer
from beamtok.configs.patterns import PATTERNS
from beamtok.ragged import Ragged
from beamtok.tokenizers.patterns.portability import portable
from beamtok.tokenizers.pre_tokenizer import PreTokenizer
from tests.random_texts import FRAGMENTS, any_characters, in_groups, random_texts, strings
from tests.reference.words import split

KNOWN_TEXTS = random_texts(random.Random(0), 200, fragments=[*FRAGMENTS, "ss", "ﬆ", "\u212a", "]"])
TEXTS = [*KNOWN_TEXTS, any_characters(random.Random(1), 20_000)]
REWRITTEN = [r"\w+", r"\W", r"[\w-]+", r"\b\w", "^.", ".$", r".\Z", "a{2}?", r"\d{1,3}+", r"\pL+"]
REWRITTEN += [r"[\x80-\xff]+", r"\U0001f600"]
SHARED = [r"\p{Han}+", r"\P{Latin}+", r"(?i:k|'[sd])", r"(?<!\s)a", r"\s*", "[]a]+", "a{,2}", "a++"]


def words(pattern, texts):
    found, rows = PreTokenizer((pattern,)).split(Ragged.from_texts(texts))
    return in_groups(strings(found), rows)


@pytest.mark.parametrize("pattern", [*PATTERNS.values(), *REWRITTEN, *SHARED])
def test_a_portable_pattern_keeps_its_meaning_and_has_it_in_hugging_face(pattern):
    written = portable(pattern)
    assert (written != pattern) == (pattern in REWRITTEN)
    assert portable(written) == written
    assert words(written, KNOWN_TEXTS) == [split(text, pattern) for text in KNOWN_TEXTS]
    theirs = pre_tokenizers.Split(Regex(written), "isolated").pre_tokenize_str
    assert words(written, TEXTS) == [[word for word, _ in theirs(text)] for text in TEXTS]


@pytest.mark.parametrize(
    "pattern",
    [
        *["(?i)a", "(?i:ss)", "(?i:i)", "(?i:[a-z])", r"(?i:\p{Lu})", r"\p{Word}", r"\p{XDigit}"],
        *[r"\p{IsHan}", r"[\s-a]", "[a&&b]", "[[:alpha:]]", "(?=a)*b", "(?:ab){1,2}+", r"(a)\1"],
    ],
)
def test_a_pattern_that_the_engines_may_read_differently_is_not_portable(pattern):
    assert portable(pattern) is None


def test_such_a_pattern_works_but_gets_no_tokenizer_json():
    tokenizer = Tokenizer.train(["Miss miß"], "lossless", pattern="(?i:ss)")
    assert tokenizer.words("MiSS miß") == ["Mi", "SS", " miß"]
    assert "tokenizer.json" not in tokenizer.files


def test_classes_are_those_of_unicode_16_on_both_paths():
    garay, sidetic = "\U00010d4a", "\U00010940"  # Letters since Unicode 16 and 17.
    for pattern in (r"\p{L}+", r"(?<!x)\p{L}+"):
        assert words(pattern, [f"a{garay}{sidetic}"]) == [[f"a{garay}", sidetic]]
