import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from beamtok import InputError, Tokenizer, UsageError, threads
from tests.random_texts import random_texts
from tests.sample_tokenizers import PRESETS, documents, trained

TEXTS = ["The wind came from the west.", "", "नदी"]


@pytest.fixture
def tokenizer():
    return trained("bytelevel")


@pytest.mark.parametrize("preset", PRESETS)
def test_saving_and_pickling_change_no_id(preset, tmp_path):
    original = trained(preset)
    original.save(tmp_path)
    for copy in (Tokenizer.load(tmp_path), pickle.loads(pickle.dumps(original))):
        assert copy.encode_batch(documents()) == original.encode_batch(documents())
        assert copy.fingerprint == original.fingerprint


def test_saving_over_another_kind_of_tokenizer_leaves_none_of_it(tmp_path, tokenizer):
    trained("dna").save(tmp_path)
    tokenizer.save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == set(tokenizer.files)


@pytest.mark.parametrize("preset", ["lossless", "cased"])
def test_threads_can_share_a_tokenizer(preset):
    texts = random_texts(random.Random(0), 400)
    expected = trained(preset).encode_batch(texts).to_pylist()
    shared = Tokenizer(trained(preset).files)

    def encode(number):
        return (
            shared.encode_batch(texts).to_pylist() if number % 2 else [*map(shared.encode, texts)]
        )

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(encode, range(8))) == [expected] * 8


@pytest.mark.parametrize(
    "container",
    [
        list,
        tuple,
        np.array,
        pa.array,
        lambda texts: pa.array(["x", *texts]).slice(1),
        lambda texts: pa.array(texts, pa.large_string()),
        lambda texts: pa.chunked_array([texts[:1], [], texts[1:]], pa.string()),
    ],
)
def test_a_batch_is_any_sequence_of_strings_and_gives_an_arrow_list_array(tokenizer, container):
    encoded = tokenizer.encode_batch(container(TEXTS))
    assert isinstance(encoded, pa.ListArray)
    assert encoded.to_pylist() == list(map(tokenizer.encode, TEXTS))
    assert tokenizer.decode_batch(encoded) == TEXTS


def test_a_batch_spread_over_threads_keeps_its_order(tokenizer, monkeypatch):
    monkeypatch.setattr(threads, "BATCH_BYTES", 500)
    encoded = tokenizer.encode_batch(documents(), threads=3)
    assert encoded.to_pylist() == list(map(tokenizer.encode, documents()))


def test_empty_batches_are_fine(tokenizer):
    assert tokenizer.decode_batch(tokenizer.encode_batch([])) == []
    assert tokenizer([], padding=True) == {"input_ids": [], "attention_mask": []}


def test_training_takes_a_generator():
    from_generator = Tokenizer.train(iter(documents()), "lossless", vocab_size=1500)
    assert from_generator.fingerprint == trained("lossless").fingerprint


def test_decoding_skips_framing_and_padding_unless_told_otherwise(tokenizer):
    ids = [*tokenizer.encode("a<mask>", allow_special=True), tokenizer.pad_token_id]
    assert tokenizer.decode(ids) == "a<mask>"
    assert tokenizer.decode(ids, skip_special_tokens=True) == "a"
    assert tokenizer.decode(ids, skip_special_tokens=False) == "<s> a<mask></s><pad>"


def test_ids_may_be_one_number_an_array_or_a_row_of_a_batch():
    tokenizer = trained("hindi-bytes")
    assert tokenizer.decode(65) == tokenizer.decode(np.int64(65)) == "A"
    assert tokenizer.decode(np.array([65, 66], np.uint16)) == "AB"
    assert tokenizer.decode(tokenizer.encode_batch(["AB"])[0]) == "AB"


def test_part_of_a_character_is_readable_as_a_piece_and_replaced_in_text():
    tokenizer = trained("hindi-bytes")
    assert tokenizer.tokenize("a\U0010ffff") == ["a", "<0xF4>", "<0x8F>", "<0xBF>", "<0xBF>"]
    assert tokenizer.decode([65, 0xE0, 66]) == "A\ufffdB"


@pytest.mark.parametrize("preset", PRESETS[:-1])
def test_names_and_ids_map_one_to_one(preset):
    tokenizer = trained(preset)
    ids = range(tokenizer.vocab_size)
    assert [tokenizer.token_to_id(tokenizer.id_to_token(each)) for each in ids] == list(ids)
    assert tokenizer.id_to_token(-1) is tokenizer.id_to_token(len(tokenizer)) is None
    assert tokenizer.token_to_id("no such token") is None


@pytest.mark.parametrize("preset", ["bytelevel", "hindi"])
@pytest.mark.parametrize("bos", [False, True])
@pytest.mark.parametrize("eos", [False, True])
def test_start_and_end_tokens_are_each_added_as_asked_and_once(preset, bos, eos):
    tokenizer = trained(preset)
    template = tokenizer.template(bos=bos, eos=eos)
    assert template.head == [tokenizer.bos_token_id] * bos
    assert template.tail == [tokenizer.eos_token_id] * eos


def test_arrays_are_two_dimensional_and_64_bit(tokenizer):
    lists = tokenizer(TEXTS, padding=True)
    arrays = tokenizer(TEXTS, padding=True, return_tensors="np")
    assert {name: array.tolist() for name, array in arrays.items()} == lists
    assert arrays["input_ids"].dtype == np.int64
    assert tokenizer("a", return_tensors="np")["input_ids"].shape == (1, 3)


def test_tensors_go_in_and_out(tokenizer):
    torch = pytest.importorskip("torch")
    ids = tokenizer(TEXTS, padding=True, return_tensors="pt")["input_ids"]
    assert ids.dtype == torch.int64
    assert tokenizer.decode_batch(ids) == TEXTS
    assert tokenizer.decode(ids[0]) == TEXTS[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"padding": "max_length"}, "max_length"),
        ({"truncation": True}, "max_length"),
        ({"max_length": 8}, "goes together with `truncation`"),
        ({"truncation": True, "max_length": 2}, "above 2"),
        ({"padding": "max_length", "max_length": 0}, "at least 1"),
        ({"truncation": True, "max_length": 8.5}, "whole number"),
        ({"pad_to_multiple_of": 8}, "need `padding`"),
        ({"padding_side": "left"}, "need `padding`"),
        ({"text_pair": dict.fromkeys(TEXTS)}, "not dict"),
        ({"padding": "shortest"}, "must be one of"),
        ({"padding": True, "padding_side": "both"}, "must be one of"),
        ({"truncation": "only_second", "max_length": 8}, "needs a `text_pair`"),
        ({"text_pair": TEXTS, "truncation": "only_second", "max_length": 5}, "fills the row"),
        ({"text_pair": ["one"]}, "same number"),
        ({"return_tensors": "np"}, "differ in length"),
        ({"return_tensors": "tf"}, '"np" or "pt"'),
    ],
)
def test_a_call_that_cannot_be_met_says_why(tokenizer, options, message):
    with pytest.raises(UsageError, match=message):
        tokenizer(TEXTS, **options)


@pytest.mark.parametrize(
    ("method", "argument", "error", "message"),
    [
        ("encode", ["a"], UsageError, "one string"),
        ("encode", "\ud800", InputError, "surrogate"),
        ("encode_batch", "a", UsageError, "in a list"),
        ("encode_batch", ["a", None], UsageError, "null"),
        ("encode_batch", ["\ud800"], InputError, "surrogate"),
        ("encode_batch", {"text": "a"}, UsageError, "not dict"),
        ("encode_batch", {"a", "b"}, UsageError, "no order"),
        ("encode_batch", pa.table({"text": ["a"]}), UsageError, "one column"),
        ("encode_batch", None, UsageError, "in a list"),
        ("__call__", {"text": "a"}, UsageError, "not dict"),
        ("train", {"word": 7}, UsageError, "not dict"),
        ("train", Path("corpus.txt"), UsageError, "in a list"),
        ("decode_batch", {(7, 8): 1}, UsageError, "not dict"),
        ("decode_batch", {(7, 8)}, UsageError, "no order"),
        ("decode", {7, 8}, UsageError, "integer"),
        ("decode", ["7"], UsageError, "integer"),
        ("decode", [True], UsageError, "integer"),
        ("decode", [1500], InputError, "no id 1500"),
        ("decode", [-100], InputError, "no id -100"),
        ("decode", [1.5], UsageError, "integer"),
        ("train", "a", UsageError, "in a list"),
        ("train", [], InputError, "no text"),
    ],
)
def test_bad_arguments_get_a_clear_error(tokenizer, method, argument, error, message):
    with pytest.raises(error, match=message):
        getattr(tokenizer, method)(argument)


@pytest.mark.parametrize(
    ("method", "argument", "option"),
    [
        ("encode_batch", TEXTS, {"threads": 0}),
        ("encode_batch", TEXTS, {"threads": -1}),
        ("train", TEXTS, {"max_length": 8}),
        ("train", TEXTS, {"text_field": "body"}),
        ("load", "a.tiktoken", {"special_tokens": ["<s>"]}),
    ],
)
def test_an_option_that_can_have_no_effect_is_refused(tokenizer, method, argument, option):
    with pytest.raises(UsageError, match=min(option)):
        getattr(tokenizer, method)(argument, **option)
