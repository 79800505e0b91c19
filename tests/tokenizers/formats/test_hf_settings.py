"""A loaded tokenizer's files keep the special tokens and chat templates that `transformers` finds."""

import json

import pytest
from transformers import AutoTokenizer

from beamtok import InputError, Tokenizer
from tests.foreign import (
    TEXTS,
    byte_level_file,
    pair_files,
    sentencepiece_model,
    wordpiece_file,
    write,
)

OPTIONS = {"lstrip": False, "rstrip": False, "normalized": False, "single_word": False}
ROLES = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>"}


def with_tokens(*names):
    files = pair_files()
    vocabulary = files["vocab.json"]
    return files | {
        "vocab.json": vocabulary | {name: len(vocabulary) + n for n, name in enumerate(names)}
    }


def assert_copy_is_like_original(source, copy):
    ours = Tokenizer.load(source)
    ours.save(copy)
    original, copied = AutoTokenizer.from_pretrained(source), AutoTokenizer.from_pretrained(copy)
    assert copied.special_tokens_map == original.special_tokens_map
    assert copied.chat_template == original.chat_template
    assert copied.model_input_names == original.model_input_names
    return ours, original, copied


def assert_same_ids(ours, *others):
    for texts in [([*TEXTS, "<|endoftext|>"],), (TEXTS, TEXTS[::-1])]:
        expected = ours(*texts, allow_special=True)["input_ids"]
        assert all(other(*texts)["input_ids"] == expected for other in others)


@pytest.mark.parametrize("model_type", ["roberta", "bart", "longformer", "led", "mvp"])
def test_the_model_type_gives_vocab_and_merges_their_template(model_type, tmp_path):
    source = write(
        tmp_path,
        with_tokens("<pad>", "<|endoftext|>") | {"config.json": {"model_type": model_type}},
    )
    ours, *others = assert_copy_is_like_original(source, tmp_path / "copy")
    assert ours.tokenize("", add_special_tokens=True) == ["<s>", "</s>"]
    assert_same_ids(ours, *others)


@pytest.mark.parametrize(
    ("files", "model_type"),
    [
        (pair_files, "qwen2"),
        (pair_files, "deberta"),
        (pair_files, "gpt_neox"),
        (lambda: {"sentencepiece.bpe.model": sentencepiece_model()}, "xlm-roberta"),
        (lambda: {"spiece.model": sentencepiece_model()}, "t5"),
    ],
)
def test_a_model_type_with_rules_of_its_own_is_refused(files, model_type, tmp_path):
    with pytest.raises(InputError, match="Save it with `transformers`"):
        Tokenizer.load(write(tmp_path, files() | {"config.json": {"model_type": model_type}}))


def test_a_copy_names_the_tokens_that_the_original_leaves_to_its_class(tmp_path):
    files = {"tokenizer.json": wordpiece_file(), "config.json": {"model_type": "bert"}}
    _, _, copied = assert_copy_is_like_original(write(tmp_path, files), tmp_path / "copy")
    assert (copied.pad_token, copied.sep_token) == ("[PAD]", "[SEP]")


@pytest.mark.hub
@pytest.mark.parametrize(
    "name",
    [
        "openai-community/gpt2",
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
        "google-bert/bert-base-uncased",
        "google-t5/t5-small",
    ],
)
def test_the_copy_of_a_published_tokenizer_has_its_roles(name, shared_data, tmp_path):
    ours, _, copied = assert_copy_is_like_original(name, tmp_path)
    assert ours.pad_token_id == copied.pad_token_id


@pytest.mark.parametrize(
    ("settings", "older"),
    [
        ({"image_token": "<img>", "extra_special_tokens": {"tool_token": "<tool>"}}, {}),
        ({"extra_special_tokens": {"a_token": "<a>"}, "additional_special_tokens": ["<b>"]}, {}),
        ({}, {"eos_token": {"content": "<mask>", **OPTIONS}, "additional_special_tokens": ["<b>"]}),
        ({"added_tokens_decoder": {}}, {"eos_token": "<mask>"}),
    ],
)
def test_named_tokens_survive_from_either_file(settings, older, tmp_path):
    files = {"tokenizer_config.json": ROLES | settings, "special_tokens_map.json": older}
    source = write(tmp_path, files | {"tokenizer.json": byte_level_file()})
    ours, original, copied = assert_copy_is_like_original(source, tmp_path / "copy")
    assert ours.get_vocab() == original.get_vocab() == copied.get_vocab()


BOTH = [{"name": "default", "template": "plain"}, {"name": "tool_use", "template": "tools"}]
TOOLS = {"additional_chat_templates/tool_use.jinja": b"tools"}


@pytest.mark.parametrize("is_ours", [False, True])
@pytest.mark.parametrize(
    ("stored", "files", "expected"),
    [
        (BOTH, {}, BOTH),
        ({"default": "plain", "tool_use": "tools"}, {}, BOTH),
        ("old", {"chat_template.jinja": b"plain", **TOOLS}, BOTH),
        ("plain", TOOLS, BOTH),
        (None, TOOLS, BOTH[1:]),
        (BOTH, {"chat_template.jinja": b"a\r\nb"}, "a\nb"),
        (None, {"chat_template.json": {"chat_template": "plain"}}, "plain"),
        ("plain", {"chat_template.json": {"chat_template": "for images"}}, "plain"),
    ],
)
def test_chat_templates_survive_from_any_file(stored, files, expected, is_ours, tmp_path):
    model = {
        "tokenizer.json": byte_level_file(),
        "tokenizer_config.json": {"chat_template": stored},
    }
    record = {"beamtok.json": {"format_version": 1}} if is_ours else {}
    tokenizer = Tokenizer.load(write(tmp_path, model | record | files))
    assert json.loads(tokenizer.files["tokenizer_config.json"])["chat_template"] == expected
    other = Tokenizer.train(["a"], vocab_size=300)
    other.save(tmp_path)
    assert Tokenizer.load(tmp_path).files == other.files


def test_templates_that_transformers_saved_load_in_it_again(tmp_path):
    settings = ROLES | {"chat_template": BOTH, "extra_special_tokens": {"image_token": "<img>"}}
    write(tmp_path, {"tokenizer.json": byte_level_file(), "tokenizer_config.json": settings})
    AutoTokenizer.from_pretrained(tmp_path).save_pretrained(tmp_path / "saved")
    _, _, copied = assert_copy_is_like_original(tmp_path / "saved", tmp_path / "copy")
    assert (copied.image_token, copied.chat_template["tool_use"]) == ("<img>", "tools")
