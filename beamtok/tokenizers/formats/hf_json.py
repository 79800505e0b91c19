"""Hugging Face's `tokenizer.json`, to and from the BPE models that our kernels run.

A model that Hugging Face cannot run is written in the same layout, plus a `beamtok` section.
"""

from typing import Any

import msgspec
import numpy as np
import regex

from beamtok.configs.patterns import PATTERNS
from beamtok.configs.schema import UnicodeForm
from beamtok.errors import InputError
from beamtok.kernels.merge import MAX_ID
from beamtok.tokenizers import byte_names
from beamtok.tokenizers.bpe import Bpe, CharacterAlphabet
from beamtok.tokenizers.dialect import portable
from beamtok.tokenizers.literals import AddedToken
from beamtok.tokenizers.merges import Merges
from beamtok.tokenizers.normalizer import COLLAPSED, Normalizer
from beamtok.tokenizers.ragged import Ragged
from beamtok.tokenizers.splitter import Splitter

Json = dict[str, Any]

_FORMS: dict[str, UnicodeForm] = {"NFC": "nfc", "NFKC": "nfkc"}
_COLLAPSE = {
    whitespace: {"type": "Replace", "pattern": {"Regex": f"{spaces}+"}, "content": " "}
    for whitespace, spaces in COLLAPSED.items()
}
# ByteLevel would put its prefix before every word of a Split; this puts one before the text.
_PREFIX = {"type": "Metaspace", "replacement": " ", "prepend_scheme": "always", "split": False}


class NotOurs(Exception):
    """The file uses something that our kernels do not implement."""


class _Extension(msgspec.Struct, forbid_unknown_fields=True):
    characters: CharacterAlphabet | None


def is_native(model: Bpe) -> bool:
    """Tell whether Hugging Face gives the same ids for this model."""
    patterns = model.splitter.patterns
    return model.characters is None and all(portable(each) == each for each in patterns)


def write_bpe(model: Bpe) -> Json:
    names = byte_names.to_names(model.tokens)
    for token in model.added:
        names[token.id] = token.content
    vocabulary = {name: token_id for token_id, name in enumerate(names) if name}
    if len(vocabulary) < len(names) - names.count(""):
        twice = next(
            name for number, name in enumerate(names) if name and vocabulary[name] != number
        )
        raise InputError(f"Two tokens are both spelled {twice!r}. Rename the special one, if any.")
    pairs = zip(model.merges.lefts.tolist(), model.merges.rights.tolist(), strict=True)
    normalizers: list[Json] = [
        {"type": name} for name, form in _FORMS.items() if form == model.normalizer.unicode
    ]
    normalizers += [step for name, step in _COLLAPSE.items() if name == model.normalizer.whitespace]
    return {
        "version": "1.0",
        **({} if is_native(model) else {"beamtok": _Extension(model.characters)}),
        "truncation": None,
        "padding": None,
        "added_tokens": msgspec.to_builtins(list(model.added)),
        "normalizer": {"type": "Sequence", "normalizers": normalizers} if normalizers else None,
        "pre_tokenizer": _write_pre_tokenizer(model),
        "post_processor": None,
        "decoder": _byte_level(model.prefix_space, split=True),
        "model": {
            "type": "BPE",
            "dropout": None,
            "unk_token": None,
            "continuing_subword_prefix": None,
            "end_of_word_suffix": None,
            "fuse_unk": False,
            "byte_fallback": False,
            "ignore_merges": model.ignore_merges,
            "vocab": vocabulary,
            "merges": [(names[left], names[right]) for left, right in pairs],
        },
    }


def _byte_level(prefix_space: bool, split: bool) -> Json:
    return {
        "type": "ByteLevel",
        "add_prefix_space": prefix_space,
        "trim_offsets": False,
        "use_regex": split,
    }


def _write_pre_tokenizer(model: Bpe) -> Json:
    if model.splitter.patterns == (PATTERNS["gpt2"],):
        return _byte_level(model.prefix_space, split=True)
    splits = [
        {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
        for pattern in model.splitter.patterns
    ]
    steps = [*[_PREFIX] * model.prefix_space, *splits, _byte_level(False, split=False)]
    return {"type": "Sequence", "pretokenizers": steps}


def read_bpe(file: Json) -> Bpe:
    """Raise NotOurs unless our kernels honour every setting in the file."""
    model, extension = file["model"], msgspec.convert(file.get("beamtok"), _Extension | None)
    unusual = ("dropout", "continuing_subword_prefix", "end_of_word_suffix", "byte_fallback")
    if model.get("type", "BPE") != "BPE" or "merges" not in model or any(map(model.get, unusual)):
        raise NotOurs
    if file.get("piece_normalizer") or [step["type"] for step in steps(file["decoder"])] != [
        "ByteLevel"
    ]:
        raise NotOurs
    prefix_space, patterns = _read_pre_tokenizer(steps(file["pre_tokenizer"]))
    if not extension and any(portable(pattern) != pattern for pattern in patterns):
        raise NotOurs
    normalizer, added = _read_normalizer(steps(file["normalizer"])), added_tokens(file)
    if any(
        token.single_word or (token.normalized and not _is_stable(token, normalizer))
        for token in added
    ):
        raise NotOurs
    # A word can become an added token only if the vocabulary has it under its byte-level name.
    unreachable = [
        token.id
        for token in added
        if model["vocab"].get(byte_names.to_name(token.content.encode())) != token.id
    ]
    bpe = Bpe(
        tokens=_read_tokens(model["vocab"], added),
        merges=_read_merges(model["merges"], model["vocab"]),
        splitter=Splitter(tuple(patterns)),
        normalizer=normalizer,
        prefix_space=prefix_space,
        added=added,
        ignore_merges=bool(model.get("ignore_merges")),
        characters=extension.characters if extension else None,
        only_added=frozenset(unreachable),
    )
    if bpe.lacks_bytes and (model.get("unk_token") or bpe.ignore_merges):
        raise NotOurs
    return bpe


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


def _is_stable(token: AddedToken, normalizer: Normalizer) -> bool:
    spaced = normalizer.whitespace != "none" and regex.search(r"\s", token.content)
    return not spaced and (normalizer.unicode == "none" or token.content.isascii())


def _read_normalizer(chain: list[Json]) -> Normalizer:
    form: UnicodeForm = (
        _FORMS[chain.pop(0)["type"]] if chain and chain[0]["type"] in _FORMS else "none"
    )
    collapse = [whitespace for whitespace, step in _COLLAPSE.items() if [step] == chain]
    if chain and not collapse:
        raise NotOurs
    return Normalizer(form, *collapse)


def _read_pre_tokenizer(chain: list[Json]) -> tuple[bool, list[str]]:
    if not chain or chain[-1]["type"] != "ByteLevel":
        raise NotOurs
    *splits, last = chain
    if splits and last["add_prefix_space"]:
        raise NotOurs
    prefixed = splits[:1] == [_PREFIX]
    patterns = [_read_split(step) for step in splits[prefixed:]]
    patterns += [PATTERNS["gpt2"]] if last.get("use_regex", True) else []
    if not patterns:
        raise NotOurs
    return prefixed or last["add_prefix_space"], patterns


def _read_split(step: Json) -> str:
    if step["type"] == "Digits":
        return r"\p{N}" if step["individual_digits"] else r"\p{N}+"
    if step["type"] != "Split" or step["behavior"] != "Isolated":
        raise NotOurs
    pattern: str = step["pattern"].get("Regex") or regex.escape(step["pattern"]["String"])
    try:
        regex.compile(pattern)
    except regex.error as error:
        raise NotOurs from error
    return pattern


def _read_tokens(vocabulary: dict[str, int], added: tuple[AddedToken, ...]) -> Ragged:
    names = {token_id: name for name, token_id in vocabulary.items()}
    if len(names) < len(vocabulary):
        raise NotOurs
    for token in added:
        names[token.id] = byte_names.to_name(token.content.encode())
    if not 0 <= min(names) <= max(names) <= MAX_ID:
        raise InputError(f"its ids must be from 0 to {MAX_ID:,}")
    try:
        return byte_names.from_names(
            [names.get(token_id, "") for token_id in range(max(names) + 1)]
        )
    except UnicodeEncodeError as error:
        raise NotOurs from error


def _read_merges(merges: list[Any], vocabulary: dict[str, int]) -> Merges:
    if len(merges) > MAX_ID:
        raise InputError(f"it has over {MAX_ID:,} merges")
    pairs = (
        [merge.split(" ") for merge in merges] if merges and isinstance(merges[0], str) else merges
    )
    try:
        columns = (
            [vocabulary[left] for left, _ in pairs],
            [vocabulary[right] for _, right in pairs],
            [vocabulary[left + right] for left, right in pairs],
        )
    except KeyError as error:
        raise InputError(
            f"a merge needs the token {error}, which is not in its vocabulary"
        ) from error
    lefts, rights, results = np.array(columns, np.int32)
    return Merges(lefts, rights, results)
