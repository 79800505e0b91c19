"""GPT-2's pair of files, `vocab.json` and `merges.txt`."""

import msgspec
import regex

from beamtok.configs.patterns import PATTERNS
from beamtok.errors import InputError
from beamtok.tokenizers.bpe import Bpe
from beamtok.tokenizers.formats import hf_json
from beamtok.tokenizers.literals import AddedToken
from beamtok.tokenizers.merges import Merges
from beamtok.tokenizers.ragged import Ragged
from beamtok.tokenizers.splitter import Splitter

VOCAB, MERGES = "vocab.json", "merges.txt"
_HEADER = "#version: 0.2"


def read_pair(vocab: bytes, merges: bytes, pattern: str | None) -> hf_json.Json:
    """Return the `tokenizer.json` that the pair stands for."""
    vocabulary = msgspec.json.decode(vocab.decode("utf-8-sig"), type=dict[str, int])
    if "Ġ" not in vocabulary or "a</w>" in vocabulary:
        raise InputError(
            "its vocabulary is not byte-level. Give the model's tokenizer.json instead"
        )
    lines = merges.decode("utf-8-sig").splitlines()
    pairs = [line.split() for line in lines if line.strip() and not line.startswith("#version")]
    if broken := [pair for pair in pairs if len(pair) != 2]:
        raise InputError(f"the line {' '.join(broken[0])!r} of {MERGES} is not two tokens")
    # The files do not mark special tokens. They are the bracketed ones that no merge makes.
    unmade = vocabulary.keys() - {left + right for left, right in pairs}
    specials = sorted(
        filter(regex.compile(r"<.+>|\[.+\]").fullmatch, unmade), key=vocabulary.__getitem__
    )
    splitter = Splitter((pattern or PATTERNS["gpt2"],))
    file = hf_json.write_bpe(Bpe(Ragged.from_texts([]), Merges.from_triples([]), splitter))
    file["model"] |= {"vocab": vocabulary, "merges": pairs}
    file["added_tokens"] = msgspec.to_builtins(
        [AddedToken(vocabulary[name], name) for name in specials]
    )
    return file


def write_pair(model: Bpe) -> dict[str, bytes]:
    written = hf_json.write_bpe(model)["model"]
    lines = [_HEADER, *map(" ".join, written["merges"]), ""]
    return {VOCAB: msgspec.json.encode(written["vocab"]), MERGES: "\n".join(lines).encode()}
