"""Our character BPE and unigram models as an ordinary `tokenizer.json` with byte fallback.

Character BPE keeps real spaces in its tokens, so that a literal ▁ stays what it is. Each ASCII
character is its own byte token, and the other bytes are <0x80> to <0xFF>.
Unigram writes ▁ for a space, as SentencePiece does.
"""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from beamtok.arrays import Int32s
from beamtok.ragged import Ragged
from beamtok.tokenizers.added_tokens import AddedToken
from beamtok.tokenizers.formats import hf_json, hf_reading
from beamtok.tokenizers.formats.hf_json import Json, steps
from beamtok.tokenizers.formats.hf_reading import Unsupported
from beamtok.tokenizers.formats.sentencepiece_model import NORMAL, UNKNOWN
from beamtok.tokenizers.models.bpe import Bpe, CharacterAlphabet
from beamtok.tokenizers.models.characters import Spelling
from beamtok.tokenizers.normalizer import Normalizer
from beamtok.tokenizers.normalizer_steps import METASPACE
from beamtok.tokenizers.patterns.portability import is_portable
from beamtok.tokenizers.pre_tokenizer import PreTokenizer

_HIGH_BYTES = {bytes([byte]): f"<0x{byte:02X}>" for byte in range(128, 256)}
_LIKE_A_BYTE = re.compile(rb"<0x[0-9A-Fa-f+]{2}>")  # The decoder would take it for one.
_UNIMPLEMENTED = ("dropout", "continuing_subword_prefix", "end_of_word_suffix", "byte_level")
_AROUND_SPACES = hf_json.split_step(" ", "String")


def character_obstacles(model: Bpe) -> dict[str, object]:
    """Say what no other library can express, and whether this model has it."""
    assert model.characters
    spelling, units = model.characters.spelling, {*model.characters.units}
    if spelling.clusters or spelling.end_of_word:
        return {
            "an alphabet of clusters": spelling.clusters,
            "markers for capitals or the ends of words": spelling.end_of_word,
        }
    tokens = model.tokens.to_binary().to_pylist()
    return {
        "a character that is a token only as a whole word": any(
            len(tokens[each].decode()) == 1 and each not in units for each in text_ids(model)
        ),
        "a token that is spelled like a byte, as in <0x41>": any(
            map(_LIKE_A_BYTE.fullmatch, tokens)
        ),
    }


def text_ids(model: Bpe) -> Int32s:
    """Return the ids of a character BPE's tokens that are whole characters."""
    ids = np.setdiff1d(model.ordinary_ids, [*model.byte_ids[128:], *(t.id for t in model.added)])
    return ids.astype(np.int32)


def is_native(model: Bpe) -> bool:
    """Tell whether Hugging Face gives the same ids for this character BPE."""
    assert model.characters
    if any(character_obstacles(model).values()):
        return False
    if not all(map(is_portable, model.pre_tokenizer.patterns)):
        return False
    if not model.characters.whole_words:
        return True
    # `ignore_merges` looks up every token, and not only our whole words.
    ids, reserved = (
        text_ids(model),
        [*(each.content for each in model.added), *_HIGH_BYTES.values()],
    )
    return np.array_equal(
        model.encode_words(model.tokens.take(ids)).values, ids
    ) and not hf_json.are_looked_up(dataclasses.replace(model, ignore_merges=True), reserved)


def write_characters(model: Bpe) -> Json:
    """Return the file's content, without templates."""
    assert model.characters
    names = [
        _HIGH_BYTES.get(each) or each.decode() for each in model.tokens.to_binary().to_pylist()
    ]
    splits = hf_json.word_steps(model) + [_AROUND_SPACES] * bool(
        model.characters.spelling.space_token
    )
    options = {"byte_fallback": True, "ignore_merges": bool(model.characters.whole_words)}
    return hf_json.write_file(
        model.added,
        hf_json.normalizer_steps(model.normalizer),
        {"type": "Sequence", "pretokenizers": splits},
        {"type": "Sequence", "decoders": _decoders(model.prefix_space)},
        hf_json.write_merging(names, model.merges) | options,
    )


def read_characters(file: Json, space_token: str | None = None) -> Bpe:
    """Read what `write_characters` writes. `space_token` names a space that merges with nothing."""
    model, chain = file["model"], steps(file.get("pre_tokenizer"))
    if model.get("type") != "BPE" or not model.get("byte_fallback"):
        raise Unsupported
    vocabulary, added = model["vocab"], hf_json.added_tokens(file)
    if not vocabulary.keys() >= {*map(chr, range(128)), *_HIGH_BYTES.values()}:
        raise Unsupported
    if any(map(model.get, _UNIMPLEMENTED)) or file.get("piece_normalizer"):
        raise Unsupported
    if any(each.single_word or each.normalized or len(each.content) == 1 for each in added):
        raise Unsupported
    if any(token.get("control") for token in file.get("added_tokens", [])):
        raise Unsupported
    has_lone_spaces = chain[-1:] == [_AROUND_SPACES]
    words = hf_reading.read_word_steps(chain[:-1] if has_lone_spaces else chain)
    if not words.patterns or steps(file.get("decoder")) != _decoders(words.prefix_space):
        raise Unsupported
    ids = vocabulary | {token.content: token.id for token in added}
    if sorted(ids.values()) != list(range(len(ids))):
        raise Unsupported
    names, high_bytes = sorted(ids, key=ids.__getitem__), {n: b for b, n in _HIGH_BYTES.items()}
    bpe = Bpe(
        PreTokenizer(words.patterns),
        hf_reading.read_normalizer(steps(file.get("normalizer"))),
        words.prefix_space,
        Ragged.from_texts([high_bytes.get(name) or name.encode() for name in names]),
        hf_json.read_merges(model["merges"], vocabulary),
        added,
        only_added=frozenset(token.id for token in added),
        prefix_once=words.prefix_once,
    )
    if np.isin([bpe.merges.lefts, bpe.merges.rights], bpe.byte_ids[128:]).any():
        raise Unsupported
    of_text = text_ids(bpe).tolist()
    alphabet = CharacterAlphabet(
        Spelling(False, space_token or METASPACE if has_lone_spaces else None),
        units=tuple(each for each in of_text if len(names[each]) == 1),
        whole_words=tuple(of_text) if model.get("ignore_merges") else (),
    )
    if not is_native(bpe := dataclasses.replace(bpe, characters=alphabet)):
        raise Unsupported
    return bpe


def write_unigram(model: Any, added: Sequence[AddedToken], normalizer: Normalizer) -> Json:
    """Write a SentencePiece `model` whose scores add up exactly, without templates.

    Unlike SentencePiece, Hugging Face also finds the names of bytes and special tokens in text. So
    each scores less than its characters do, or else one of them is no piece, and becomes a word.
    """
    scores = {each.piece: each.score for each in model.pieces if each.type == NORMAL}
    reserved = {
        each.piece: sum(scores.get(character, 0) for character in each.piece) - 1
        for each in model.pieces
        if each.type != NORMAL
    }
    unknown = set("".join(reserved)) - scores.keys() - {" "}
    strangers = sorted({next(filter(unknown.__contains__, name), "") for name in reserved} - {""})
    normalizers = hf_json.normalizer_steps(normalizer)
    prefixes = model.normalizer_spec.add_dummy_prefix
    # An ordinary added token is part of the text, so no space may be put after it.
    prefixes_once = prefixes and not all(token.special for token in added)
    if prefixes and not prefixes_once:
        normalizers.append({"type": "Prepend", "prepend": " "})
    splits = [hf_json.prefix_step("first" if prefixes_once else "never", METASPACE)]
    if not any(METASPACE in piece.lstrip(METASPACE) for piece in scores):
        splits.append(hf_json.BEFORE_SPACE_RUNS)  # It changes no id, but gives word ids.
    splits += [hf_json.split_step(character, "String") for character in strangers]
    spaces = {"type": "Replace", "pattern": {"String": METASPACE}, "content": " "}
    scores |= reserved
    return hf_json.write_file(
        added,
        normalizers,
        {"type": "Sequence", "pretokenizers": splits},
        {"type": "Sequence", "decoders": [spaces, *_decoders(prefixes)]},
        {
            "type": "Unigram",
            "unk_id": [each.type for each in model.pieces].index(UNKNOWN),
            "vocab": [(each.piece, scores[each.piece]) for each in model.pieces],
            "byte_fallback": True,
        },
    )


def _decoders(strips_prefix: bool) -> list[Json]:
    strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
    return [{"type": "ByteFallback"}, {"type": "Fuse"}, *[strip] * strips_prefix]
