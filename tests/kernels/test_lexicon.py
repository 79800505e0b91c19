import random
from collections import Counter

import numpy as np

from beamtok.ragged import Ragged
from beamtok.tokenizers.lexicon import Lexicon, hash_words
from beamtok.tokenizers.trainers.word_counts import WordCounter
from tests.random_texts import binaries


def look_alikes():
    """Words of every length that differ in one byte, or only in their trailing zeros."""
    return [
        filler * before + middle + filler * after
        for filler in (b"\0", b"a", b"\xff")
        for middle in (b"", b"\x01")
        for before in range(36)
        for after in range(36)
    ]


def random_words(rng, count):
    lengths = rng.choices([1, 2, 2, 3, 7, 8, 9, 11, 12, 15, 16, 17, 40, 300], k=count)
    return [rng.randbytes(length) for length in lengths]


def test_words_are_numbered_as_they_first_appear_while_the_table_grows():
    rng = random.Random(0)
    pool = look_alikes() + random_words(rng, 40_000)
    lexicon, numbers = Lexicon(), {}
    for count in [0, 1, 255, 256, 257, 5000, 60_000, 3, 30_000]:
        words = rng.choices(pool, k=count)
        expected = [numbers.setdefault(word, len(numbers)) for word in words]
        assert lexicon.add(Ragged.from_texts(words)).tolist() == expected
    assert binaries(lexicon.words()) == list(numbers)
    assert binaries(lexicon.words(100)) == list(numbers)[100:]


def test_finding_adds_nothing():
    words = list(dict.fromkeys(look_alikes()))
    known = {word: number for number, word in enumerate(words[::2])}
    lexicon = Lexicon(Ragged.from_texts(list(known)))
    assert lexicon.find(Ragged.from_texts(words)).tolist() == [known.get(w, -1) for w in words]
    assert len(lexicon) == len(known)


def test_a_word_is_the_same_at_the_end_of_a_buffer_as_in_the_middle():
    words = list(dict.fromkeys(random_words(random.Random(1), 300)))
    together = Ragged.from_texts(words)
    alone = [Ragged.from_texts([word]) for word in words]
    lexicon = Lexicon(together)
    assert [lexicon.find(word)[0] for word in alone] == list(range(len(words)))
    assert [hash_words(word)[0] for word in alone] == hash_words(together).tolist()


def test_hashes_spread_similar_words_evenly():
    hashes = hash_words(Ragged.from_texts([f"word{n}" * (1 + n % 4) for n in range(16_000)]))
    assert 0 <= hashes.min() < hashes.max() < 2**31
    for bits in (hashes % 16, hashes >> 27):
        assert np.bincount(bits, minlength=16).min() > 850


def test_counts_are_summed_in_64_bits_and_start_again_after_a_drain():
    rng, counter = random.Random(2), WordCounter()
    pool = random_words(rng, 3000)
    for _ in range(2):
        plain, weighted = rng.choices(pool, k=5000), rng.choices(pool, k=2000)
        weights = [rng.randrange(1, 2**40) for _ in weighted]
        expected = Counter(plain)
        for word, weight in zip(weighted, weights, strict=True):
            expected[word] += weight
        counter.add(Ragged.from_texts(plain)).add(Ragged.from_texts(weighted), np.array(weights))
        counts = counter.drain()
        assert dict(zip(binaries(counts.words), counts.counts.tolist(), strict=True)) == expected
