import pytest
import tokenizers

from beamtok.configs.patterns import PATTERNS
from beamtok.errors import InputError
from beamtok.ragged import Ragged
from tests.foreign import BYTE_LEVEL, TEXTS, assert_same_ids, byte_level_file, load

ROBERTA = {"type": "RobertaProcessing", "cls": ["<s>", 0], "sep": ["</s>", 1]}
OFFSETS = {"trim_offsets": True, "add_prefix_space": False}


def chain(*steps, use_regex=False):
    steps = [*steps, BYTE_LEVEL | {"use_regex": use_regex}]
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}


def split(pattern, behavior="Isolated", invert=False):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": invert}


def added(content, **flags):
    defaults = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    token = {"id": 700, "content": content} | defaults | flags
    return {"added_tokens": [*byte_level_file()["added_tokens"], token]}


def model(**settings):
    return {"model": byte_level_file()["model"] | settings}


ON_OUR_KERNELS = {
    "gpt2": {},
    "prefix space": {"pre_tokenizer": BYTE_LEVEL | {"add_prefix_space": True}},
    "roberta": {"post_processor": ROBERTA | OFFSETS} | added("NASA", special=True, lstrip=True),
    "smollm": chain({"type": "Digits", "individual_digits": True}, use_regex=True),
    "qwen": chain(split(PATTERNS["qwen"])) | {"normalizer": {"type": "NFC"}},
    "llama3": chain(split(PATTERNS["llama3"])) | model(ignore_merges=True, merges=[]),
    "o200k": chain(split(PATTERNS["o200k"], "Removed", invert=True)),
    "chain with gaps": chain(split(r"\p{N}{1,3}"), split(r" ?\p{L}+")),
    "added spaces": added("    ", normalized=True),
    "added word": added("iPhone", rstrip=True),
}
ON_THE_LIBRARY = {
    "lower case": {"normalizer": {"type": "Lowercase"}},
    "removed matches": chain(split(r"\s+", "Removed")),
    "removed gaps": chain(split(r"\p{L}+", "Removed", invert=True)),
    "another dialect": chain(split(r"\w+$|\h")),
    "single word": added("the", single_word=True),
    "added name of a byte": added("é"),
    "special byte": added("a", special=True),
    "special word": added("the", special=True) | model(ignore_merges=True),
}


@pytest.mark.parametrize("name", [*ON_OUR_KERNELS, *ON_THE_LIBRARY])
def test_every_setting_gives_the_ids_of_the_library(name, tmp_path):
    file = byte_level_file(**(ON_OUR_KERNELS | ON_THE_LIBRARY)[name])
    tokenizer = load(tmp_path, file)
    assert (tokenizer.engine.name == "beamtok") == (name in ON_OUR_KERNELS)
    assert_same_ids(tokenizer, file)


def test_a_file_saved_by_tokenizers_1_runs_on_our_kernels(tmp_path):
    earlier = byte_level_file(**ON_OUR_KERNELS["prefix space"], post_processor=ROBERTA | OFFSETS)
    pattern = {"Regex": {"pattern": PATTERNS["gpt2"], "syntax": "fancy_regex"}}
    single = [{"ids": [0]}, {"seq": "A"}, {"ids": [1]}]
    pair = [*single, {"ids": [1]}, {"seq": "B"}, {"ids": [1]}]
    saved = byte_level_file(
        **model(byte_level=True),
        version="2.0",
        role_to_token={"pad_token": "<mask>"},
        piece_normalizer={"type": "PrefixSpace"},
        pre_tokenizer={"type": "Split", "pattern": pattern},
        post_processor={"type": "TemplateProcessing", "single": single, "pair": pair},
    )
    tokenizer = load(tmp_path, saved)
    assert (tokenizer.engine.name, tokenizer.pad_token_id) == ("beamtok", 3)
    assert_same_ids(tokenizer, earlier)


@pytest.mark.parametrize("kind", ["RobertaProcessing", "BertProcessing"])
def test_pairs_follow_the_post_processor(kind, tmp_path):
    offsets = OFFSETS if kind == "RobertaProcessing" else {}
    tokenizer = load(tmp_path, byte_level_file(post_processor=ROBERTA | offsets | {"type": kind}))
    expected = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")).encode("a b", "c")
    row = tokenizer("a b", "c", return_token_type_ids=True)
    assert (row["input_ids"], row["token_type_ids"]) == (expected.ids, expected.type_ids)


@pytest.mark.parametrize("changes", [{}, ON_THE_LIBRARY["lower case"]])
def test_saved_truncation_is_not_applied(changes, tmp_path):
    truncation = {"max_length": 2, "stride": 0, "strategy": "LongestFirst", "direction": "Right"}
    tokenizer = load(tmp_path, byte_level_file(**changes, truncation=truncation))
    assert_same_ids(tokenizer, byte_level_file(**changes))


def test_bytes_that_the_vocabulary_lacks_are_dropped_and_counted(tmp_path):
    file = byte_level_file(**model(merges=[]))
    vocabulary = file["model"]["vocab"]
    vocabulary["unused"] = vocabulary.pop("Z")
    tokenizer = load(tmp_path, file)
    assert_same_ids(tokenizer, file)
    losses = tokenizer.engine.encode(Ragged.from_texts(TEXTS), allow_special=False).losses
    assert losses == {"dropped_bytes": "".join(TEXTS).count("Z")}


def test_a_control_id_that_merges_make_is_counted(tmp_path):
    file = byte_level_file(**added("he", special=True))
    tokenizer = load(tmp_path, file)
    assert_same_ids(tokenizer, file)
    encoded = tokenizer.engine.encode(Ragged.from_texts(["he"]), allow_special=False)
    assert encoded.losses == {"control_tokens": 1}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (model(dropout=0.1), "dropout"),
        (model(merges=[["a", "nothing"]]), "a merge needs the token 'nothing'"),
        ({"post_processor": ROBERTA | {"cls": ["<s>", 9999]}}, "not in its vocabulary"),
        ({"post_processor": {"type": "Unheard"}}, "post-processor"),
        ({"normalizer": {"type": "Unheard"}}, "cannot load it"),
    ],
)
def test_what_cannot_be_honoured_is_refused(changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(tmp_path, byte_level_file(**changes))
