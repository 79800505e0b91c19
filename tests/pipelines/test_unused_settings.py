"""A setting takes effect or is refused, before anything is written."""

import threading

import pytest

from beamtok import Tokenizer, UsageError, load_config, pipelines, transforms
from beamtok.cli.main import invoke
from beamtok.threads import available_cores
from beamtok.tokenizers.models.library_engines import HuggingFaceEngine
from beamtok.tokenizers.trainers import unigram
from tests import foreign
from tests.corpora import as_jsonl, some_jsonl, write
from tests.nightly import small_tokenizer

PACKED = {"pack": "concat", "max_length": 64}


@pytest.mark.parametrize(
    ("job", "settings", "refused"),
    [
        ("tokenize", {"temperature": 2}, "mixture.temperature"),
        ("tokenize", {"special_tokens": ["<|endoftext|>", "<|pad|>", "<x>"]}, "special.tokens"),
        ("tokenize", {"vocab_size": 999}, "model.vocab_size"),
        ("tokenize", {"pattern": "qwen"}, "words.pattern"),
        ("prepare", {"group_by": "id"}, "input.group_by"),
        ("count", {"tokens": 100}, "output.tokens"),
        ("tokenize", {"sentences": True, **PACKED}, "prepare.sentences"),
        ("tokenize", {"messages_field": "turns"}, "input.messages_field"),
        ("tokenize", {"chat": True, "unicode": "nfkc"}, "prepare.unicode"),
        ("tokenize", {"chat": True, "text_field": "body"}, "input.text_field"),
        ("tokenize", {"output_format": "megatron", "id_field": "text"}, "input.id_field"),
        ("tokenize", {"documents": "line"}, "input.documents"),
        ("tokenize", {"delimiter": ";"}, "input.delimiter"),
        ("tokenize", {"window": 100}, "dna.window"),
        ("prepare", {"max_length": 64}, "output.max_length"),
        ("prepare", {"min_frequency": 2}, "model.min_frequency"),
        ("count", {"splits": {"test": 0.1}}, "output.splits"),
        ("count", {"keep_columns": ["id"]}, "input.keep_columns"),
        ("train", {"shuffle": 1}, "output.shuffle"),
        ("run", {"quoting": False}, "input.quoting"),
        ("run", {"k": 3, "single": "$A </s>"}, "special.single"),
    ],
)
def test_a_setting_that_would_have_no_effect_is_refused(job, settings, refused, tmp_path):
    source = write(tmp_path / "a.jsonl", some_jsonl(0, 3))
    tokenizer = [small_tokenizer()] * (job == "tokenize")
    config = load_config(None, base=tokenizer[0].preparation if tokenizer else None, **settings)
    with pytest.raises(UsageError, match=f"{refused} would have no effect"):
        getattr(pipelines, job)(source, tmp_path / "out", *tokenizer, config)
    assert not (tmp_path / "out").exists()


def test_a_file_that_trained_a_tokenizer_also_serves_to_tokenize_with_it(sample, tmp_path):
    file = write(tmp_path / "a.toml", 'extends = "lossless"\n[model]\nvocab_size = 300')
    pipelines.train(sample, tmp_path / "tokenizer", file)
    assert pipelines.tokenize(sample, tmp_path / "out", tmp_path / "tokenizer", file).published


@pytest.mark.parametrize("flag", ["--unicode=none", "--config=a.toml"])
def test_encode_refuses_what_it_cannot_do(flag, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "a.toml", "[output]\nmax_length = 2")
    Tokenizer.train(["a"]).save("tokenizer")
    assert invoke(["encode", "--tokenizer=tokenizer", flag, "text"]) == 2
    assert "would have no effect" in capsys.readouterr().err


@pytest.mark.parametrize("workers", [1, 2])
def test_a_library_engine_gets_as_many_threads_as_there_are_workers(workers, tmp_path, monkeypatch):
    file = write(tmp_path / "tokenizer.json", as_jsonl([foreign.library_file()]))
    source = write(tmp_path / "a.jsonl", as_jsonl([{"text": "a b " * 5000}] * 40))
    threads, encode = set(), HuggingFaceEngine.encode

    def watched(*arguments):
        threads.add(threading.get_ident())
        return encode(*arguments)

    monkeypatch.setattr(HuggingFaceEngine, "encode", watched)
    pipelines.tokenize(source, tmp_path / "out", file, runner=pipelines.Runner(workers=workers))
    assert len(threads) == workers


def test_unigram_training_stays_on_one_core_with_one_worker(sample, tmp_path, monkeypatch):
    cores, train, before = [], unigram._train, available_cores()
    monkeypatch.setattr(
        unigram, "_train", lambda *given: cores.append(available_cores()) or train(*given)
    )
    config = load_config("lossless", model="unigram", vocab_size=600)
    pipelines.train(sample / "stories.txt", tmp_path, config, runner=pipelines.Runner(workers=1))
    assert (cores, available_cores()) == ([1], before)


@pytest.mark.parametrize(
    "make",
    [
        lambda sample: transforms.ReadDocuments(sample, vocab_size=300),
        lambda _: transforms.Prepare(max_length=8),
        lambda _: transforms.Prepare(documents="file"),
        lambda _: transforms.CountWords(min_frequency=2),
        lambda _: transforms.LearnTokenizer(text_field="body"),
        lambda _: transforms.Tokenize(small_tokenizer(), temperature=2),
        lambda _: transforms.Tokenize(small_tokenizer(), output_format="megatron"),
    ],
)
def test_a_transform_refuses_a_keyword_that_is_not_for_it(make, sample):
    with pytest.raises(UsageError, match="would have no effect"):
        make(sample)
