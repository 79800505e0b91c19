import pytest
import sentencepiece
from transformers import AutoTokenizer

from beamtok import Tokenizer
from beamtok.errors import InputError, UsageError
from tests import foreign
from tests.foreign import (
    TEXTS,
    byte_level_file,
    load,
    pair_files,
    sentencepiece_model,
    wordpiece_file,
    write,
)


def assert_same_as_transformers(folder):
    texts = [*TEXTS, "Hello <|tool|> and <|end|>"]
    expected = AutoTokenizer.from_pretrained(folder)(texts)["input_ids"]
    assert Tokenizer.load(folder).encode_batch(texts, allow_special=True).to_pylist() == expected


@pytest.mark.parametrize(
    "settings",
    [
        {"add_prefix_space": True},
        {"eos_token": "<|end|>", "additional_special_tokens": ["<|tool|>"]},
        {"added_tokens_decoder": {"700": {"content": "<|tool|>", "special": True, "lstrip": True}}},
    ],
)
def test_settings_beside_tokenizer_json_are_honoured(settings, tmp_path):
    roles = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    file = byte_level_file()
    file["added_tokens"].pop()  # Only the settings, if anything, make <mask> special.
    load(tmp_path, file, tokenizer_class="GPT2Tokenizer", **roles | settings)
    assert_same_as_transformers(tmp_path)


def test_do_lower_case_overrides_the_normalizer(tmp_path):
    load(tmp_path, wordpiece_file(), tokenizer_class="BertTokenizer", do_lower_case=False)
    assert_same_as_transformers(tmp_path)


def test_tokenizer_json_wins_over_a_sentencepiece_model(tmp_path):
    write(tmp_path, {"spiece.model": sentencepiece_model()})
    foreign.assert_same_ids(load(tmp_path, byte_level_file()), byte_level_file())
    assert "tokenizer.model" in Tokenizer.load(tmp_path / "spiece.model").files


@pytest.mark.parametrize("name", ["", "vocab.json", "merges.txt"])
def test_vocab_and_merges_load_by_either_name(name, tmp_path):
    tokenizer = Tokenizer.load(write(tmp_path, pair_files()) / name)
    foreign.assert_same_ids(tokenizer, byte_level_file())


def test_vocab_and_merges_take_their_template_and_tokens_from_the_settings(tmp_path):
    settings = {"add_bos_token": True, "bos_token": "</s>", "add_prefix_space": True}
    beside = {"tokenizer_config.json": settings, "added_tokens.json": {"<|tool|>": 700}}
    tokenizer = Tokenizer.load(write(tmp_path, pair_files() | beside))
    assert tokenizer.encode("the<|tool|>") == [1, tokenizer.token_to_id("Ġthe"), 700]


def test_a_class_that_keeps_its_pattern_in_code_needs_a_pattern(tmp_path):
    write(tmp_path, pair_files() | {"tokenizer_config.json": {"tokenizer_class": "Qwen2Tokenizer"}})
    with pytest.raises(InputError, match="--pattern"):
        Tokenizer.load(tmp_path)
    assert Tokenizer.load(tmp_path / "vocab.json", pattern="qwen").tokenize("12") == ["1", "2"]


def test_a_sentencepiece_folder_follows_add_bos_token(tmp_path):
    settings = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True}
    write(tmp_path, {"tokenizer.model": sentencepiece_model(), "tokenizer_config.json": settings})
    library = sentencepiece.SentencePieceProcessor(model_proto=sentencepiece_model())
    assert Tokenizer.load(tmp_path).encode("the sea") == library.encode("the sea", add_bos=True)


@pytest.mark.parametrize(
    "settings",
    [
        {"tokenizer_class": "XLMRobertaTokenizer"},
        {"added_tokens_decoder": {"0": {"content": "<s>"}}},
    ],
)
def test_a_folder_that_renumbers_its_sentencepiece_model_is_refused(settings, tmp_path):
    write(tmp_path, {"spiece.model": sentencepiece_model(), "tokenizer_config.json": settings})
    with pytest.raises(InputError, match="renumbers"):
        Tokenizer.load(tmp_path)


def test_the_chat_template_file_wins_also_in_our_folder(tmp_path):
    load(tmp_path / "theirs", byte_level_file(), chat_template="old").save(tmp_path / "ours")
    for name in ("theirs", "ours"):
        folder = write(tmp_path / name, {"chat_template.jinja": b"new"})
        assert Tokenizer.load(folder).chat_template == "new"


def test_a_models_own_code_is_neither_run_nor_kept(tmp_path):
    write(tmp_path, {"custom.py": b"raise SystemExit"})
    auto_map = {"AutoTokenizer": ["custom.Custom", None]}
    tokenizer = load(tmp_path, byte_level_file(), tokenizer_class="Custom", auto_map=auto_map)
    assert b"ustom" not in tokenizer.files["tokenizer_config.json"]


@pytest.mark.parametrize(
    "option", [{"pattern": "gpt2"}, {"revision": "main"}, {"special_tokens": {"<x>": None}}]
)
def test_an_option_that_does_not_apply_is_refused(option, tmp_path):
    with pytest.raises(UsageError, match="does not apply"):
        Tokenizer.load(write(tmp_path, {"tokenizer.json": byte_level_file()}), **option)


@pytest.mark.parametrize(
    ("files", "name", "message"),
    [
        ({}, "", "found no tokenizer.json"),
        ({}, "tokenizer.json", "no such file"),
        ({"tokenizer.json": b'{"model": {"vo'}, "", "damaged"),
        ({"config.json": {"layers": 2}}, "config.json", "not a tokenizer.json"),
        ({"vocab.txt": b"[PAD]\n"}, "vocab.txt", "Give one of those"),
        ({"a.model": b"\x00weights"}, "a.model", "not a SentencePiece model"),
        ({"a.model": b""}, "a.model", "not a SentencePiece model"),
        ({"vocab.json": {"Ġ": 0}, "merges.txt": b"a b\na b c"}, "", "line 2 of merges.txt"),
        ({"vocab.json": {"a</w>": 0}, "merges.txt": b""}, "", "not byte-level"),
    ],
)
def test_a_wrong_file_is_named_with_what_is_wrong(files, name, message, tmp_path):
    with pytest.raises(InputError, match=f"{tmp_path.name}.*{message}"):
        Tokenizer.load(write(tmp_path, files) / name)


def test_saving_leaves_nothing_of_an_earlier_tokenizer_in_force(tmp_path):
    (tmp_path / "chat_template.jinja").write_text("{{ messages }}")
    tokenizer = Tokenizer.train(TEXTS, vocab_size=300)
    tokenizer.save(tmp_path)
    assert Tokenizer.load(tmp_path).fingerprint == tokenizer.fingerprint


def test_a_folders_own_tokenizer_comes_before_a_datasets_copy(tmp_path):
    Tokenizer.train(TEXTS, vocab_size=280).save(tmp_path / "_tokenizer")
    Tokenizer.train(TEXTS, vocab_size=290).save(tmp_path)
    assert Tokenizer.load(tmp_path).vocab_size == 290


def test_an_added_token_that_the_settings_give_a_role_is_special(tmp_path):
    files = pair_files()
    new_id = len(files["vocab.json"])
    roles = {"tokenizer_config.json": {"pad_token": "<|fill|>"}}
    write(tmp_path, files | roles | {"added_tokens.json": {"<|fill|>": new_id}})
    tokenizer = Tokenizer.load(tmp_path)
    assert tokenizer.pad_token_id == new_id
    assert new_id not in tokenizer.encode("a <|fill|>")


def test_kmers_follow_a_vocabulary_and_merges_too(tmp_path):
    write(tmp_path, pair_files() | {"dna_config.json": {"k": 3}})
    assert len(Tokenizer.load(tmp_path).encode("<dna>ACGTTT</dna>")) == 4
