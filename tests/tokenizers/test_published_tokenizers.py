"""Real tokenizers, against their own libraries and llama.cpp's recorded cases."""

import json
from pathlib import Path

import pytest

from beamtok import Tokenizer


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
