"""`prune` keeps what a corpus needs, with every token reachable and every text encodable."""

import json
import random
from collections import Counter

import numpy as np
import pytest
import tokenizers
import transformers

from beamtok import Tokenizer, UsageError, load_config, pipelines
from beamtok.cli.main import invoke
from beamtok.tokenizers.trainers.pruning import Pruner
from tests import families
from tests.corpora import files_in, prose, write


@pytest.fixture(scope="module")
def texts(sample):
    return [(sample / name).read_text("utf-8") for name in ("stories.txt", "hindi.txt")]


@pytest.fixture(scope="module")
def base(texts):
    return Tokenizer.train(texts, "lossless", vocab_size=1200, single="$A <|endoftext|>")


def uses_of(tokenizer, text):
    return np.bincount(tokenizer.encode(text), minlength=len(tokenizer))


def slow_prune(tokenizer, uses, size):
    """Return the names that stay. Each token of one of our tokenizers has a single merge."""
    names, uses = (
        tokenizer.engine.tokens,
        Counter(dict(zip(tokenizer.engine.tokens, uses, strict=True))),
    )
    merges = json.loads(tokenizer.files["tokenizer.json"])["model"]["merges"]
    parts, kept = {left + right: (left, right) for left, right in merges}, list(names)
    while len(kept) > size:
        needed = {part for name in kept for part in parts.get(name, ())}
        leaves = [name for name in reversed(kept) if name in parts and name not in needed]
        kept.remove(rarest := min(leaves, key=uses.__getitem__))
        for part in parts[rarest]:
            uses[part] += uses[rarest]
    return kept


@pytest.mark.parametrize("seed", range(3))
def test_the_rarest_token_that_no_other_needs_goes_first(seed, base, texts):
    rng = random.Random(seed)
    uses, size = uses_of(base, texts[seed % 2] + prose(rng, 200)), rng.randrange(300, 900)
    pruned = Tokenizer(Pruner(base, size).prune(uses).files)
    assert pruned.engine.tokens == slow_prune(base, uses.tolist(), size)


def test_the_command_writes_a_tokenizer_and_the_map_of_its_ids(base, texts, sample, tmp_path):
    base.save(tmp_path / "base")
    command = [
        "prune",
        f"{sample}/hindi.txt",
        "-o",
        f"{tmp_path}/out",
        f"--tokenizer={tmp_path}/base",
    ]
    assert invoke([*command, "--vocab-size=700"]) == 0
    pruned, first = Tokenizer.load(tmp_path / "out"), files_in(tmp_path / "out")
    id_map = json.loads((tmp_path / "out/id_map.json").read_text())
    assert len(pruned) == len(id_map) == 700
    assert all(base.id_to_token(int(old)) == pruned.id_to_token(new) for old, new in id_map.items())
    assert pruned.encode(texts[1]) == [id_map[str(old)] for old in base.encode(texts[1])]
    stock = transformers.AutoTokenizer.from_pretrained(tmp_path / "out")
    assert stock.encode(texts[0]) == pruned.encode(texts[0])
    assert pruned.decode(pruned.encode(texts[0]), skip_special_tokens=True) == texts[0]
    assert invoke([*command, "--vocab-size=700", "--workers=1"]) == 0
    assert invoke([*command, "--vocab-size=600"]) == 2
    assert files_in(tmp_path / "out").items() >= first.items()
    assert invoke([*command, "--vocab-size=600", "--retrain"]) == 0
    assert len(Tokenizer.load(tmp_path / "out")) == 600


@pytest.mark.parametrize(
    "settings", [{"model": "unigram"}, {"alphabet": "characters"}, {"superwords": 600}]
)
def test_our_other_models_can_be_pruned_too(settings, texts):
    base = Tokenizer.train(texts, "lossless", vocab_size=1000, added_tokens=["<ई>"], **settings)
    pruned = Tokenizer(Pruner(base, 500).prune(uses_of(base, texts[0])).files)
    stock = tokenizers.Tokenizer.from_str(pruned.files["tokenizer.json"].decode())
    assert (len(pruned), pruned.engine.name) == (500, "beamtok")
    for text in (*texts, "a<ई>b"):
        assert pruned.encode(text) == stock.encode(text).ids
        assert pruned.decode(pruned.encode(text)) == text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"vocab_size": 100}, "Give a --vocab-size from 25\\d to 1,199"),
        ({"vocab_size": 1200}, "has 1,200 tokens"),
        ({"max_length": 9}, "no use for it"),
        ({"config": "bytelevel"}, "without collapsing"),
        ({"config": "dna"}, "reading DNA"),
        ({"tokenizer": lambda base: base.with_dna()}, "Prune the base"),
        ({"tokenizer": lambda _: Tokenizer.train(["a b"], "cased", vocab_size=600)}, "markers"),
    ],
)
def test_what_cannot_be_pruned_is_refused_before_any_work(change, message, base, tmp_path):
    settings = {
        "vocab_size": 500,
        **change,
        "tokenizer": change.get("tokenizer", lambda it: it)(base),
    }
    with pytest.raises(UsageError, match=message):
        pipelines.prune(write(tmp_path / "a.txt", "text"), tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()


def test_a_folder_with_another_tokenizer_is_left_alone(base, sample, tmp_path):
    base.save(tmp_path)
    with pytest.raises(UsageError, match="--retrain"):
        pipelines.prune(sample, tmp_path, base, vocab_size=500)


@pytest.mark.hub
@pytest.mark.usefixtures("shared_data")
@pytest.mark.parametrize("name", ["roberta", "mistral", "llama3", "bert-uncased", "t5"])
def test_published_tokenizers_stay_whole_and_agree_with_their_library(
    name, texts, records, tmp_path
):
    base = families.published(name, tmp_path).ours
    files, old_ids = Pruner(base, 4000).prune(uses_of(base, texts[0]))
    pruned, stock = (
        Tokenizer(files),
        tokenizers.Tokenizer.from_str(files["tokenizer.json"].decode()),
    )
    assert len(pruned) == stock.get_vocab_size() == 4000
    assert old_ids[stock.encode(texts[0]).ids].tolist() == base.encode(texts[0])
    for text in [texts[1], *(record["text"] for record in records)]:
        assert pruned.encode(text) == stock.encode(text).ids
        assert pruned.decode(pruned.encode(text)) == base.decode(base.encode(text))
    if isinstance(stock.model, tokenizers.models.BPE):
        ordinary = stock.get_vocab().keys() - {
            each.content for each in stock.get_added_tokens_decoder().values()
        }
        merged = [each for each in ordinary if not each.startswith("<0x")]
        assert [each for each in merged if len(stock.model.tokenize(each)) != 1] == []


def test_no_tokenizer_is_put_in_front_of_that_of_a_run(sample, tmp_path):
    pipelines.run(sample, tmp_path, load_config("lossless", vocab_size=400), report=False)
    with pytest.raises(UsageError, match="output of `beamtok run`"):
        pipelines.prune(sample, tmp_path, str(tmp_path), vocab_size=300)
    with pytest.raises(UsageError, match="output of `beamtok run`"):
        pipelines.train(sample, tmp_path)
