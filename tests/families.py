"""Published tokenizers of every family, each beside the library that owns its format."""

import base64
import functools
import importlib.metadata
import itertools
import json
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import huggingface_hub
import sentencepiece
import tiktoken
import tokenizers
import transformers

from beamtok import Tokenizer

ON_THE_HUB = {
    "gpt2": "openai-community/gpt2",
    "roberta": "FacebookAI/roberta-base",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "bert-cased": "google-bert/bert-base-cased",
    "bert-uncased": "google-bert/bert-base-uncased",
    "bert-multilingual": "google-bert/bert-base-multilingual-cased",
    "t5": "google-t5/t5-small",
    "flan-t5": "google/flan-t5-small",
    "xlm-r": "FacebookAI/xlm-roberta-base",
}
_MISTRAL_MODELS = {
    "mistral.model": "tokenizer.model.v1",
    "mistral-v3.model": "mistral_instruct_tokenizer_240323.model.v3",
}
_HUB_MODELS = {
    "t5.model": ("t5", "spiece.model"),
    "xlm-r.model": ("xlm-r", "sentencepiece.bpe.model"),
}
NAMES = [
    *(*ON_THE_HUB, *_MISTRAL_MODELS, *_HUB_MODELS),
    *("mistral", "mistral-old-form", "gemma-like", "tekken", "llama3", "llama4"),
]


class Pair(NamedTuple):
    ours: Tokenizer
    encode: Callable  # The owner's, for a list of texts, with no special tokens.
    decode: Callable  # For a row of ids.


def packaged(distribution, path):
    """These packages are installed without their dependencies, so they cannot be imported."""
    return Path(importlib.metadata.distribution(distribution).locate_file(path))


def mistral_file(name):
    return packaged("mistral-common", f"mistral_common/data/{name}")


def published(name, folder):
    if name in ON_THE_HUB:
        return of_json(Path(huggingface_hub.hf_hub_download(ON_THE_HUB[name], "tokenizer.json")))
    if name in _MISTRAL_MODELS:
        return of_model(mistral_file(_MISTRAL_MODELS[name]))
    if name in _HUB_MODELS:
        model, file = _HUB_MODELS[name]
        return of_model(huggingface_hub.hf_hub_download(ON_THE_HUB[model], file))
    if name in ("llama3", "llama4"):
        return _llama(name)
    if name == "tekken":
        return _tekken()
    file = {"mistral": mistral_json, "mistral-old-form": _old_form, "gemma-like": _gemma_like}[
        name
    ]()
    (path := folder / f"{name}.json").write_text(json.dumps(file))
    return of_json(path)


def of_json(path):
    library = tokenizers.Tokenizer.from_file(str(path))
    library.no_truncation()
    library.no_padding()

    def encode(texts, allow_special=False):
        library.encode_special_tokens = not allow_special
        return [row.ids for row in library.encode_batch_fast(texts, add_special_tokens=False)]

    return Pair(Tokenizer.load(path), encode, lambda ids: library.decode(ids, False))


def of_model(path):
    library = sentencepiece.SentencePieceProcessor(str(path))

    def is_special(each):
        return library.is_control(each) or library.is_unknown(each)

    def decode(ids):
        """beamtok spells the special tokens that the library leaves out."""
        text = ""
        for are_special, run in itertools.groupby(ids, is_special):
            run = list(run)
            # Where spaces are kept as they are, only the text's very first is dropped.
            keeps_space = text and library.id_to_piece(run[0])[0] == "▁" and library.encode(" ")
            spelled = "".join(library.id_to_piece(run)) if are_special else library.decode(run)
            text += " " * bool(keeps_space) + spelled
        return text

    return Pair(Tokenizer.load(path), library.encode, decode)


def mistral_json():
    return json.loads(_converted_mistral())


@functools.cache
def _converted_mistral():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tokenizer.model").write_bytes(mistral_file("tokenizer.model.v1").read_bytes())
        return transformers.LlamaTokenizer.from_pretrained(
            folder, legacy=False
        ).backend_tokenizer.to_str()


def _old_form():
    """As Llama 2 was published."""
    to_metaspace = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    steps, file = [{"type": "Prepend", "prepend": "▁"}, to_metaspace], mistral_json()
    file["added_tokens"] = [token | {"normalized": True} for token in file["added_tokens"]]
    return file | {"normalizer": {"type": "Sequence", "normalizers": steps}, "pre_tokenizer": None}


def _gemma_like():
    """No prefix, tokens that span a space or hold several scripts, and whitespace as added tokens."""
    file = mistral_json()
    model = file["model"] | {"unk_token": "<unk>"}
    model["vocab"]["\t"] = model["vocab"].pop("<0x09>")
    pairs = [
        (">", "▁</"),
        ("▁of", "▁the"),
        (",", "▁and"),
        ("中", "国"),
        ("。", "▁"),
        ("1", "2"),
        ("\t", "\t"),
    ]
    for place, (left, right) in enumerate(pairs):
        model["vocab"].setdefault(left + right, len(model["vocab"]))
        model["merges"].insert(1000 * place, [left, right])
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    plain = ["\n", "\n\n", "\n\n\n", "▁▁", "<table>", "<start_of_turn>"]
    split = {"pattern": {"String": " "}, "behavior": "MergedWithPrevious", "invert": False}
    return file | {
        "model": model,
        "added_tokens": file["added_tokens"]
        + [{"id": 0, "content": each} | flags for each in plain],
        "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
        "pre_tokenizer": {"type": "Split", **split},
        "decoder": {"type": "Sequence", "decoders": file["decoder"]["decoders"][:3]},
    }


def _llama(name):
    """Meta's code gives these ranks and its pattern to tiktoken."""
    path = packaged("llama-models", f"llama_models/{name}/tokenizer.model")
    source = path.with_name("tokenizer.py").read_text("utf-8")
    pattern = re.search(r'(?:pat_str|PATTERN) = r"+(.*?)"+ ', source)[1]
    lines = map(bytes.split, path.read_bytes().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
    ours = Tokenizer.load(path, pattern={"llama3": "llama3", "llama4": "o200k"}[name])
    return _of_ranks(ours, ranks, pattern)


def _tekken():
    """So does Mistral's, and then it adds the number of special tokens to each rank."""
    file = json.loads((path := mistral_file("tekken_240911.json")).read_bytes())
    first, size = (
        file["config"][f"default_{each}"] for each in ("num_special_tokens", "vocab_size")
    )
    tokens = file["vocab"][: size - first]
    ranks = {base64.b64decode(each["token_bytes"]): first + each["rank"] for each in tokens}
    return _of_ranks(Tokenizer.load(path), ranks, file["config"]["pattern"])


def _of_ranks(ours, ranks, pattern):
    specials = {ours.id_to_token(each): each for each in ours.engine.special_ids}
    library = tiktoken.Encoding("", pat_str=pattern, mergeable_ranks=ranks, special_tokens=specials)
    return Pair(ours, lambda texts: list(map(library.encode_ordinary, texts)), library.decode)
