"""Parity across languages, with `ParityBpeTrainer` as the oracle."""

import json
from collections import defaultdict

import pytest
import tokenizers

from beamtok import BeamtokError, Tokenizer, load_config
from beamtok.counts.languages import ParallelText
from beamtok.pipelines import Runner, count, run, train
from tests.corpora import write
from tests.sample_tokenizers import trained
from tests.training_data import write_records

RATIOS = {"ar": 1.5, "bn": 2.6, "de": 1.2, "es": 1.1, "fr": 1.2, "ja": 1.3, "ru": 1.9, "ta": 3.2}
RATIOS |= {"th": 2.5, "zh": 0.9}


@pytest.fixture
def parallel(records, tmp_path):
    return write_records(tmp_path / "parallel.jsonl", records[::3])


@pytest.fixture
def learned(sample, tmp_path):
    def tokenizer(extend=None, **settings):
        config = load_config("lossless", **{"group_by": "lang", "vocab_size": 900} | settings)
        train(sample / "world.jsonl", tmp_path / "out", config, extend=extend, retrain=True)
        return Tokenizer.load(tmp_path / "out")

    return tokenizer


def by_language(records):
    texts = defaultdict(list)
    for record in sorted(records, key=lambda record: record["lang"]):
        texts[record["lang"]].append(record["text"])
    return texts


def merges_of(tokenizer):
    return json.loads(tokenizer.files["tokenizer.json"])["model"]["merges"]


def spread(tokenizer, records):
    lengths = [len(tokenizer.encode(record["text"])) for record in records[::3]]
    return max(lengths) / min(lengths)


@pytest.mark.skipif(
    not hasattr(tokenizers.trainers, "ParityBpeTrainer"), reason="this tokenizers lacks the oracle"
)
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"vocab_size": 9000}, {}),  # Every language runs out.
        ({"parity_after": 200}, {"global_merges": 200}),
        ({"min_frequency": 2}, {"min_frequency": 2}),
        ({"max_token_length": 7}, {"max_token_length": 7}),
        ({"parity": "", "ratios": RATIOS}, {"ratio": [*RATIOS.values()]}),
    ],
    ids=str,
)
def test_the_merges_are_those_of_hugging_faces_trainer(learned, records, parallel, ours, theirs):
    tokenizer = learned(**{"parity": str(parallel)} | ours)
    library = tokenizers.Tokenizer(tokenizers.models.BPE())
    stages = tokenizers.Tokenizer.from_str(tokenizer.files["tokenizer.json"].decode())
    library.pre_tokenizer = stages.pre_tokenizer
    trainer = tokenizers.trainers.ParityBpeTrainer(
        num_merges=tokenizer.config.model.vocab_size - 258, show_progress=False, **theirs
    )
    dev = None if "ratio" in theirs else [*by_language(records[::3]).values()]
    trainer.train_from_iterator(library, [*by_language(records).values()], dev_iterators=dev)
    assert merges_of(tokenizer) == json.loads(library.to_str())["model"]["merges"]


def test_parity_evens_out_superwords_and_extensions_too(learned, records, parallel):
    assert spread(learned(), records) > 1.5
    joined = learned(parity=str(parallel), superwords=300)
    assert spread(joined, records) < 1.1
    assert any(len(joined.decode([token]).split()) > 1 for token in range(600, 900))
    base = trained("lossless", 400)
    assert spread(learned(base, parity=str(parallel), min_frequency=1), records) < 1.1


def test_files_folders_and_saved_counts_give_the_same_merges(sample, records, parallel, tmp_path):
    settings = {"vocab_size": 700, "superwords": 100, "max_word_bytes": 4000, "parity_after": 50}
    config = load_config("lossless", parity=str(parallel), group_by="lang", **settings)
    run(sample / "world.jsonl", tmp_path / "run", config, report=False, runner=Runner(workers=3))
    train(tmp_path / "run/counts", tmp_path / "again")
    for language, texts in by_language(records).items():
        write(tmp_path / f"files/{language}.jsonl", json.dumps({"text": texts[0]}))
        corpus = write_records(tmp_path / "in.jsonl", texts)
        count(corpus, tmp_path / "counts" / language, load_config("lossless", phrases=True))
    config = load_config("lossless", parity=str(tmp_path / "files"), **settings)
    train(sorted((tmp_path / "counts").glob("??")), tmp_path / "folders", config)
    first, *others = (
        merges_of(Tokenizer.load(tmp_path / name)) for name in ("run/tokenizer", "again", "folders")
    )
    assert others == [first, first]


def test_workers_need_not_see_the_parallel_text(parallel, records, tmp_path):
    staged = ParallelText.read(str(parallel), "lang").staged(str(tmp_path / "scratch"))
    parallel.unlink()
    config = load_config("lossless")
    assert not staged.content
    assert staged.counts(["ta"], config)[0].text_bytes == len(records[0]["text"].encode())


def test_a_weight_of_0_leaves_a_language_out(learned, records, parallel, tmp_path):
    fewer = write_records(tmp_path / "fewer.jsonl", records[3::3])
    with_it, without = (learned(parity=str(each), weights={"ta": 0}) for each in (parallel, fewer))
    assert merges_of(with_it) == merges_of(without)
    assert len(without.tokenize("கிராமம்")) > 12


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ratios": RATIOS | {"hi": 2}}, "no text in hi, which --ratio has"),
        ({"ratios": {"ar": 1, "bn": 2}}, "has de, es, .*, zh, which --ratio lacks.*--weight de=0"),
        ({"parity": "fewer.jsonl"}, "has ta, which the parallel text fewer.jsonl lacks"),
        ({"parity": "more.jsonl"}, "no text in hi, which the parallel text more.jsonl has"),
        ({"parity": "missing.jsonl"}, "missing.jsonl matches no file"),
        ({"parity": "more.jsonl", "ratios": RATIOS}, "either it or --parity"),
        ({"ratios": RATIOS, "group_by": None}, "Count with --group-by"),
        ({"ratios": RATIOS, "model": "unigram"}, "--model bpe"),
        ({"ratios": RATIOS, "alphabet": "clusters"}, "lossless"),
        ({"ratios": RATIOS, "temperature": 2}, "--temperature would have no effect"),
        ({"ratios": RATIOS, "weights": {"de": 2}}, "weight of de would have no effect"),
        ({"ratios": RATIOS, "parity_after": 642}, "leaves no merge"),
        ({"parity_after": 10}, "needs --parity or --ratio"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_cannot_work_is_refused(learned, records, tmp_path, monkeypatch, settings, message):
    monkeypatch.chdir(tmp_path)
    write_records(tmp_path / "fewer.jsonl", records[3::3])
    write_records(tmp_path / "more.jsonl", [*records[::3], {"lang": "hi", "text": "गाँव"}])
    with pytest.raises(BeamtokError, match=message):
        learned(**settings)


def test_text_without_a_language_is_refused(sample, tmp_path):
    with pytest.raises(BeamtokError, match="has no language"):
        train(sample, tmp_path, load_config("lossless", group_by="lang", ratios=RATIOS))
