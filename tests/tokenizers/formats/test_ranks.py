import base64
import itertools
import json
import pickle
import random

import pytest
import tiktoken

from beamtok import Tokenizer
from beamtok.configs.patterns import PATTERNS
from beamtok.errors import InputError, UsageError
from tests.foreign import TEXTS
from tests.random_texts import random_texts

BYTES = [bytes([value]) for value in range(256)]
CL100K_AS_PUBLISHED = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)


def write_ranks(path, tokens, extra=b""):
    lines = [b"%s %d\n" % (base64.b64encode(token), rank) for rank, token in enumerate(tokens)]
    path.write_bytes(b"".join(lines) + extra)
    return path


def shuffled_tokens(seed):
    """Return ranks that no training would give: tokens may precede their parts, or have none."""
    words = [bytes(each) for size in (2, 3, 4) for each in itertools.product(b"ab \n", repeat=size)]
    return BYTES + random.Random(seed).sample(words, 120)


@pytest.mark.parametrize(
    ("seed", "pattern"), list(enumerate(["qwen", "o200k", "whitespace", CL100K_AS_PUBLISHED]))
)
def test_ids_are_those_of_tiktoken_also_in_another_process(seed, pattern, tmp_path):
    tokens, specials = shuffled_tokens(seed), {"<s>": 400, "</s>": None}
    path = write_ranks(tmp_path / "a.tiktoken", tokens)
    loaded = Tokenizer.load(path, pattern=pattern, special_tokens=specials)
    library = tiktoken.Encoding(
        "a",
        pat_str=PATTERNS.get(pattern, pattern),
        mergeable_ranks={token: rank for rank, token in enumerate(tokens)},
        special_tokens={"<s>": 400, "</s>": 401},
    )
    texts = [*TEXTS, "<s>", *random_texts(random.Random(seed), 300, fragments="aaabbb \n")]
    for tokenizer in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert tokenizer.engine.name == "beamtok"
        assert tokenizer.encode_batch(texts).to_pylist() == list(
            map(library.encode_ordinary, texts)
        )
        assert tokenizer.encode_batch(texts, allow_special=True).to_pylist() == [
            library.encode(text, allowed_special="all") for text in texts
        ]


def test_ranks_are_recognized_under_llamas_file_name(tmp_path):
    path = write_ranks(tmp_path / "tokenizer.model", [*BYTES, b"ab"])
    assert Tokenizer.load(path, pattern="llama3").encode("ab") == [256]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give --pattern"),
        ({"pattern": "cl100k_base"}, "Did you mean cl100k"),
        ({"pattern": "(a"}, "not a valid regular expression"),
        ({"pattern": r"\S+"}, "unmatched"),
        ({"pattern": "gpt2", "special_tokens": {"<s>": 3}}, "unused id"),
    ],
)
def test_wrong_options_are_refused(options, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        Tokenizer.load(write_ranks(tmp_path / "a.tiktoken", BYTES), **options)


@pytest.mark.parametrize(
    ("tokens", "extra", "message"),
    [
        (BYTES, b"!? 256", "line 257 is not"),
        (BYTES, b"YWI= 7", "line 257 repeats"),
        (BYTES, b"YWI= 99999999999", "ranks from 0"),
        ([*BYTES, b"ab", b"ab"], b"", "twice"),
        (BYTES[1:], b"", "all 256 bytes"),
    ],
)
def test_a_damaged_file_is_refused(tokens, extra, message, tmp_path):
    with pytest.raises(InputError, match=message):
        Tokenizer.load(write_ranks(tmp_path / "a.tiktoken", tokens, extra), pattern="gpt2")


@pytest.mark.parametrize(
    "listed", [None, [{"rank": 0, "token_str": "<unk>"}, {"rank": 1, "token_str": "<s>"}]]
)
def test_tekkens_ranks_come_after_its_special_tokens(listed, tmp_path):
    tokens = [*(bytes([byte]) for byte in range(256)), b"ab", b"abc"]
    vocabulary = [
        {"rank": rank, "token_bytes": base64.b64encode(each).decode()}
        for rank, each in enumerate(tokens)
    ]
    config = {"pattern": r"\S+|\s+", "default_vocab_size": 287, "default_num_special_tokens": 30}
    file = {"config": config, "vocab": vocabulary, "special_tokens": listed}
    (tmp_path / "tekken.json").write_text(json.dumps(file))
    for source in (tmp_path, tmp_path / "tekken.json"):
        tokenizer = Tokenizer.load(source)
        assert tokenizer.encode("abc") == [1, 30 + 256, 30 + ord("c")]
        assert tokenizer.id_to_token(3) == ("<SPECIAL_3>" if listed else "[INST]")
