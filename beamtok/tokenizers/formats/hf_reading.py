"""Reading a `tokenizer.json`, as `tokenizers` 0.x or 1.x saves it, into a model for our kernels."""

from typing import NamedTuple

import msgspec
import numpy as np
import regex

from beamtok.configs.patterns import PATTERNS
from beamtok.errors import InputError
from beamtok.kernels.merge import MAX_ID
from beamtok.ragged import Ragged
from beamtok.tokenizers.added_tokens import AddedToken
from beamtok.tokenizers.formats import hf_json
from beamtok.tokenizers.formats.hf_json import Json, steps
from beamtok.tokenizers.models import byte_names
from beamtok.tokenizers.models.bpe import Bpe
from beamtok.tokenizers.normalizer import Normalizer
from beamtok.tokenizers.patterns.portability import is_portable
from beamtok.tokenizers.pre_tokenizer import PreTokenizer, covers_all_text

_UNIMPLEMENTED = ("dropout", "continuing_subword_prefix", "end_of_word_suffix", "byte_fallback")
# How 1.x saves the two ways of asking for a prefix space.
_PIECE_PREFIXES = (
    {"type": "PrefixSpace"},
    {
        "type": "Metaspace",
        "replacement": " ",
        "prepend": "always",
        "whitespace_match": "only_space",
    },
)


class Unsupported(Exception):
    """The file uses something that our kernels do not implement."""


class WordRules(NamedTuple):
    patterns: tuple[str, ...]
    prefix_space: bool
    prefix_once: bool = False


def read_bpe(file: Json) -> Bpe:
    """Raise Unsupported unless our kernels honour every setting in the file."""
    model = file["model"]
    extension = msgspec.convert(file.get("beamtok"), hf_json.Extension | None)
    is_bpe = model.get("type", "BPE") == "BPE" and "merges" in model
    decoders = [step["type"] for step in steps(file.get("decoder"))]
    if not is_bpe or any(map(model.get, _UNIMPLEMENTED)) or decoders != ["ByteLevel"]:
        raise Unsupported
    patterns, prefix_space, prefix_once = _read_words(file)
    if not patterns or not (extension or all(map(is_portable, patterns))):
        raise Unsupported
    vocabulary, added = model["vocab"], hf_json.added_tokens(file)
    bpe = Bpe(
        tokens=_read_tokens(vocabulary, added),
        merges=hf_json.read_merges(model["merges"], vocabulary),
        pre_tokenizer=PreTokenizer(patterns),
        normalizer=read_normalizer(steps(file.get("normalizer"))),
        prefix_space=prefix_space,
        prefix_once=prefix_once,
        added=added,
        ignore_merges=bool(model.get("ignore_merges")),
        characters=extension.characters if extension else None,
        only_added=frozenset(token.id for token in added if not _is_spelled(token, vocabulary)),
    )
    if bpe.lacks_bytes and (model.get("unk_token") or bpe.ignore_merges):
        raise Unsupported
    if not extension and _has_unusual_added_tokens(bpe, file):
        raise Unsupported
    return bpe


def _is_spelled(token: AddedToken, vocabulary: dict[str, int]) -> bool:
    """A word can become an added token only if the vocabulary has it under its byte-level name."""
    return vocabulary.get(byte_names.to_name(token.content.encode())) == token.id


def _has_unusual_added_tokens(bpe: Bpe, file: Json) -> bool:
    if any(token.get("control") for token in file.get("added_tokens", [])):
        return True
    if any(token.single_word or _may_be_rewritten(token, bpe.normalizer) for token in bpe.added):
        return True
    listed = [token for token in bpe.added if token.content in file["model"]["vocab"]]
    # Adding "é" takes over the id of the byte of that name, which then has two meanings.
    renamed = [token.id for token in listed if token.id in bpe.only_added]
    if np.isin(renamed, bpe.merges.results).any():
        return True
    # Our words never become a special token without a merge, but the library's may.
    shadowing = [token.content for token in listed if token.special or token.id in bpe.only_added]
    if any(len(content) == 1 and byte_names.is_name(content) for content in shadowing):
        return True
    return hf_json.are_looked_up(bpe, list(filter(byte_names.is_name, shadowing)))


def _may_be_rewritten(token: AddedToken, normalizer: Normalizer) -> bool:
    has_spaces = normalizer.whitespace != "none" and regex.search(r"\s", token.content)
    has_forms = normalizer.unicode != "none" and not token.content.isascii()
    return token.normalized and bool(has_spaces or has_forms)


def read_normalizer(chain: list[Json]) -> Normalizer:
    normalizer = Normalizer()
    if chain and chain[0]["type"] in hf_json.FORMS:
        normalizer, chain = Normalizer(hf_json.FORMS[chain[0]["type"]]), chain[1:]
    if not chain:
        return normalizer
    for whitespace, step in hf_json.COLLAPSE.items():
        if [each | {"pattern": {"Regex": _read_pattern(each)}} for each in chain] == [step]:
            return Normalizer(normalizer.unicode, whitespace)
    raise Unsupported


def _read_words(file: Json) -> WordRules:
    chain, prefix = steps(file.get("pre_tokenizer")), file.get("piece_normalizer")
    if file["model"].get("byte_level"):  # As 1.x saves it.
        if prefix and prefix not in _PIECE_PREFIXES:
            raise Unsupported
        return WordRules(tuple(map(_read_split, chain)), bool(prefix))
    if prefix or not chain or chain[-1]["type"] != "ByteLevel":
        raise Unsupported
    *splits, byte_level = chain
    if splits and byte_level["add_prefix_space"]:  # Every word would get a space.
        raise Unsupported
    patterns, is_prefixed, once = read_word_steps(splits)
    if byte_level.get("use_regex", True):
        patterns += (PATTERNS["gpt2"],)
    return WordRules(patterns, is_prefixed or byte_level["add_prefix_space"], once)


def read_word_steps(chain: list[Json]) -> WordRules:
    once = chain[:1] == [hf_json.prefix_step("first")]
    is_prefixed = once or chain[:1] == [hf_json.prefix_step("always")]
    return WordRules(tuple(map(_read_split, chain[is_prefixed:])), is_prefixed, once)


def _read_split(step: Json) -> str:
    if step["type"] == "Digits":
        return r"\p{N}" if step["individual_digits"] else r"\p{N}+"
    if step["type"] != "Split":
        raise Unsupported
    pattern, behavior = _read_pattern(step), step.get("behavior", "Isolated")
    try:
        regex.compile(pattern)
    except regex.error as error:
        raise Unsupported from error
    # Conversions of cl100k and o200k keep only the matches, which is all the text.
    keeps_matches = behavior == "Removed" and step.get("invert")
    if behavior == "Isolated" or (keeps_matches and covers_all_text(pattern)):
        return pattern
    raise Unsupported


def _read_pattern(step: Json) -> str:
    match step.get("pattern"):
        case {"Regex": str(pattern)} | {"Regex": {"pattern": str(pattern)}}:
            return pattern
        case {"String": str(literal)}:
            return regex.escape(literal)
    raise Unsupported


def _read_tokens(vocabulary: dict[str, int], added: tuple[AddedToken, ...]) -> Ragged:
    names = {token_id: name for name, token_id in vocabulary.items()}
    if len(names) < len(vocabulary):
        raise Unsupported
    for token in added:
        if names.get(token.id, token.content) != token.content:  # One id for two tokens.
            raise Unsupported
        names[token.id] = byte_names.to_name(token.content.encode())
    if not names or min(names) < 0 or max(names) > MAX_ID:
        raise InputError(f"it must have tokens, with ids from 0 to {MAX_ID:,}")
    in_order = [names.get(token_id, "") for token_id in range(max(names) + 1)]
    try:
        return byte_names.from_names(in_order)
    except UnicodeEncodeError as error:
        raise Unsupported from error
