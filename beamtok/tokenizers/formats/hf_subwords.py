"""Reading a `tokenizer.json` of WordPiece, Unigram or SentencePiece's BPE, for our kernels."""

import base64
import contextlib
import dataclasses
import functools
from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow.compute as pc

from beamtok.kernels.merge import MAX_ID
from beamtok.kernels.subwords import Fallback
from beamtok.ragged import Ragged
from beamtok.tokenizers import bert
from beamtok.tokenizers.added_tokens import AddedToken
from beamtok.tokenizers.formats import hf_json
from beamtok.tokenizers.formats.hf_json import Json, steps
from beamtok.tokenizers.formats.hf_reading import Unsupported, read_normalizer
from beamtok.tokenizers.models.decoder import Decoder, spell_metaspace, spell_word_piece
from beamtok.tokenizers.models.subword_engine import SubwordEngine
from beamtok.tokenizers.models.subwords import CharacterBpe, SubwordModel, Unigram, WordPiece
from beamtok.tokenizers.normalizer import Normalizer
from beamtok.tokenizers.normalizer_steps import (
    METASPACE,
    AtStart,
    Ours,
    Precompiled,
    Prepend,
    Replace,
    Spaces,
    Step,
    Strip,
    whitespace,
)
from beamtok.tokenizers.pre_tokenizer import PreTokenizer

_UNIMPLEMENTED = ("dropout", "continuing_subword_prefix", "end_of_word_suffix", "ignore_merges")
_UNKNOWN_PENALTY = 10
_LONGEST_TOKEN = 1024  # Bytes. Listing a token's prefixes takes its length squared.
_TO_SPACE, _FROM_SPACE = Replace(METASPACE, " "), Replace(" ", METASPACE)
_COLLAPSE = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}
_SPLIT = {
    "type": "Split",
    "pattern": {"String": "▁"},
    "behavior": "MergedWithNext",
    "invert": False,
}
_PREFIXES: dict[str, list[Step]] = {
    "always": [Spaces(prefix=True)],
    "first": [AtStart(Spaces(prefix=True))],
    "never": [],
}


def read_subwords(file: Json) -> SubwordEngine:
    """Raise Unsupported unless our kernels honour every setting in the file."""
    model, added, file = file["model"], hf_json.added_tokens(file), _in_older_layout(file)
    if model.get("byte_level") or "beamtok" in file or any(each.single_word for each in added):
        raise Unsupported
    if any(token.get("control") for token in file.get("added_tokens", [])):
        raise Unsupported
    names, chain = _names(model["vocab"]), steps(file.get("normalizer"))
    splits = [each["type"] for each in steps(file.get("pre_tokenizer"))]
    is_same_as_space = splits == ["Metaspace"] and not any(token.normalized for token in added)
    if is_same_as_space and chain[-1:] == [_COLLAPSE | {"content": METASPACE}]:
        chain[-1] = _COLLAPSE
    normalizers = list(map(_read_step, chain))
    if chain and chain[0]["type"] in hf_json.FORMS:
        with contextlib.suppress(Unsupported):  # One call is quicker than two, on a short text.
            normalizers[:2] = [Ours(read_normalizer(chain[:2]))]
    # The library decodes a normalized token as it looks for it.
    decoder = _read_decoder(
        steps(file.get("decoder")), _with_added(names, _as_matched(added, normalizers))
    )
    # Older files do not name their model's type.
    implied = "Unigram" if "unk_id" in model else "BPE" if "merges" in model else "WordPiece"
    kind = model.get("type") or implied
    read = _read_wordpiece if kind == "WordPiece" else functools.partial(_read_metaspace, kind)
    engine = read(file, names, normalizers, added, decoder)
    engine.tokens, engine.has_own_normalizer = _with_added(names, added), True
    return engine


def _in_older_layout(file: Json) -> Json:
    """Version 1.x saves Metaspace as two steps."""
    if not (step := file.get("piece_normalizer")):
        return file
    splits, matched = steps(file.get("pre_tokenizer")), step.get("whitespace_match")
    if step["type"] != "Metaspace" or splits not in ([], [_SPLIT]):
        raise Unsupported
    if matched not in ("only_space", "any_unicode"):
        raise Unsupported
    metaspace = {"type": "Metaspace", "replacement": step["replacement"]}
    metaspace |= {"prepend_scheme": step["prepend"], "split": bool(splits)}
    chain = [*[{"type": "WhitespaceSplit"}] * (matched == "any_unicode"), metaspace]
    return file | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": chain}}


def _read_wordpiece(
    file: Json,
    names: list[str],
    normalizers: list[Step],
    added: Sequence[AddedToken],
    decoder: Decoder,
) -> SubwordEngine:
    model, splits = file["model"], [each["type"] for each in steps(file.get("pre_tokenizer"))]
    if splits != ["BertPreTokenizer"] or model.get("unk_token") not in model["vocab"]:
        raise Unsupported
    if not 0 <= model["max_input_chars_per_word"] < 1 << 63:
        raise Unsupported
    last = normalizers[-1] if normalizers else None
    own = last if isinstance(last, bert.BertNormalizer) else None
    can_wait = own and not any(token.normalized for token in added)
    wordpiece = WordPiece(
        checked_tokens(names, has_metaspace=False),
        read_fallback(names, False, model["vocab"][model["unk_token"]], False),
        model["continuing_subword_prefix"],
        int(model["max_input_chars_per_word"]),
        own if can_wait else None,
    )
    early, cuts = normalizers[:-1] if can_wait else normalizers, bert.rough_pre_tokenizer(own)
    return SubwordEngine(wordpiece, _as_matched(added, normalizers), early, [], cuts, decoder)


def _read_metaspace(
    kind: str,
    file: Json,
    names: list[str],
    normalizers: list[Step],
    added: Sequence[AddedToken],
    decoder: Decoder,
) -> SubwordEngine:
    model, chain = _read_model(kind, file["model"], names), steps(file.get("pre_tokenizer"))
    # Otherwise a sum of scores over a whole text is rounded, and not as it is word by word.
    is_exact = not isinstance(model, Unigram) or model.is_exact
    if isinstance(model, Unigram) and is_exact and len(model.fallback.byte_ids):
        model, chain = _without_isolating(model, chain)
    if has_no_spaces := normalizers[-1:] == [_FROM_SPACE]:  # So the two are one and the same.
        if normalizers[-2:-1] == [Prepend(METASPACE)]:
            normalizers[-2] = Prepend(" ")
        normalizers[-1] = _TO_SPACE
    spacing: list[Step]
    match chain:
        case [] | [{"type": "Split", "pattern": {"String": " "}, "invert": False}] if has_no_spaces:
            spacing, scheme, splits = [], "never", False
        case [{"type": "Metaspace"} as step]:
            scheme, splits = _scheme(step), step.get("split", True)
            spacing = [_TO_SPACE, *_PREFIXES[scheme]]
        case [{"type": "WhitespaceSplit"}, {"type": "Metaspace"} as step] if not has_no_spaces:
            if (scheme := _scheme(step)) != "always" or not (splits := step.get("split", True)):
                raise Unsupported
            spacing = [Spaces(whitespace(), prefix=True), Strip(right=" ")]
            spacing += [Replace(f" {METASPACE}", METASPACE), _TO_SPACE]
        case _:
            raise Unsupported
    # The library finds a text's start by offsets, which a normalizer that removes text moves.
    moves_start = not all(isinstance(step, Ours) for step in normalizers)
    if (scheme == "first" and moves_start) or not (splits or is_exact):
        raise Unsupported
    before_spaces = np.tile(np.arange(256) == ord(" "), (256, 1))
    cuts = PreTokenizer.between(before_spaces) if splits else model.safe_cuts()
    added = _as_matched(added, normalizers)
    return SubwordEngine(model, added, normalizers, spacing, cuts, decoder)


def _without_isolating(model: Unigram, chain: list[Json]) -> tuple[Unigram, list[Json]]:
    """A last Split around one character, or before spaces, only hides the tokens that it cuts."""
    strings = model.tokens.to_strings()
    while len(chain) > 1:
        alone = chain[-1].get("pattern", {}).get("String", "")
        is_character = len(alone) == 1 and alone not in f" {METASPACE}"
        if is_character and chain[-1] == hf_json.split_step(alone, "String"):
            hidden = pc.and_(pc.match_substring(strings, alone), pc.not_equal(strings, alone))
        elif chain[-1] == hf_json.BEFORE_SPACE_RUNS:
            hidden = pc.match_substring_regex(strings, "[^ ] ")
        else:
            break
        strings, chain = pc.if_else(hidden, "", strings), chain[:-1]
    return dataclasses.replace(model, tokens=Ragged.from_arrow(strings)), chain


def _read_model(kind: str, model: Json, names: list[str]) -> SubwordModel:
    tokens, has_bytes = checked_tokens(names, has_metaspace=True), bool(model.get("byte_fallback"))
    if kind == "Unigram" and model.get("unk_id") in range(len(names)):
        fallback = read_fallback(names, has_bytes, model["unk_id"], True)
        scores = np.array([_as_parsed(score) for _, score in model["vocab"]])
        if (fallback.byte_ids < 0).any():
            raise Unsupported
        return Unigram(tokens, fallback, scores, float(scores.min()) - _UNKNOWN_PENALTY)
    if kind != "BPE" or any(map(model.get, _UNIMPLEMENTED)):
        raise Unsupported
    unknown = model["vocab"].get(model.get("unk_token"), -1)
    fallback = read_fallback(names, has_bytes, unknown, bool(model.get("fuse_unk")))
    merges = hf_json.read_merges(model["merges"], model["vocab"])
    # A merge of such a token would join characters that no token holds side by side.
    stand_ins, halves = [*fallback.byte_ids, unknown], [merges.lefts, merges.rights]
    if (unknown < 0 and not has_bytes) or np.isin(halves, stand_ins).any():
        raise Unsupported
    return CharacterBpe(tokens, fallback, merges)


def _as_parsed(score: float) -> float:
    """The library's JSON parser rounds the digits and then scales them. The last bit settles ties."""
    number, _, exponent = repr(float(score)).partition("e")
    whole, _, fraction = number.partition(".")
    power = int(exponent or 0) - len(fraction)
    return float(whole + fraction) / 10.0**-power if -23 < power < 0 else score


def read_fallback(names: Sequence[str], has_bytes: bool, unknown: int, fuses: bool) -> Fallback:
    """An ASCII character that is a token needs no byte token."""
    ids = {name: token_id for token_id, name in enumerate(names)} if has_bytes else {}
    byte_ids = np.array(
        [ids.get(f"<0x{byte:02X}>", -1) for byte in range(256 * has_bytes)], np.int32
    )
    if any(byte >= 0x80 or chr(byte) not in ids for byte in np.flatnonzero(byte_ids < 0)):
        raise Unsupported
    return Fallback(byte_ids, unknown, fuses)


def checked_tokens(names: Sequence[str], has_metaspace: bool) -> Ragged:
    """Spell tokens as they stand in text. Where ▁ is for a space, no text holds a real one."""
    used = list(filter(None, names))
    if has_metaspace:
        names = ["" if " " in name else name.replace(METASPACE, " ") for name in names]
    tokens = Ragged.from_texts(names)
    most_nodes = sum(map(len, used)) + len(names) - len(used)  # Of a trie.
    if len(set(used)) < len(used) or (has_metaspace and " " not in names):
        raise Unsupported
    if tokens.lengths.max(initial=0) > _LONGEST_TOKEN or most_nodes >= MAX_ID:
        raise Unsupported
    return tokens


def _names(vocabulary: dict[str, int] | list[tuple[str, float]]) -> list[str]:
    if isinstance(vocabulary, list):
        return [name for name, _ in vocabulary]
    if sorted(vocabulary.values()) != list(range(len(vocabulary))):
        raise Unsupported
    return sorted(vocabulary, key=vocabulary.__getitem__)


def _with_added(names: list[str], added: Sequence[AddedToken]) -> list[str]:
    contents = dict(enumerate(names)) | {token.id: token.content for token in added}
    return [contents[token_id] for token_id in range(len(contents))]


def _as_matched(added: Sequence[AddedToken], normalizers: list[Step]) -> list[AddedToken]:
    """A normalized token is looked for as the normalizer would write it."""
    matched = list(added)
    for place, token in enumerate(added):
        if token.normalized:
            content = functools.reduce(
                lambda text, step: step.apply_to_one(text), normalizers, token.content.encode()
            )
            matched[place] = msgspec.structs.replace(token, content=content.decode())
    normalized = [token for token in matched if token.normalized]
    contents = {token.content for token in normalized} - {""}
    strips = _TO_SPACE in normalizers and any(each.lstrip or each.rstrip for each in normalized)
    if len(contents) < len(normalized) or strips:
        raise Unsupported
    return matched


def _read_step(step: Json) -> Step:
    match step:
        case {"type": "BertNormalizer", "clean_text": bool(clean), "lowercase": bool(lowercase)}:
            strips = lowercase if step.get("strip_accents") is None else step["strip_accents"]
            return bert.BertNormalizer(clean, step["handle_chinese_chars"], strips, lowercase)
        case {"type": "Precompiled", "precompiled_charsmap": content} if content != "":
            return Precompiled(base64.b64decode(content or ""), by_grapheme=True)
        case {"type": "Prepend", "prepend": str(prefix)}:
            return Prepend(prefix)
        case {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}:
            return Spaces(" ")
        case {"type": "Replace", "pattern": {"String": str(old)}, "content": str(new)} if old:
            return Replace(old, new)
        case {"type": "Strip", "strip_left": bool(left), "strip_right": bool(right)}:
            return Strip(whitespace() * left, whitespace() * right)
        case {"type": "NFC" | "NFKC" as form}:
            return Ours(Normalizer(hf_json.FORMS[form]))
    return Ours(read_normalizer([step]))


def _scheme(metaspace: Json) -> str:
    scheme = metaspace.get("prepend_scheme", "always")
    if scheme not in _PREFIXES or metaspace.get("replacement") != METASPACE:
        raise Unsupported
    if metaspace.get("add_prefix_space") is False and scheme != "never":  # The library refuses it.
        raise Unsupported
    return str(scheme)


def _read_decoder(chain: list[Json], names: list[str]) -> Decoder:
    match chain:
        case [{"type": "WordPiece", "prefix": str(prefix), "cleanup": bool(cleans)}]:
            return Decoder(names, functools.partial(spell_word_piece, prefix, cleans))
        case [{"type": "Metaspace"} as step]:
            first = " " if _scheme(step) == "never" else ""
            return Decoder(
                names, lambda name, is_first: name.replace(METASPACE, first if is_first else " ")
            )
        case [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, *rest]:
            kinds, strip = [each["type"] for each in rest], {"content": " ", "start": 1, "stop": 0}
            has_bytes, strips = "ByteFallback" in kinds, rest[-1:] == [{"type": "Strip", **strip}]
            if kinds == ["ByteFallback"] * has_bytes + ["Fuse"] + ["Strip"] * strips:
                spell = functools.partial(spell_metaspace, strips)
                return Decoder(names, spell, has_bytes, strips_byte=strips, spoils_runs=True)
    raise Unsupported
