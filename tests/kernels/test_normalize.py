import random

import pytest

from beamtok.ragged import Ragged
from beamtok.tokenizers.normalizer import Normalizer
from tests.random_texts import FRAGMENTS, random_text, random_texts, strings
from tests.reference.words import normalize

# Marks of several classes, jamo, singletons, exclusions, and vowels that compose with vowels.
UNSTABLE = [*"ae \u0301\u0316\u0323\u0327\u0334\u0344\u0345\u05b0\u093c\u094d\u0f73न\u0958"]
UNSTABLE += [*"\u1100\u1161\u11a8가\u212b\u09c7\u09be\u0b47\u0b57ﬁ①\uff76\uff9e\U0001d15e¨"]
SPACES = [
    *"  \t\n\r\x1f\x85\xa0¡\u1680ᚁ\u2000\u200a\u200b\u2029\u205f—\u3000、",
    "x" * 29,
    "y" * 61,
]


def assert_normalizes(texts, form, whitespace, prefix_space):
    found = Normalizer(form, whitespace).apply(Ragged.from_texts(texts), prefix_space=prefix_space)
    assert strings(found) == [normalize(text, form, whitespace, prefix_space) for text in texts]


@pytest.mark.parametrize("form", ["nfc", "nfkc"])
def test_normalizing_only_doubtful_stretches_equals_normalizing_everything(form):
    rng = random.Random(form)
    for fragments, longest in [(UNSTABLE, 3), (UNSTABLE, 60), (UNSTABLE + FRAGMENTS, 200)]:
        assert_normalizes(random_texts(rng, 800, longest, fragments), form, "none", False)
    for text in random_texts(rng, 300, 5, UNSTABLE):
        assert_normalizes([text], form, "all", True)


@pytest.mark.parametrize("prefix_space", [False, True])
@pytest.mark.parametrize("whitespace", ["all", "horizontal", "none"])
def test_runs_of_whitespace_collapse_within_each_text(whitespace, prefix_space):
    rng = random.Random(whitespace)
    batches = [[], [""], ["a"] * 100, [" "] * 100, [random_text(rng, 5000)]]
    batches += [random_texts(rng, 600, longest, SPACES) for longest in (2, 30)]
    batches += [
        ["x" * size + run + "y"] for size in range(58, 68) for run in ("  ", " \u3000", " ")
    ]
    for texts in batches:
        assert_normalizes(texts, "none", whitespace, prefix_space)


@pytest.mark.parametrize(
    ("form", "expected_columns"), [("nfc", [1, 1, 1, 3, 3]), ("nfkc", [3, 3, 3, 3, 3])]
)
def test_unicodes_normalization_test_passes(shared_data, form, expected_columns):
    listing = shared_data / "conformance/unicode-15.0.0/NormalizationTest.txt"
    cases = [
        ["".join(chr(int(code, 16)) for code in field.split()) for field in line.split(";")[:5]]
        for line in listing.read_text("utf-8").splitlines()
        if line[0] not in "#@"
    ]
    assert len(cases) > 19_000
    for given, expected in enumerate(expected_columns):
        found = Normalizer(form).apply(Ragged.from_texts([case[given] for case in cases]))
        assert strings(found) == [case[expected] for case in cases]
    listed = {case[0] for case in cases}
    others = [chr(n) for n in range(0x1CC00) if not 0xD800 <= n < 0xE000 and chr(n) not in listed]
    assert strings(Normalizer(form).apply(Ragged.from_texts(others))) == others
