"""Importing a Hindi byte-level model that was pickled as `(merges, ids, num_merges)`."""

import io
import pickle
from typing import NoReturn

import msgspec

from beamtok.errors import InputError
from beamtok.kernels.merge import MAX_ID
from beamtok.ragged import Ragged
from beamtok.tokenizers.models.bpe import Bpe, Merges
from beamtok.tokenizers.patterns.portability import made_portable
from beamtok.tokenizers.pre_tokenizer import PreTokenizer

# Such a pickle does not hold its pattern. These are the characters that its models were split by.
_BASES = (
    r"\u0904-\u0939\u093d\u0950\u0958-\u0961\u0970-\u097f\u1cd3\u1ce9-\u1cec\u1cee-\u1cf3"
    r"\u1cf5\u1cf6\u1cfa\ua8f2-\ua8fe\U00011b00-\U00011b09"
)
_MARKS = (
    r"\u0900-\u0903\u093a-\u093c\u093e-\u094f\u0951-\u0957\u0962\u0963\u1cd0-\u1cd2\u1cd4-\u1ce8"
    r"\u1ced\u1cf4\u1cf7-\u1cf9\ua8e0-\ua8f1\ua8ff"
)
_PATTERN = (
    rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{N}}+| ?(?:[{_BASES}][{_MARKS}]*)+"
    r"| ?\p{L}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
)
_MAX_VOCABULARY_BYTES = 100_000_000  # A few dozen merges could otherwise spell terabytes.


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise InputError(
            f"the pickle names {module}.{name}, and loading that could run code. "
            "Save it again with only plain dicts, lists, tuples and numbers"
        )


def read_pickle(content: bytes) -> Bpe:
    try:
        merges, _, _ = _DataOnly(io.BytesIO(content)).load()
        merges = msgspec.convert(merges, dict[tuple[int, int], int])
    except InputError:
        raise
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise InputError("it is not a pickle of (merges, ids, num_merges)") from error
    tokens, size = {byte: bytes([byte]) for byte in range(256)}, 0
    triples = sorted(((*pair, result) for pair, result in merges.items()), key=lambda each: each[2])
    for left, right, result in triples:
        if not {left, right} <= tokens.keys() or result in tokens or not 0 <= result <= MAX_ID:
            raise InputError(f"its merge of {left} and {right} into {result} is out of order")
        tokens[result] = tokens[left] + tokens[right]
        size += len(tokens[result])
        if size > _MAX_VOCABULARY_BYTES:
            raise InputError(f"its tokens spell over {_MAX_VOCABULARY_BYTES:,} bytes")
    spellings = [tokens.get(token_id, b"") for token_id in range(max(tokens) + 1)]
    words = PreTokenizer((made_portable(_PATTERN),))
    return Bpe(words, tokens=Ragged.from_texts(spellings), merges=Merges.from_triples(triples))
