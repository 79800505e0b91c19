"""Added tokens with every combination of options, against `tokenizers`."""

import json
import os
import random

import pytest
import tokenizers

from tests.foreign import BYTE_LEVEL, byte_level_file, load
from tests.random_texts import random_texts

CONTENTS = [
    "<y>",
    "<y> ",
    " <z>",
    "  ",
    "   ",
    "\n\n",
    " \n",
    "\u3000",
    "ab",
    "b a",
    "é!",
    "<y><y>",
]
FRAGMENTS = [*CONTENTS, *" \n\t\x1c\x85\xa0\u200b_a1", "e\u0301!", "the"]


def added(content, **options):
    flags = dict.fromkeys(["lstrip", "rstrip", "single_word", "normalized", "special"], False)
    return {"id": 0, "content": content} | flags | options


def test_a_token_of_whitespace_is_lost_between_rstrip_and_its_own_lstrip(tmp_path):
    tokens = [added("<y>", rstrip=True), added("  ", lstrip=True)]
    tokenizer = load(tmp_path, byte_level_file(added_tokens=tokens))
    assert tokenizer.tokenize("a<y>  ") == ["a", "<y>"]
    assert tokenizer.tokenize("<y>     b") == ["<y>", "b"]  # 0.23 panics here, and 1.x gives this.


@pytest.mark.parametrize("seed", range(int(os.environ.get("BEAMTOK_FUZZ_SEEDS", 40))))
def test_added_tokens_give_the_ids_of_the_library(seed, tmp_path):
    rng = random.Random(seed)
    odds = {"lstrip": 0.5, "rstrip": 0.5, "single_word": 0.04, "normalized": 0.3, "special": 0.3}
    tokens = [
        added(content, **{name: rng.random() < chance for name, chance in odds.items()})
        for content in rng.sample(CONTENTS, 4)
    ]
    file = byte_level_file(
        added_tokens=tokens,
        normalizer=rng.choice([None, None, {"type": "NFC"}, {"type": "NFKC"}]),
        pre_tokenizer=BYTE_LEVEL | {"add_prefix_space": rng.random() < 0.3},
    )
    tokenizer, library = load(tmp_path, file), tokenizers.Tokenizer.from_str(json.dumps(file))
    texts = random_texts(rng, 60, 8, FRAGMENTS + [token["content"] for token in tokens] * 3)
    for allow_special in (False, True):
        library.encode_special_tokens = not allow_special
        expected = {text: ids for text in texts if (ids := library_ids(library, text)) is not None}
        assert len(expected) > 15
        encoded = tokenizer.encode_batch([*expected], allow_special=allow_special).to_pylist()
        assert dict(zip(expected, encoded, strict=True)) == expected
        assert [tokenizer.encode(text, allow_special=allow_special) for text in expected] == encoded


def library_ids(library, text):
    try:
        return library.encode(text).ids
    except BaseException as error:  # Rust's panic, where stripping leaves a negative length.
        if "bad split" not in str(error):
            raise
        return None
