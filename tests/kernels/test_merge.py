import dataclasses
import random

import pytest

from beamtok.configs.schema import MAX_VOCABULARY
from beamtok.ragged import Ragged
from beamtok.tokenizers.models.bpe import Merges
from tests.random_texts import lists
from tests.reference.bpe import apply_merges, ranks_of

LENGTHS = [*range(20), 31, 32, 33, 63, 64, 65, 130, 256, 257]


def writable(words):
    rows = Ragged.from_lists(words)
    return Ragged(rows.values.copy(), rows.offsets)


def random_merges(rng, symbols):
    """Merges in any order, among them repeated pairs and several ways to one token."""
    triples, symbols = [], list(symbols)
    for _ in range(rng.choice([0, 1, 5, 40, 150])):
        left, right = (rng.choice(symbols[: rng.choice([4, 10, 200])]) for _ in range(2))
        result = rng.choice(symbols) if rng.random() < 0.1 else max(symbols) + 1
        triples.append((left, right, result))
        symbols.append(result)
    if rng.random() < 0.5:
        rng.shuffle(triples)
    return Merges.from_triples(triples)


@pytest.mark.parametrize("first_id", [0, 2040, 65_530, MAX_VOCABULARY - 200])
@pytest.mark.parametrize("fewest", [1, 2])
def test_the_lowest_rank_merges_first_and_the_leftmost_on_ties(first_id, fewest):
    rng = random.Random(first_id + fewest)
    for _ in range(15):
        symbols = range(first_id, first_id + rng.randint(1, 4))
        merges = random_merges(rng, symbols)
        words = [rng.choices(symbols, k=length) for length in rng.sample(LENGTHS, len(LENGTHS))]
        ranks = ranks_of(merges)
        expected = [apply_merges(word, ranks, fewest) for word in words]
        assert lists(merges.apply(writable(words), fewest=fewest)) == expected


def test_merges_may_share_a_rank_whether_or_not_they_give_the_same_id():
    rng = random.Random(0)
    for width in [1, 4] * 10:
        merges = random_merges(rng, range(3))
        merges = dataclasses.replace(merges, ranks=merges.results // width)
        ranks = {pair: (result // width, result) for pair, (_, result) in ranks_of(merges).items()}
        words = [rng.choices(range(3), k=length) for length in LENGTHS]
        expected = [apply_merges(word, ranks) for word in words]
        assert lists(merges.apply(writable(words))) == expected


def test_a_word_of_a_million_symbols_merges_from_the_left():
    doubling = Merges.from_triples([(power, power, power + 1) for power in range(20)])
    size = 1_000_003
    binary_digits = [power for power in range(20, -1, -1) if size >> power & 1]
    assert lists(doubling.apply(writable([[0] * size]))) == [binary_digits]


def test_words_fill_several_groups_around_long_ones():
    rng = random.Random(5)
    for _ in range(5):
        merges = random_merges(rng, range(3))
        words = [rng.choices(range(3), k=rng.choice([0, 0, 1, 2, 7, 64])) for _ in range(300)]
        words += [[]] * 1100 + [
            rng.choices(range(3), k=length)
            for length in (1100, 257, 255, 255, 254, 256, 256, 65, 3)
        ]
        expected = [apply_merges(word, ranks_of(merges)) for word in words]
        assert lists(merges.apply(writable(words))) == expected
