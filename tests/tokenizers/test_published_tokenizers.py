"""Real tokenizers, against their own libraries and llama.cpp's recorded cases."""

import json
from pathlib import Path

import huggingface_hub
import pytest
import sentencepiece

from beamtok import Tokenizer
from tests.foreign import TEXTS, assert_same_ids


def llama_cases(shared_data, name):
    stem = shared_data / "conformance" / "llama.cpp" / f"ggml-vocab-{name}.gguf"
    texts = Path(f"{stem}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    ids = [list(map(int, line.split())) for line in Path(f"{stem}.out").read_text().splitlines()]
    assert len(texts) == len(ids) == 46
    return texts, ids


@pytest.fixture(scope="module")
def qwen(shared_data):
    """Qwen's ranks, with placeholders up to the 151,669 tokens of Qwen3."""
    own = json.loads((shared_data / "qwen" / "params.json").read_text())["special_tokens"]
    placeholders = dict.fromkeys(f"<|placeholder_{number}|>" for number in range(23))
    path = shared_data / "qwen" / "qwen.tiktoken"
    return Tokenizer.load(path, pattern="qwen", special_tokens=own | placeholders)


def test_qwen_passes_llama_cpps_cases(qwen, shared_data):
    texts, ids = llama_cases(shared_data, "qwen2")
    assert qwen.encode_batch(texts).to_pylist() == ids


def test_dna_on_qwen_has_the_published_ids(qwen):
    assert qwen.with_dna().encode("<dna>CCCCCC</dna>") == [151_669, 154_402, 151_670]


@pytest.mark.hub
def test_gpt2_passes_llama_cpps_cases(shared_data):
    texts, ids = llama_cases(shared_data, "gpt-2")
    assert Tokenizer.load("openai-community/gpt2").encode_batch(texts).to_pylist() == ids


@pytest.mark.hub
@pytest.mark.parametrize(
    ("name", "engine"),
    [
        ("FacebookAI/roberta-base", "beamtok"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "beamtok"),
        ("google-bert/bert-base-multilingual-cased", "tokenizers"),
        ("google-t5/t5-small", "tokenizers"),
    ],
)
def test_a_name_on_the_hub_gives_the_ids_of_the_library(name, engine, shared_data):
    tokenizer = Tokenizer.load(name)
    file = Path(huggingface_hub.hf_hub_download(name, "tokenizer.json"))
    assert tokenizer.engine.name.startswith(engine)
    assert_same_ids(tokenizer, json.loads(file.read_bytes()))


@pytest.mark.hub
def test_t5s_sentencepiece_model_gives_the_ids_of_the_library(shared_data):
    path = huggingface_hub.hf_hub_download("google-t5/t5-small", "spiece.model")
    expected = sentencepiece.SentencePieceProcessor(path).encode(TEXTS)
    assert Tokenizer.load(path).encode_batch(TEXTS).to_pylist() == expected
