import random

import pytest

from beamtok.ragged import Ragged
from beamtok.tokenizers.models.characters import Spelling, case_pairs
from beamtok.tokenizers.patterns.unicode import as_of_16
from tests.random_texts import FRAGMENTS, any_characters, binaries, in_groups, random_texts, strings
from tests.reference import characters as reference

CASED = Spelling(False, "<space>", "<upper>", "</w>", *case_pairs())
CLUSTERS = Spelling(True, "▁")
LETTERS = [*"aAbB1_ ÉéȺⱥßẞİıǅΣςⅧⒶ𐐀𐐨\u0301"]


def random_words(seed):
    rng = random.Random(seed)
    words = random_texts(rng, 600, 8, LETTERS) + random_texts(rng, 200, 8, FRAGMENTS)
    words += [as_of_16(any_characters(rng, 5), r"\p{M}") for _ in range(200)]
    return [word for word in words if word]


@pytest.mark.parametrize(
    ("word", "marked"),
    [
        ("hello", b"hello$"),
        ("Hello", b"^hello$"),
        ("NASA", b"^^nasa$"),
        ("iPhone", b"i^phone$"),
        ("HTTPServer", b"^^http^server$"),
        ("\n", b"\n"),
    ],
)
def test_one_marker_raises_a_letter_and_two_a_run(word, marked):
    pieces, _ = CASED.pieces(Ragged.from_texts([word]))
    assert pieces.values.tobytes() == marked.replace(b"^", b"\xff").replace(b"$", b"\xfe")


@pytest.mark.parametrize("spelling", [CASED, CLUSTERS], ids=["cased", "clusters"])
def test_words_become_the_pieces_and_units_of_the_reference(spelling):
    words = random_words(0)
    expected = [reference.pieces(word, spelling) for word in words]
    pieces, groups = spelling.pieces(Ragged.from_texts(words))
    assert in_groups(binaries(pieces), groups) == [
        list(map(reference.as_bytes, word)) for word in expected
    ]
    units, groups = spelling.units(pieces)
    assert in_groups(binaries(units), groups) == [
        list(map(reference.as_bytes, reference.units(piece, spelling)))
        for word in expected
        for piece in word
    ]


def test_unmarking_restores_words_one_by_one_and_run_together():
    words = [*random_words(1), *CASED.capitals, CASED.capitals, CASED.small_letters]
    pieces, groups = CASED.pieces(Ragged.from_texts(words))
    assert strings(CASED.unmark(pieces.grouped(groups))) == words
    assert strings(CASED.unmark(pieces.grouped(groups[[0, -1]]))) == ["".join(words)]


def test_unmarking_takes_any_bytes_and_leaves_no_marker():
    rng = random.Random(2)
    rows = [
        bytes(rng.choices(b"\xff\xff\xfea\xc3\xa9\xe2\xf0\xf7\xbf", k=n % 9)) for n in range(3000)
    ]
    for row in binaries(CASED.unmark(Ragged.from_texts(rows))):
        assert not set(row) & {0xFE, 0xFF}
