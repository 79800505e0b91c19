"""The streaming decoder's pieces add up to `decode`, and come as soon as they are certain."""

import random

import numpy as np
import pytest

from beamtok import InputError, UsageError
from tests.families import published
from tests.sample_tokenizers import PRESETS, trained
from tests.tokenizers.test_offsets import edited, hard_texts, load_sentencepiece, load_small


def assert_adds_up(tokenizer, longest=12):
    rng, size = random.Random(0), tokenizer.vocab_size
    rows = tokenizer.encode_batch(hard_texts(60), allow_special=True).to_pylist()
    spaces = tokenizer.encode("a   A  AB", add_special_tokens=False)
    pools = [range(size), range(min(size, 300)), range(5), spaces]
    rows += [
        [rng.choice(rng.choice(pools)) for _ in range(rng.randrange(longest))] for _ in range(200)
    ]
    rows += [[*spaces, *[token] * longest, *spaces] for token in spaces]
    for skip in (None, False, True):
        stream = tokenizer.decode_stream(skip_special_tokens=skip)
        streamed = ["".join(map(stream.step, row)) + stream.finish() for row in rows]
        assert streamed == tokenizer.decode_batch(rows, skip_special_tokens=skip)


@pytest.mark.parametrize("preset", PRESETS)
def test_presets(preset):
    assert_adds_up(trained(preset))
    assert_adds_up(trained(preset).with_dna(k=2))


@pytest.mark.parametrize("kind", ["wordpiece", "unigram"])
def test_subwords(kind, tmp_path):
    assert_adds_up(tokenizer := load_small(kind, tmp_path))
    assert_adds_up(tokenizer.with_dna(k=2))


@pytest.mark.parametrize("model_type", ["unigram", "char"])
def test_sentencepiece_models(model_type, tmp_path):
    assert_adds_up(load_sentencepiece(tmp_path, byte_fallback=True, model_type=model_type), 50)


def test_a_tokenizer_that_runs_on_the_library(tmp_path):
    tokenizer = edited(trained("lossless"), tmp_path, normalizer={"type": "Lowercase"})
    assert tokenizer.engine.name != "beamtok"
    assert_adds_up(tokenizer, 50)


@pytest.mark.hub
@pytest.mark.parametrize("name", ["mistral", "mistral.model", "t5.model"])
def test_published_tokenizers(name, shared_data, tmp_path):
    assert_adds_up(published(name, tmp_path).ours)


@pytest.mark.parametrize("preset", PRESETS)
def test_only_part_of_a_character_is_held_back(preset):
    tokenizer = trained(preset)
    stream, text = tokenizer.decode_stream(), ""
    ids = tokenizer.encode("NASA saw Ж 😀 नदी")
    for count, token in enumerate(ids, 1):
        text += stream.step(token)
        assert text == tokenizer.decode(ids[:count]).rstrip("\ufffd")
    assert stream.finish() == ""


def test_a_step_takes_arrays_and_refuses_what_is_no_id():
    tokenizer = trained("lossless")
    stream, ids = tokenizer.decode_stream(), np.array(tokenizer.encode("the wind came"))
    with pytest.raises(InputError, match="no id -100"):
        stream.step([ids[0], -100])
    for wrong in ("7", 1.0, [[1]], None):
        with pytest.raises(UsageError):
            stream.step(wrong)
    assert stream.step(ids[0]) + stream.step(ids[1:]) == "the wind came"
