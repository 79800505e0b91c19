import json

import numpy as np
import pytest
import tokenizers

from beamtok import InputError, Tokenizer, UsageError, load_config
from beamtok.cli.main import invoke
from beamtok.pipelines import count, train, underlying_settings
from beamtok.tokenizers.formats.export import export
from tests import families


@pytest.fixture(scope="module")
def lines(sample):
    return {
        name: (sample / f"{name}.txt").read_text("utf-8").splitlines()
        for name in ("stories", "hindi")
    }


@pytest.fixture(scope="module")
def base(lines):
    return Tokenizer.train(lines["stories"], "lossless", vocab_size=600)


def extend(base, corpus, folder, new_tokens=200, **settings):
    config = load_config(
        None, base=underlying_settings(corpus, base), **{"min_frequency": 1} | settings
    )
    train(corpus, folder, config, sizes=[len(base) + new_tokens], extend=base)
    return Tokenizer.load(folder)


def check_extension(base, folder, lines):
    extended = Tokenizer.load(folder)
    new_ids = np.arange(len(base), len(extended))
    assert extended.engine.tokens[: len(base)] == base.engine.tokens
    assert (extended.roles, extended.single, extended.pair) == (base.roles, base.single, base.pair)

    model = extended.engine.model
    assert model.encode_words(model.tokens.take(new_ids)).values.tolist() == new_ids.tolist()

    old_ids = json.loads((folder / "new_tokens.json").read_text())
    assert list(old_ids) == list(map(str, new_ids))
    texts = [*lines["hindi"], *lines["stories"]]
    library = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    for text in texts:
        ids = extended.encode(text)
        assert ids == library.encode(text).ids
        assert [old for new in ids for old in old_ids.get(str(new), [new])] == base.encode(text)
    before, after = (len(each.encode(" ".join(lines["hindi"]))) for each in (base, extended))
    assert after < 0.8 * before


def test_an_extension_only_joins_its_bases_tokens(sample, base, lines, tmp_path):
    assert len(extend(base, sample / "hindi.txt", tmp_path)) == len(base) + 200
    check_extension(base, tmp_path, lines)


@pytest.mark.hub
@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_published_tokenizer_extends_and_loads_in_transformers(
    shared_data, sample, lines, tmp_path, name
):
    from transformers import AutoTokenizer

    base = Tokenizer.load(name)
    extended = extend(base, sample / "hindi.txt", tmp_path)
    check_extension(base, tmp_path, lines)
    loaded = AutoTokenizer.from_pretrained(tmp_path)
    assert loaded(lines["hindi"])["input_ids"] == extended(lines["hindi"])["input_ids"]
    assert (loaded.eos_token_id, len(loaded)) == (base.eos_token_id, len(extended))


def test_a_ranks_file_extends(shared_data, sample, lines, tmp_path):
    ranks = shared_data / "qwen" / "qwen.tiktoken"
    base = Tokenizer.load(ranks, pattern="qwen", special_tokens={"<|endoftext|>": None})
    extend(base, sample / "hindi.txt", tmp_path)
    check_extension(base, tmp_path, lines)


def test_no_new_merge_spells_a_special_token(tmp_path):
    base = Tokenizer.train(["a b"], "lossless", pattern="whitespace", vocab_size=300)
    (tmp_path / "text.txt").write_text("<|endoftext|>\n" * 9)
    extended = extend(base, tmp_path / "text.txt", tmp_path / "out", 50)
    assert extended.encode("<|endoftext|>") != base.encode("<|endoftext|>")
    assert base.eos_token_id not in extended.encode("<|endoftext|>", add_special_tokens=False)


def test_saved_counts_extend_as_their_corpus_does(sample, base, tmp_path):
    base.save(tmp_path / "base")
    count(sample / "hindi.txt", tmp_path / "counts", "lossless")
    flags = ["--extend", str(tmp_path / "base"), "--new-tokens", "200", "--min-frequency", "1"]
    assert invoke(["train", str(tmp_path / "counts"), "-o", str(tmp_path / "one"), *flags]) == 0
    other = extend(base, sample / "hindi.txt", tmp_path / "other")
    assert Tokenizer.load(tmp_path / "one").files == other.files


def test_an_extension_is_kept_only_for_the_same_base(sample, base, lines, tmp_path):
    extend(base, sample / "hindi.txt", tmp_path)
    assert train(sample / "hindi.txt", tmp_path, sizes=[800], extend=base).kept
    other = Tokenizer.train(lines["hindi"], "lossless", vocab_size=600)
    with pytest.raises(UsageError, match="the base to extend"):
        extend(other, sample / "hindi.txt", tmp_path)


def test_what_would_change_old_ids_is_refused(sample, base, lines, tmp_path):
    with pytest.raises(UsageError, match=r"words\.pattern"):
        train(sample, tmp_path, load_config("lossless", pattern="gpt2"), extend=base)
    with pytest.raises(UsageError, match="--new-tokens"):
        train(sample, tmp_path, sizes=[600], extend=base)
    with pytest.raises(UsageError, match="Only a byte-level or"):
        train(sample, tmp_path, extend=Tokenizer.train(lines["hindi"], "hindi", vocab_size=600))


def test_by_default_no_rare_pair_is_merged(base, tmp_path):
    (text := tmp_path / "text.txt").write_text("qzx\n" * 10 + "jvk\n" * 9)
    for place, config in [("own", None), ("preset", "lossless")]:
        train(text, tmp_path / place, config, sizes=[700], extend=base)
        extended = Tokenizer.load(tmp_path / place)
        assert (extended.tokenize("qzx"), extended.tokenize("jvk")) == (["qzx"], [*"jvk"])
    with pytest.raises(InputError, match=r"no pair in Thai .* 10 times"):
        extend(base, text, tmp_path / "none", scripts="thai", min_frequency=None)


def test_an_extension_with_another_default_is_kept(sample, base, tmp_path):
    extend(base, sample / "hindi.txt", tmp_path, min_frequency=0)
    for config in (None, "lossless"):
        assert train(sample / "hindi.txt", tmp_path, config, sizes=[800], extend=base).kept
    with pytest.raises(UsageError, match=r"words.scripts"):
        extend(base, sample / "hindi.txt", tmp_path, scripts="Devanagari", min_frequency=0)


def test_ranks_take_their_normalization_and_other_bases_do_not(sample, lines, tmp_path):
    own = Tokenizer.train(lines["stories"], "lossless", pattern="qwen", vocab_size=400)
    (ranks := tmp_path / "a.tiktoken").write_bytes(export(own, "tiktoken")["tokenizer.tiktoken"])
    base = Tokenizer.load(ranks, pattern="qwen")
    extended = extend(base, sample / "hindi.txt", tmp_path / "out", unicode="nfc")
    assert extended.encode("e\u0301") == base.encode("é")
    with pytest.raises(UsageError, match=r"prepare.unicode"):
        extend(own, sample / "hindi.txt", tmp_path / "other", unicode="nfc")


def test_several_sizes_are_what_each_alone_would_be(sample, mistral, tmp_path):
    train(sample / "hindi.txt", tmp_path, sizes=[32_010, 32_040], extend=mistral)
    alone = extend(mistral, sample / "hindi.txt", tmp_path / "alone", 10, min_frequency=None)
    assert Tokenizer.load(tmp_path / "32010").files == alone.files


@pytest.fixture(scope="module")
def mistral():
    return Tokenizer.load(families.mistral_file("tokenizer.model.v1"))


@pytest.mark.parametrize("name", ["mistral", "mistral-old-form", "gemma-like", "mistral-v3.model"])
def test_sentencepiece_style_bpe_extends_in_its_own_format(sample, lines, tmp_path, name):
    base, out = families.published(name, tmp_path).ours, tmp_path / "out"
    tokens = {"special_tokens": ["<|tool|>"], "added_tokens": ["<think>"], "multiple_of": 64}
    if name == "mistral-old-form":
        with pytest.raises(UsageError, match="puts a space after every added token"):
            extend(base, sample / "hindi.txt", out, 300, **tokens)
        tokens |= {"special_tokens": ["<|tool|>", "<think>"], "added_tokens": []}
    extended = extend(base, sample / "hindi.txt", out, 300, scripts="Devanagari", **tokens)
    is_json = (out / "tokenizer.json").exists()
    read = families.of_json if is_json else families.of_model
    library = read(out / ("tokenizer.json" if is_json else "tokenizer.model"))
    others = [*lines["stories"][:20], "  a\n\tb </s> c", " বাংলা। ไทย", "<s>x", "<|tool|>"]
    texts = [*lines["hindi"], *others, "a <think> b"]
    ids = extended.encode_batch(texts, add_special_tokens=False).to_pylist()
    assert ids == library.encode(texts)
    for allowed in (False, True):
        same = [each.encode_batch(others[:-1], allow_special=allowed) for each in (base, extended)]
        assert same[0] == same[1]
    assert (extended.roles, extended.single) == (base.roles, base.single)
    assert len(base) in extended.encode("<|tool|>", allow_special=True)
    if tokens["added_tokens"]:
        assert len(base) + 1 in ids[-1]
        assert extended.decode(extended.encode("a<think>b")) == "a<think>b"

    old_ids = json.loads((out / "new_tokens.json").read_text())
    for new_id in range(len(base) + 2, max(map(int, old_ids)) + 1):
        text = "\x01" + extended.id_to_token(new_id).replace("▁", " ")
        assert extended.encode(text)[-1] == new_id
        assert base.encode(text)[-len(old_ids[str(new_id)]) :] == old_ids[str(new_id)]
    hindi = " ".join(lines["hindi"])
    assert len(extended.encode(hindi)) < 0.6 * len(base.encode(hindi))
    assert extended.decode(extended.encode(hindi)) == hindi


def test_added_tokens_follow_the_bases_last(sample, base, tmp_path, capsys):
    base.save(tmp_path / "base")
    command = ["train", str(sample / "hindi.txt"), "--extend", str(tmp_path / "base")]
    tokens = ["--add-token", "<think>", "--add-special-token", "<|tool|>"]
    for _ in range(2):
        assert invoke([*command, "-o", str(tmp_path / "out"), "--new-tokens", "20", *tokens]) == 0
    extended, text = Tokenizer.load(tmp_path / "out"), "<|tool|>a<think>"
    ids = extended.encode(text, allow_special=True)
    assert ids == [600, *base.encode("a", add_special_tokens=False), 601, base.eos_token_id]
    assert ids == tokenizers.Tokenizer.from_file(f"{tmp_path}/out/tokenizer.json").encode(text).ids
    assert extended.decode(ids, skip_special_tokens=True) == "a<think>"
    assert 600 not in extended.encode(text)
    assert len(extended) == 620
    for wrong, message in [
        (["--new-tokens", "1", *tokens], "--new-tokens 2 or more"),
        (["--new-tokens", "9", "--add-token", " the"], "already has ' the'"),
    ]:
        assert invoke([*command, "-o", str(tmp_path / "other"), *wrong]) == 2
        assert message in capsys.readouterr().err


def test_no_prefix_space_follows_an_added_token(sample, lines, tmp_path):
    base, text = Tokenizer.train(lines["stories"], vocab_size=500), "(COVID), COVID-19 and COVIDs"
    extended = extend(base, sample / "hindi.txt", tmp_path / "a", 20, added_tokens=["COVID"])
    ids = extended.encode(text)
    assert ids == tokenizers.Tokenizer.from_file(f"{tmp_path}/a/tokenizer.json").encode(text).ids
    assert extended.decode(ids) == text
    assert extended.encode_batch(lines["stories"]) == base.encode_batch(lines["stories"])

    base = Tokenizer.train(["a b"], load_config(None, chat_template="{{ messages[0].content }}"))
    with pytest.raises(UsageError, match="puts a space after every added token"):
        extend(base, sample / "hindi.txt", tmp_path / "b", 20, added_tokens=["COVID"])
