"""Small tokenizers as other libraries write them, and comparing ours with those libraries."""

import functools
import io
import json
import random
from pathlib import Path

import sentencepiece
import tokenizers

from beamtok import Tokenizer
from tests.random_texts import FRAGMENTS, random_texts

SPECIALS = ["<s>", "</s>", "<unk>", "<mask>"]
TEXTS = random_texts(random.Random(4), 150, fragments=[*FRAGMENTS, *SPECIALS, " <mask> "])
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}


def lines():
    stories = Path(__file__).parent.parent / "examples" / "sample" / "stories.txt"
    return stories.read_text("utf-8").splitlines()


def byte_level_file(**changes):
    """Return a tokenizer.json like GPT-2's, with some of its parts replaced."""
    return json.loads(_byte_level_json()) | changes


@functools.cache
def _byte_level_json():
    library = tokenizers.ByteLevelBPETokenizer()
    texts = lines() + random_texts(random.Random(5), 300)
    library.train_from_iterator(texts, 700, special_tokens=SPECIALS, show_progress=False)
    return library.to_str()


def pair_files():
    model = byte_level_file()["model"]
    merges = "\n".join(["#version: 0.2", *map(" ".join, model["merges"])])
    return {"vocab.json": model["vocab"], "merges.txt": merges.encode()}


def wordpiece_file():
    letters = "abcdefghijklmnopqrstuvwxyzH"
    names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    vocabulary = {name: token_id for token_id, name in enumerate(names)}
    return json.loads(tokenizers.BertWordPieceTokenizer(vocabulary).to_str())


def library_file():
    """Our kernels lack this pre-tokenizer."""
    return wordpiece_file() | {"pre_tokenizer": {"type": "Whitespace"}}


@functools.cache
def sentencepiece_model(**settings):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines()),
        model_writer=model,
        vocab_size=200,
        normalization_rule_name="identity",
        minloglevel=2,
        **settings,
    )
    return model.getvalue()


def write(folder, files):
    """Write bytes as they are, and anything else as JSON."""
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def load(folder, file, **settings):
    return Tokenizer.load(
        write(folder, {"tokenizer.json": file, "tokenizer_config.json": settings})
    )


def assert_same_ids(tokenizer, file, texts=TEXTS):
    library = tokenizers.Tokenizer.from_str(json.dumps(file))
    for allow_special in (False, True):
        library.encode_special_tokens = not allow_special
        expected = [library.encode(text).ids for text in texts]
        assert tokenizer.encode_batch(texts, allow_special=allow_special).to_pylist() == expected
        assert [tokenizer.encode(text, allow_special=allow_special) for text in texts] == expected
