"""Unigram and character BPE as an ordinary tokenizer.json, and as a SentencePiece model."""

import functools
import json
import random
import shutil
from pathlib import Path

import pytest
import sentencepiece
from transformers import AutoTokenizer

from beamtok import Tokenizer
from beamtok.errors import InputError
from beamtok.tokenizers.formats import folder, hf_json
from beamtok.tokenizers.formats.export import export
from tests.foreign import assert_same_ids, lines, write
from tests.random_texts import FRAGMENTS, random_texts

STORED = Path(__file__).parents[2] / "fixtures" / "tokenizers-v1"
SPELLINGS = [
    "<0x41>",
    "<0xE0>",
    "<s>",
    "<unk>",
    "<|endoftext|>",
    "<think>",
    "＜think＞",
    "▁",
    "lll",
]
TEXTS = random_texts(random.Random(1), 200, fragments=[*FRAGMENTS, *SPELLINGS]) + lines()[:40]
CORPUS = lines() + [text.replace("\0", "") for text in random_texts(random.Random(2), 100)]
UNIGRAM, CHARACTERS = {"model": "unigram"}, {"alphabet": "characters"}
FOR_SENTENCEPIECE, THINK = {"pattern": "sentencepiece"}, {"added_tokens": ("<think>",)}


@functools.cache
def trained(preset, **settings):
    if "most" in settings:
        settings["whole_words"] = {"most": settings.pop("most")}
    return Tokenizer.train(CORPUS, preset, vocab_size=600, **settings)


def plain_ids(tokenizer, texts=TEXTS):
    return tokenizer.encode_batch(texts, add_special_tokens=False).to_pylist()


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("lossless", UNIGRAM),
        ("bytelevel", UNIGRAM),
        ("bytelevel", UNIGRAM | THINK | {"unicode": "nfkc"}),
        ("lossless", CHARACTERS),
        ("bytelevel", CHARACTERS),
        ("bytelevel", CHARACTERS | THINK),
        ("lossless", CHARACTERS | {"space_token": "<space>", "most": 30}),
    ],
)
def test_stock_libraries_and_our_kernels_agree_on_the_file(preset, settings, tmp_path):
    tokenizer = trained(preset, **settings)
    tokenizer.save(tmp_path / "folder")
    file = json.loads(tokenizer.files["tokenizer.json"])
    assert_same_ids(tokenizer, file, TEXTS)

    library = AutoTokenizer.from_pretrained(tmp_path / "folder", split_special_tokens=True)
    ids = tokenizer.encode_batch(TEXTS).to_pylist()
    assert library(TEXTS)["input_ids"] == ids
    decoded = tokenizer.decode_batch(ids, skip_special_tokens=True)
    assert library.batch_decode(ids, skip_special_tokens=True) == decoded

    alone = Tokenizer.load(write(tmp_path / "alone", {"tokenizer.json": file}))
    assert alone.engine.name == tokenizer.engine.name == "beamtok"
    assert alone.encode_batch(TEXTS).to_pylist() == ids


def test_character_bpe_is_lossless_and_keeps_its_marker():
    tokenizer = trained("lossless", **CHARACTERS, space_token="<space>", most=30)
    assert tokenizer.decode_batch(plain_ids(tokenizer), skip_special_tokens=False) == TEXTS
    assert tokenizer.tokenize("a ▁")[:2] == ["a", "<space>"]


@pytest.mark.parametrize(
    "settings",
    [
        UNIGRAM,
        UNIGRAM | {"prefix_space": True},
        CHARACTERS | FOR_SENTENCEPIECE,
        CHARACTERS | FOR_SENTENCEPIECE | THINK,
    ],
)
def test_sentencepiece_gives_our_ids(settings):
    tokenizer = trained("lossless", **settings)
    (content,) = export(tokenizer, "sentencepiece").values()
    library = sentencepiece.SentencePieceProcessor(model_proto=content)
    texts = [*TEXTS, "".join(TEXTS) * 12]  # Long enough for float32 to lose most of a fraction.
    assert library.encode(texts) == plain_ids(tokenizer, texts)
    assert library.eos_id() == tokenizer.eos_token_id


def test_a_unigram_model_of_text_without_spaces_keeps_spaces():
    tokenizer = Tokenizer.train(
        ["日本語の文", "日本の語"] * 9, "lossless", **UNIGRAM, vocab_size=300
    )
    assert tokenizer.engine.name == "beamtok"
    assert tokenizer.decode(tokenizer.encode("日本 a  b")) == "日本 a  b"


@pytest.mark.parametrize(
    ("preset", "settings", "obstacle"),
    [
        ("bytelevel", UNIGRAM, "normalization"),
        ("lossless", UNIGRAM | THINK, "ordinary added"),
        ("lossless", CHARACTERS, "--pattern sentencepiece"),
        ("lossless", CHARACTERS | {"pattern": "whitespace"}, "--pattern sentencepiece"),
        ("bytelevel", CHARACTERS, "normalization, or a prefix space"),
        ("hindi", {}, "clusters"),
        ("lossless", {}, "any model but"),
    ],
)
def test_sentencepiece_is_refused_what_it_would_encode_otherwise(preset, settings, obstacle):
    with pytest.raises(InputError, match=obstacle):
        export(trained(preset, **settings), "sentencepiece")


def test_a_token_spelled_like_a_byte_stays_with_the_adapter():
    settings = CHARACTERS | {"pattern": "whitespace", "vocab_size": 300}
    tokenizer = Tokenizer.train(["<0x41>"] * 9, "lossless", **settings)
    assert tokenizer.decode(tokenizer.encode("<0x41>")) == "<0x41>"
    with pytest.raises(InputError, match="spelled like a byte"):
        export(tokenizer, "huggingface")


def test_character_bpe_as_version_1_stored_it_is_converted(tmp_path):
    new = trained("bytelevel", **CHARACTERS)
    file = hf_json.write_bpe(new.engine.model)
    file["post_processor"] = json.loads(new.files["tokenizer.json"])["post_processor"]
    settings = folder.role_settings(new.config)
    old = Tokenizer(folder.compose(folder.NOT_NATIVE, folder.to_json(file), settings, new.config))
    library = AutoTokenizer.from_pretrained(
        write(tmp_path, export(old, "huggingface")), split_special_tokens=True
    )
    assert library(TEXTS)["input_ids"] == old.encode_batch(TEXTS).to_pylist()


def test_a_version_1_unigram_model_goes_only_to_sentencepiece(tmp_path):
    with pytest.raises(InputError, match="near ties"):
        export(Tokenizer.load(STORED / "unigram"), "huggingface")
    shutil.copy(STORED / "unigram" / "tokenizer.model", tmp_path)
    exported = export(Tokenizer.load(tmp_path / "tokenizer.model"), "sentencepiece")
    assert exported == {"tokenizer.model": (tmp_path / "tokenizer.model").read_bytes()}
