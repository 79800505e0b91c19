import json

import pytest

from beamtok import Tokenizer, load_config
from beamtok.cli.main import invoke
from beamtok.errors import UsageError
from tests.foreign import TEXTS, assert_same_ids, lines

ADDED = ["<human>", "the", "é a"]


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        *((name, {}) for name in ("bytelevel", "lossless", "hindi", "hindi-bytes", "cased", "dna")),
        ("bytelevel", {"pattern": "gpt2"}),
        ("bytelevel", {"alphabet": "characters"}),
        ("bytelevel", {"model": "unigram"}),
    ],
)
def test_added_tokens_follow_the_special_ones_and_survive_decoding(preset, settings):
    tokenizer = Tokenizer.train(lines(), preset, vocab_size=500, added_tokens=ADDED, **settings)
    first = max(map(tokenizer.token_to_id, tokenizer.config.special.tokens)) + 1
    assert [tokenizer.token_to_id(token) for token in ADDED] == [first, first + 1, first + 2]
    text = "A<human>bathes, café au <human> lait"
    ids = tokenizer.encode(text)
    assert [each - first for each in ids if first <= each < first + 3] == [0, 1, 2, 0]
    assert tokenizer.decode(ids, skip_special_tokens=True) == text
    assert tokenizer.engine.name == "beamtok"
    assert tokenizer.engine.text_engine.size <= 500
    if content := tokenizer.files.get("tokenizer.json"):
        assert_same_ids(tokenizer, json.loads(content), [text, "the end", " \nthe", *TEXTS])


def test_a_species_tag_goes_before_dna():
    tokenizer = Tokenizer.train(lines(), "dna", vocab_size=300, added_tokens=["<human>"])
    assert tokenizer.tokenize("<human><dna>ACGTAC</dna>") == [
        "<human>",
        "<dna>",
        "ACGTAC",
        "</dna>",
    ]


@pytest.mark.parametrize("command", ["train", "run"])
def test_the_flags_add_to_what_the_preset_has(command, sample, tmp_path):
    flags = ["--add-token=<a,b>", "--add-token=<think>", "--add-special-token=<|image|>"]
    job = [command, str(sample), "-o", str(tmp_path), "--config=llm", "--vocab-size=400"]
    assert [invoke([*job, "--workers=1", *flags]) for _ in range(2)] == [0, 0]
    preset, special = load_config("llm").special, Tokenizer.load(tmp_path).config.special
    assert (special.tokens, special.added) == (
        (*preset.tokens, "<|image|>"),
        (*preset.added, "<a,b>"),
    )


def test_a_token_is_either_special_or_ordinary():
    with pytest.raises(UsageError, match="is a special token"):
        load_config("cased", added_tokens=["<think>"])


def test_a_dna_tag_cannot_be_added_again():
    with pytest.raises(UsageError, match="<dna> is a token already"):
        Tokenizer.train(lines(), "dna", added_tokens=["<dna>"])


@pytest.mark.parametrize(("token", "message"), [("café", "garble"), ("a  b", "Normalization")])
def test_a_token_that_would_not_come_back_as_it_is_is_refused(token, message):
    with pytest.raises(UsageError, match=message):
        Tokenizer.train(["some text"], "bytelevel", added_tokens=[token])
