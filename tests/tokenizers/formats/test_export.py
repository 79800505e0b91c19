import functools
import json

import pytest
import tiktoken
import tiktoken.load
import tokenizers
from transformers import AutoTokenizer

from beamtok import Tokenizer
from beamtok.cli.main import invoke
from beamtok.errors import InputError
from beamtok.tokenizers.formats.export import export
from tests.foreign import TEXTS, assert_same_ids, byte_level_file, lines, load, write


@functools.cache
def trained(preset, **settings):
    return Tokenizer.train(lines() + TEXTS[:50], preset, vocab_size=700, **settings)


def plain_ids(tokenizer):
    return tokenizer.encode_batch(TEXTS, add_special_tokens=False).to_pylist()


def in_tiktoken(tokenizer, folder, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    write(folder, export(tokenizer, "tiktoken"))
    ranks = tiktoken.load.load_tiktoken_bpe(str(folder / "tokenizer.tiktoken"))
    arguments = json.loads((folder / "encoding.json").read_text())
    return tiktoken.Encoding("ours", mergeable_ranks=ranks, **arguments)


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("bytelevel", {}),
        ("bytelevel", {"pattern": r" ?\w+|\d{2}|\s+$"}),
        ("lossless", {}),
        ("hindi-bytes", {}),
    ],
)
def test_hugging_face_gives_our_ids(preset, settings, tmp_path):
    tokenizer = trained(preset, **settings)
    files = export(tokenizer, "huggingface")
    assert_same_ids(tokenizer, json.loads(files["tokenizer.json"]))
    library = AutoTokenizer.from_pretrained(write(tmp_path, files), split_special_tokens=True)
    assert library(TEXTS)["input_ids"] == tokenizer.encode_batch(TEXTS).to_pylist()
    assert library.eos_token_id == tokenizer.eos_token_id


def test_tiktoken_gives_our_ids(tmp_path, monkeypatch):
    tokenizer = trained("lossless")
    library = in_tiktoken(tokenizer, tmp_path, monkeypatch)
    assert list(map(library.encode_ordinary, TEXTS)) == plain_ids(tokenizer)
    assert library.eot_token == tokenizer.eos_token_id


def test_merges_that_never_apply_do_not_stop_an_export_to_tiktoken(tmp_path, monkeypatch):
    file = byte_level_file()
    ids = file["model"]["vocab"]
    splits = [[name[:cut], name[cut:]] for name in ids for cut in range(1, len(name))]
    file["model"]["merges"] = [pair for pair in splits if set(pair) <= ids.keys()]  # As in Llama 3.
    tokenizer = load(tmp_path, file)
    library = in_tiktoken(tokenizer, tmp_path, monkeypatch)
    assert list(map(library.encode_ordinary, TEXTS)) == plain_ids(tokenizer)


def test_vocab_and_merges_give_our_ids(tmp_path):
    tokenizer = trained("lossless", pattern="gpt2")
    write(tmp_path, export(tokenizer, "vocab-merges"))
    library = tokenizers.ByteLevelBPETokenizer(f"{tmp_path}/vocab.json", f"{tmp_path}/merges.txt")
    assert [library.encode(text).ids for text in TEXTS] == plain_ids(tokenizer)
    assert plain_ids(Tokenizer.load(tmp_path)) == plain_ids(tokenizer)


@pytest.mark.parametrize(
    ("preset", "settings", "target", "obstacle"),
    [
        ("bytelevel", {}, "tiktoken", "normalization, or a prefix space"),
        ("lossless", {}, "vocab-merges", "any pattern but GPT-2's"),
        ("lossless", {"pattern": r"\S+"}, "tiktoken", "leave text unmatched"),
        ("lossless", {"pattern": r"\X"}, "huggingface", "this pattern"),
        ("lossless", {"model": "unigram"}, "tiktoken", "not plain byte-level BPE"),
        ("hindi", {}, "huggingface", "an alphabet of clusters"),
        ("cased", {}, "huggingface", "markers for capitals"),
        ("lossless", {}, "gguf", "any pattern but qwen35"),
        ("llm", {"unicode": "nfc"}, "gguf", "normalization"),
        ("llm", {"added_tokens": ("<a>", "a>b")}, "gguf", "can overlap"),
        ("dna", {}, "tiktoken", "DNA k-mers"),
    ],
)
def test_a_refusal_says_what_the_target_cannot_express(preset, settings, target, obstacle):
    with pytest.raises(InputError, match=obstacle):
        export(trained(preset, **settings), target)


def test_tiktoken_is_refused_merges_in_another_order_than_their_ids(tmp_path):
    file = byte_level_file()
    file["model"]["merges"].reverse()
    with pytest.raises(InputError, match="not in the order of their ids"):
        export(load(tmp_path, file), "tiktoken")


def test_the_command_repeats_but_overwrites_nothing(tmp_path, capsys):
    trained("lossless").save(tmp_path / "ours")
    command = ["export", f"--tokenizer={tmp_path}/ours", "--to=tiktoken", "-o", f"{tmp_path}/out"]
    assert [invoke(command), invoke(command)] == [0, 0]
    write(tmp_path / "out", {"encoding.json": b"precious"})
    assert invoke(command) == 1
    assert "encoding.json exists" in capsys.readouterr().err
    assert (tmp_path / "out" / "encoding.json").read_bytes() == b"precious"
