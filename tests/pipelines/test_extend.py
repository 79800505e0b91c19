import json

import numpy as np
import pytest
import tokenizers

from beamtok import Tokenizer, UsageError, load_config
from beamtok.cli.main import invoke
from beamtok.pipelines import count, train


@pytest.fixture(scope="module")
def lines(sample):
    return {
        name: (sample / f"{name}.txt").read_text("utf-8").splitlines()
        for name in ("stories", "hindi")
    }


@pytest.fixture(scope="module")
def base(lines):
    return Tokenizer.train(lines["stories"], "lossless", vocab_size=600)


def extend(base, corpus, folder, new_tokens=200):
    train(corpus, folder, sizes=[len(base) + new_tokens], extend=base)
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
    flags = ["--extend", str(tmp_path / "base"), "--new-tokens", "200"]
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
    with pytest.raises(UsageError, match="Only a byte-level BPE"):
        train(sample, tmp_path, extend=Tokenizer.train(lines["hindi"], "hindi", vocab_size=600))
