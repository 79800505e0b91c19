"""GPT-2's pair of files, `vocab.json` and `merges.txt`."""

import msgspec
import regex

from beamtok.configs.patterns import PATTERNS
from beamtok.errors import InputError
from beamtok.tokenizers.added_tokens import AddedToken
from beamtok.tokenizers.formats import hf_json
from beamtok.tokenizers.models.bpe import Bpe
from beamtok.tokenizers.patterns.portability import made_portable
from beamtok.tokenizers.pre_tokenizer import PreTokenizer

VOCAB, MERGES = "vocab.json", "merges.txt"
_HEADER = "#version: 0.2"
_BRACKETED = regex.compile(r"<.+>|\[.+\]")


def read_pair(vocab: bytes, merges: bytes, pattern: str | None, prefix_space: bool) -> hf_json.Json:
    """Return the `tokenizer.json` that the pair stands for."""
    vocabulary = msgspec.json.decode(vocab.decode("utf-8-sig"), type=dict[str, int])
    if "Ġ" not in vocabulary or "a</w>" in vocabulary:
        raise InputError("it is not byte-level. Give the model's tokenizer.json instead")
    pairs = _read_merges(merges)
    # The files do not mark special tokens. They are the bracketed ones that no merge makes.
    unmade = vocabulary.keys() - {left + right for left, right in pairs}
    specials = sorted((vocabulary[name], name) for name in unmade if _BRACKETED.fullmatch(name))
    pre_tokenizer = PreTokenizer((made_portable(pattern or PATTERNS["gpt2"]),))
    file = hf_json.write_bpe(Bpe(pre_tokenizer, prefix_space=prefix_space))
    file["model"] |= {"vocab": vocabulary, "merges": pairs}
    file["added_tokens"] = [msgspec.to_builtins(AddedToken(*special)) for special in specials]
    return file


def _read_merges(merges: bytes) -> list[list[str]]:
    pairs = []
    for number, line in enumerate(merges.decode("utf-8-sig").splitlines(), 1):
        if line.strip() and not (number == 1 and line.startswith("#version")):
            pairs.append(line.split())
            if len(pairs[-1]) != 2:
                raise InputError(f"line {number} of {MERGES} is not two tokens")
    return pairs


def write_pair(model: Bpe) -> dict[str, bytes]:
    written = hf_json.write_bpe(model)["model"]
    lines = [_HEADER, *map(" ".join, written["merges"]), ""]
    return {VOCAB: msgspec.json.encode(written["vocab"]), MERGES: "\n".join(lines).encode()}
