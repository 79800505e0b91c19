"""The layout of Hugging Face's `tokenizer.json`, and writing our BPE models in it.

A model that Hugging Face cannot run is written in the same layout, plus a `beamtok` section.
"""

import codecs
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from beamtok.arrays import Int32s
from beamtok.configs.patterns import PATTERNS
from beamtok.configs.schema import UnicodeForm
from beamtok.errors import InputError
from beamtok.kernels.merge import MAX_ID
from beamtok.ragged import Ragged
from beamtok.tokenizers.added_tokens import AddedToken
from beamtok.tokenizers.lexicon import Lexicon
from beamtok.tokenizers.models.bpe import Bpe, CharacterAlphabet, Merges
from beamtok.tokenizers.normalizer import COLLAPSED, Normalizer
from beamtok.tokenizers.patterns.portability import is_portable

Json = dict[str, Any]

FORMS: dict[str, UnicodeForm] = {"NFC": "nfc", "NFKC": "nfkc"}
COLLAPSE = {
    whitespace: {"type": "Replace", "pattern": {"Regex": f"{spaces}+"}, "content": " "}
    for whitespace, spaces in COLLAPSED.items()
}


class Extension(msgspec.Struct, forbid_unknown_fields=True):
    """The `beamtok` section."""

    characters: CharacterAlphabet | None


def parse(content: bytes, *, whole_model: bool = True) -> Json:
    """Leave the merges, or else all of the model, as JSON text. Lists of them take long to build."""

    def decoded(text: bytes | msgspec.Raw, kept: str) -> Json:
        parts = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
        return {
            name: part if name == kept else msgspec.json.decode(part)
            for name, part in parts.items()
        }

    file = decoded(content.removeprefix(codecs.BOM_UTF8), "model")
    if "model" not in file:
        raise InputError("it is JSON, but not a tokenizer.json")
    return file | {"model": decoded(file["model"], "merges")} if whole_model else file


def read_merges(merges: msgspec.Raw, vocabulary: dict[str, int]) -> Merges:
    """Each merge is a pair of names, or in older files one string with a space between them."""
    record = pa.py_buffer(b"".join([b'{"merges":', memoryview(merges), b"}"]))
    options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(record) + 1)
    pairs = pyarrow.json.read_json(record, options)["merges"][0].values
    if not len(pairs):
        return Merges.from_triples([])
    if len(pairs) > MAX_ID:
        raise InputError(f"it has over {MAX_ID:,} merges")
    pairs = pc.split_pattern(pairs, " ") if pairs.type == pa.string() else pairs
    halves = Ragged.from_arrow(pairs.flatten().cast(pa.string()))
    if pairs.null_count or (pc.list_value_length(pairs).to_numpy() != 2).any():
        raise InputError("a merge is not a pair of tokens")
    names, ids = (
        Lexicon(Ragged.from_texts([*vocabulary])),
        np.fromiter(vocabulary.values(), np.int32),
    )

    def ids_of(tokens: Ragged) -> Int32s:
        numbers = names.find(tokens)
        if numbers.min() < 0:
            token = tokens.to_strings()[numbers.argmin()].as_py()
            raise InputError(f"a merge needs the token {token!r}, which its vocabulary lacks")
        return ids[numbers]

    lefts, rights = ids_of(halves).reshape(-1, 2).T.copy()
    return Merges(lefts, rights, ids_of(Ragged(halves.values, halves.offsets[::2].copy())))


def steps(component: Json | None) -> list[Json]:
    """Flatten a normalizer, pre-tokenizer, post-processor or decoder into its steps."""
    if not component:
        return []
    if component["type"] != "Sequence":
        return [component]
    parts = next(value for value in component.values() if isinstance(value, list))
    return [step for part in parts for step in steps(part)]


def added_tokens(file: Json) -> tuple[AddedToken, ...]:
    """Number the added tokens as Hugging Face does, which is not always as the file says."""
    vocabulary = file["model"]["vocab"]
    if isinstance(vocabulary, list):  # Unigram's pieces and scores.
        vocabulary = {piece: token_id for token_id, (piece, _) in enumerate(vocabulary)}
    tokens: dict[str, AddedToken] = {}
    next_id = len(vocabulary)
    for token in msgspec.convert(file.get("added_tokens", []), list[AddedToken]):
        if token.content and token.content not in tokens:
            token_id = vocabulary.get(token.content, next_id)
            next_id = max(next_id, token_id + 1)
            tokens[token.content] = msgspec.structs.replace(token, id=token_id)
    return tuple(tokens.values())


def is_native(model: Bpe) -> bool:
    """Tell whether Hugging Face gives the same ids for this model."""
    splits_alike = all(map(is_portable, model.pre_tokenizer.patterns))
    specials = [token.content for token in model.added if token.special]
    return model.characters is None and splits_alike and not are_looked_up(model, specials)


def are_looked_up(model: Bpe, spellings: list[str]) -> bool:
    """Tell whether Hugging Face's `ignore_merges` would take one of these for a whole word."""
    if not model.ignore_merges or not spellings:
        return False
    _, first_words = model.pre_tokenizer.split(Ragged.from_texts(spellings))
    return bool((first_words[1:] - first_words[:-1] == 1).any())


def write_bpe(model: Bpe) -> Json:
    """Return the file's content, without templates."""
    file = write_file(
        model.added,
        normalizer_steps(model.normalizer),
        _write_pre_tokenizer(model),
        _byte_level(model.prefix_space, split=True),
        write_merging(model.names(), model.merges) | {"ignore_merges": model.ignore_merges},
    )
    extension = {} if is_native(model) else {"beamtok": Extension(model.characters)}
    return {"version": file["version"], **extension, **file}


def write_file(
    added: Sequence[AddedToken],
    normalizers: list[Json],
    pre_tokenizer: Json,
    decoder: Json,
    model: Json,
) -> Json:
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": msgspec.to_builtins(list(added)),
        "normalizer": {"type": "Sequence", "normalizers": normalizers} if normalizers else None,
        "pre_tokenizer": pre_tokenizer,
        "post_processor": None,
        "decoder": decoder,
        "model": model,
    }


def write_merging(names: list[str], merges: Merges) -> Json:
    pairs = zip(merges.lefts.tolist(), merges.rights.tolist(), strict=True)
    return {
        "type": "BPE",
        "dropout": None,
        "unk_token": None,
        "continuing_subword_prefix": None,
        "end_of_word_suffix": None,
        "fuse_unk": False,
        "byte_fallback": False,
        "ignore_merges": False,
        "vocab": _write_vocabulary(names),
        "merges": [(names[left], names[right]) for left, right in pairs],
    }


def _write_vocabulary(names: list[str]) -> dict[str, int]:
    ids = {name: token_id for token_id, name in enumerate(names) if name}
    if len(ids) < len(names) - names.count(""):
        twice = next(name for token_id, name in enumerate(names) if name and ids[name] != token_id)
        raise InputError(f"Two tokens are both spelled {twice!r}. Rename the special one, if any.")
    return ids


def normalizer_steps(normalizer: Normalizer) -> list[Json]:
    chain: list[Json] = [
        {"type": name} for name, form in FORMS.items() if form == normalizer.unicode
    ]
    if normalizer.whitespace in COLLAPSE:
        chain.append(COLLAPSE[normalizer.whitespace])
    return chain


def word_steps(model: Bpe) -> list[Json]:
    """ByteLevel would put its prefix before every word of a Split. These put one before the text."""
    prefix = prefix_step("first" if model.prefix_once else "always")
    return [*[prefix] * model.prefix_space, *map(split_step, model.pre_tokenizer.patterns)]


def prefix_step(scheme: str, space: str = " ") -> Json:
    return {"type": "Metaspace", "replacement": space, "prepend_scheme": scheme, "split": False}


def split_step(pattern: str, kind: str = "Regex") -> Json:
    return {"type": "Split", "pattern": {kind: pattern}, "behavior": "Isolated", "invert": False}


BEFORE_SPACE_RUNS = split_step("▁*[^▁]+|▁+")


def _byte_level(prefix_space: bool, split: bool) -> Json:
    return {
        "type": "ByteLevel",
        "add_prefix_space": prefix_space,
        "trim_offsets": False,
        "use_regex": split,
    }


def _write_pre_tokenizer(model: Bpe) -> Json:
    if model.pre_tokenizer.patterns == (PATTERNS["gpt2"],) and not model.prefix_once:
        return _byte_level(model.prefix_space, split=True)
    chain = [*word_steps(model), _byte_level(prefix_space=False, split=False)]
    return {"type": "Sequence", "pretokenizers": chain}
