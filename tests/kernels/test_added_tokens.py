import random

import pytest

from beamtok.ragged import Ragged
from beamtok.tokenizers.added_tokens import ROW_END, AddedToken, AddedTokenMatcher
from tests.random_texts import in_groups, random_text, random_texts, strings
from tests.reference.words import cut_at_added_tokens

LETTERS = [*"ab<é中\0"]


def cut(tokens, texts, allow_special=True):
    """Return text, token, text, ..., text for each text."""
    segments = AddedTokenMatcher(tokens).cut(Ragged.from_texts(texts), allow_special)
    names = {token.id: token.content for token in tokens} | {ROW_END: None}
    pairs = list(zip(strings(segments.texts), map(names.get, segments.followers), strict=True))
    return [[each for pair in row for each in pair][:-1] for row in in_groups(pairs, segments.rows)]


@pytest.mark.parametrize("longest", [3, 20, 200])
def test_the_leftmost_literal_wins_and_then_the_longest(longest):
    rng = random.Random(longest)
    for _ in range(60):
        contents = sorted({random_text(rng, rng.randint(1, 4), LETTERS) for _ in range(4)})
        tokens = [AddedToken(number, content) for number, content in enumerate(contents)]
        texts = random_texts(rng, rng.randrange(12), longest, LETTERS + contents)
        assert cut(tokens, texts) == [cut_at_added_tokens(text, contents) for text in texts]


def test_a_literal_never_spans_two_texts():
    assert cut([AddedToken(0, "<s>")], ["<", "", "s>", "<s"]) == [["<"], [""], ["s>"], ["<s"]]


def test_a_special_token_that_is_not_allowed_stays_text_with_all_within_it():
    tokens = [AddedToken(0, "<end>"), AddedToken(1, "end", special=False)]
    assert cut(tokens, ["<end> end"], allow_special=False) == [["<end> ", "end", ""]]


def test_a_token_can_take_the_whitespace_beside_it():
    tokens = [AddedToken(0, "<l>", lstrip=True), AddedToken(1, "<r>", rstrip=True)]
    assert cut(tokens, ["a \u3000<l> b <r>\n c", "<r>  <l>"]) == [
        ["a", "<l>", " b ", "<r>", "c"],
        ["", "<r>", "", "<l>", ""],
    ]
