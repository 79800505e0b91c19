"""The preset `llm`, in beamtok, in `transformers` and, if it is on the PATH, in llama.cpp."""

import json
import shutil
import subprocess

import pyarrow.parquet
import pytest
from transformers import AutoTokenizer

from beamtok import Tokenizer, pipelines
from beamtok.tokenizers.formats.export import export
from tests.foreign import TEXTS, lines, write

TOOLS = [{"type": "function", "function": {"name": "tide", "parameters": {"type": "object"}}}]
CALL = {"type": "function", "function": {"name": "tide", "arguments": {"port": "गोवा"}}}
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "High tide?"}]},
    {"role": "assistant", "reasoning_content": "Look it up.", "tool_calls": [CALL]},
    {"role": "tool", "content": "14:05"},
    {"role": "assistant", "content": "At 14:05."},
]
LEARNED = (
    '<think>Look it up.</think><tool_call>{"name": "tide", "arguments": {"port": "गोवा"}}'
    "</tool_call><|im_end|>At 14:05.<|im_end|>"
)


@pytest.fixture(scope="module")
def tokenizer():
    return Tokenizer.train(lines() + TEXTS, "llm", vocab_size=900)


def test_it_keeps_all_text_and_splits_digits_but_not_marks(tokenizer):
    ids = tokenizer.encode_batch(TEXTS)
    assert tokenizer.decode_batch(ids) == TEXTS
    assert tokenizer.words("हिन्दी 2027") == ["हिन्दी", " ", "2", "0", "2", "7"]


def test_chats_have_the_ids_and_the_mask_of_transformers(tokenizer, tmp_path):
    tokenizer.save(tmp_path / "tokenizer")
    write(tmp_path, {"chat.jsonl": {"messages": CHAT, "tools": TOOLS}})
    pipelines.tokenize(tmp_path / "chat.jsonl", tmp_path / "out", tokenizer, chat=True)
    (row,) = pyarrow.parquet.read_table(tmp_path / "out/data/train").to_pylist()

    library = AutoTokenizer.from_pretrained(tmp_path / "tokenizer")
    expected = library.apply_chat_template(CHAT, tools=TOOLS, return_assistant_tokens_mask=True)
    assert row["input_ids"] == expected["input_ids"]
    assert row["loss_mask"] == expected["assistant_masks"]
    learned = [each for each, flag in zip(row["input_ids"], row["loss_mask"], strict=True) if flag]
    assert library.decode(learned) == LEARNED
    for decoder in (library, tokenizer):
        assert decoder.decode(learned, skip_special_tokens=True) == LEARNED.replace(
            "<|im_end|>", ""
        )
    assert json.dumps(TOOLS[0]) in library.decode(row["input_ids"])


def test_the_gguf_file_tells_control_tokens_from_ordinary_ones(tokenizer, tmp_path):
    gguf = pytest.importorskip("gguf")
    reader = gguf.GGUFReader(write(tmp_path, export(tokenizer, "gguf")) / "tokenizer.gguf")
    fields = {name.rpartition(".")[2]: field.contents() for name, field in reader.fields.items()}
    assert fields["tokens"] == tokenizer.engine.tokens
    types = dict(zip(fields["tokens"], fields["token_type"], strict=True))
    assert types["<|im_end|>"] == gguf.TokenType.CONTROL
    assert types["<think>"] == gguf.TokenType.USER_DEFINED
    assert (fields["pre"], fields["chat_template"]) == ("qwen35", tokenizer.chat_template)


@pytest.mark.skipif(not shutil.which("llama-tokenize"), reason="llama.cpp is not on the PATH")
@pytest.mark.parametrize("allow_special", [False, True])
def test_llama_cpp_gives_our_ids(tokenizer, allow_special, tmp_path):
    text = "".join([*TEXTS, *lines(), "<|im_end|>'ſt", LEARNED])
    write(tmp_path, {**export(tokenizer, "gguf"), "text": text.encode()})
    command = ["llama-tokenize", "-m", "tokenizer.gguf", "-f", "text", "--ids", "--no-escape"]
    command += [] if allow_special else ["--no-parse-special"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    assert json.loads(printed) == tokenizer.encode(text, allow_special=allow_special)
