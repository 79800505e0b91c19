"""The whole encoder, by its path for one short text and by its path for batches."""

import functools
import random

import pytest

from beamtok import Tokenizer
from beamtok.kernels.short_text import LONGEST
from beamtok.tokenizers.models import word_cache
from tests.random_texts import FRAGMENTS, random_text, random_texts
from tests.reference.bpe import encode_bytes
from tests.reference.characters import encode_characters

PRESETS = ["bytelevel", "lossless", "hindi-bytes", "hindi", "cased"]
NORMALIZED = [each for each in FRAGMENTS if each not in "\u0301\u0323\u0958\u2003" and each != "क़"]


@functools.cache
def trained_files(preset):
    texts = random_texts(random.Random(preset), 1000)
    return Tokenizer.train(texts, preset, vocab_size=700).files


def expected_ids(tokenizer, texts):
    model = tokenizer.engine.model
    return (encode_characters if model.characters else encode_bytes)(texts, model)


def one_by_one(tokenizer, texts):
    return [tokenizer.encode(text, add_special_tokens=False) for text in texts]


def together(tokenizer, texts):
    return tokenizer.encode_batch(texts, add_special_tokens=False).to_pylist()


@pytest.mark.parametrize("preset", PRESETS)
def test_both_paths_give_the_reference_ids_whichever_filled_the_cache(preset):
    rng, tokenizer = random.Random(0), Tokenizer(trained_files(preset))
    for fragments, paths in [
        (NORMALIZED, (one_by_one, together)),
        (FRAGMENTS, (together, one_by_one)),
    ]:
        texts = ["", " ", *random_texts(rng, 150, 20, fragments)]
        expected = expected_ids(tokenizer, texts)
        for encode in paths * 2:
            assert encode(tokenizer, texts) == expected


@pytest.mark.parametrize("preset", PRESETS)
def test_texts_at_the_limit_of_the_short_path_fit_its_buffers(preset):
    tokenizer = Tokenizer(trained_files(preset))
    texts = [
        (unit * size)[:size]
        for unit in ("~", "x1", "Q ", "\n", "qQ")
        for size in (LONGEST - 1, LONGEST, LONGEST + 1)
    ]
    expected = together(Tokenizer(trained_files(preset)), texts)
    assert one_by_one(tokenizer, texts + texts) == expected + expected


def test_short_texts_alone_make_the_cache_grow():
    rng = random.Random(1)
    texts = [random_text(rng, 600, [*"abcdefghijkléह   "]) for _ in range(400)]
    short, batch = (Tokenizer(trained_files("lossless")) for _ in range(2))
    assert one_by_one(short, texts) == together(batch, texts)


def test_a_full_cache_starts_afresh_without_changing_ids(monkeypatch):
    monkeypatch.setattr(word_cache, "_MOST_WORDS", 0)
    tokenizer = Tokenizer(trained_files("lossless"))
    texts = random_texts(random.Random(2), 50)
    expected = expected_ids(tokenizer, texts)
    for encode in (together, one_by_one) * 2:
        assert encode(tokenizer, texts) == expected
