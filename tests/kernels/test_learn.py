import random

import numpy as np
import pytest

from beamtok.kernels.learn import NEVER_MERGES
from beamtok.ragged import Ragged
from beamtok.tokenizers.models.byte_names import to_name
from beamtok.tokenizers.trainers.learner import Learner, Symbols
from tests.reference.bpe import learn


def learn_compiled(
    words,
    counts,
    alphabet_size,
    most,
    floor=1,
    length_limit=None,
    barred=(),
    *,
    occurrences=None,
    fewest=1,
    most_for_one=1,
    lengths=None,
):
    lengths = np.array((lengths or [1] * alphabet_size) + [NEVER_MERGES] * most)
    lengths[list(barred)] = NEVER_MERGES
    seen = occurrences and np.array(occurrences)
    symbols, limits = (
        Symbols(lengths, length_limit),
        {"fewest": fewest, "most_for_one": most_for_one},
    )
    learner = Learner(
        Ragged.from_lists(words), np.array(counts, int), symbols, floor, occurrences=seen, **limits
    )
    steps = []
    while len(steps) < most and (pair := learner.pop_best()):
        learner.merge(alphabet_size + len(steps))
        steps.append((pair, learner.tokens))
    return steps


@pytest.mark.parametrize(
    "options",
    [{}, {"floor": 4}, {"length_limit": 2}, {"length_limit": 5}, {"barred": (0,)}],
    ids=str,
)
def test_merges_are_those_of_recounting_at_every_step(options):
    rng = random.Random(str(options))
    for _ in range(60):
        alphabet_size, longest = rng.choice([1, 2, 2, 3, 6]), rng.choice([3, 10, 60])
        words = [
            rng.choices(range(alphabet_size), k=rng.randint(1, longest))
            for _ in range(rng.randint(1, 20))
        ]
        counts = rng.choices(rng.choice([[1], [1, 2, 3], [1, 7, 1000, 2**40]]), k=len(words))
        arguments = words, counts, alphabet_size, 50
        assert learn_compiled(*arguments, **options) == learn(*arguments, **options)


def test_weights_rank_the_pairs_that_occur_often_enough_and_fit():
    rng = random.Random(3)
    for _ in range(150):
        alphabet_size = rng.choice([1, 2, 3, 6])
        words = [rng.choices(range(alphabet_size), k=rng.randint(1, 20)) for _ in range(15)]
        occurrences = rng.choices([1, 1, 2, 9], k=len(words))
        counts = [times * rng.choice([1, 3, 2**40]) for times in occurrences]
        options = {
            "occurrences": occurrences,
            "fewest": rng.choice([1, 1, 2, 3, 12]),
            "most_for_one": rng.choice([1, 3]),
            "lengths": rng.choices([1, 1, 2, 5], k=alphabet_size),
            "length_limit": rng.choice([None, 2, 4, 8]),
        }
        arguments = words, counts, alphabet_size, 50
        assert learn_compiled(*arguments, **options) == learn(*arguments, **options)


def test_tokens_keep_the_order_of_their_names_however_they_crowd_together():
    rng, spellings = random.Random(4), [b" ", b"a", b"b"]
    symbols = Symbols(np.ones(400, int), names=list(map(to_name, spellings)))
    crowded = [b"a" * length for length in range(2, 200)]
    scattered = {bytes(rng.choices(b" bc\xff", k=6)) for _ in range(190)}
    for spelling in [*crowded, *sorted(scattered, key=lambda each: each[::-1])]:
        symbols.add(len(spellings), spelling)
        spellings.append(spelling)
    places = symbols.order[: len(spellings)].tolist()
    assert len(set(places)) == len(places)
    in_order = [spelling for _, spelling in sorted(zip(places, spellings, strict=True))]
    assert in_order == sorted(spellings, key=to_name, reverse=True)


def test_no_pair_is_lost_when_the_table_and_the_heap_grow():
    rng = random.Random(0)
    words = [rng.choices(range(400), k=30) for _ in range(2000)]
    arguments = words, rng.choices(range(1, 50), k=len(words)), 400, 5
    assert learn_compiled(*arguments) == learn(*arguments)


def test_pairs_leave_the_heap_by_falling_count_and_then_by_id():
    rng = random.Random(1)
    pairs = rng.sample([(left, right) for left in range(70) for right in range(70)], 4000)
    counts = rng.choices(range(1, 30), k=len(pairs))
    order = sorted(zip(counts, pairs, strict=True), key=lambda each: (-each[0], each[1]))
    steps = learn_compiled(pairs, counts, 70, 5000)
    assert [pair for pair, _ in steps] == [pair for _, pair in order]


def test_merging_to_the_end_leaves_one_token_for_each_word():
    rng = random.Random(2)
    words = [rng.choices(range(50), k=rng.randint(1, 30)) for _ in range(1500)]
    assert learn_compiled(words, [3] * len(words), 50, 30_000)[-1][1] == 3 * len(words)


@pytest.mark.parametrize("words", [[], [[0]], [[0], [1]]])
def test_words_without_pairs_give_no_merges(words):
    assert learn_compiled(words, [1] * len(words), 2, 5) == []
