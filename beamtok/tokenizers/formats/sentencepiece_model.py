"""Reading a SentencePiece `.model` for our kernels, where that gives the same ids, and writing one."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from beamtok.errors import InputError
from beamtok.tokenizers.added_tokens import AddedToken
from beamtok.tokenizers.formats.hf_reading import Unsupported
from beamtok.tokenizers.formats.hf_subwords import checked_tokens, read_fallback
from beamtok.tokenizers.models.bpe import Bpe, all_splits
from beamtok.tokenizers.models.decoder import Decoder, spell_metaspace
from beamtok.tokenizers.models.subword_engine import SubwordEngine
from beamtok.tokenizers.models.subwords import SCORE_STEP, CharacterBpe, SubwordModel, Unigram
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
)

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)  # The types of pieces.
_UNIGRAM, _BPE = 1, 2
_UNKNOWN_PENALTY = 10
# SentencePiece's own class needs protobuf 7, which Beam 2.77 forbids. Other fields pass through.
_SCHEMA = """
name: "model.proto"
message_type {name: "Model"
  field {name: "pieces" number: 1 type_name: "Piece" label: LABEL_REPEATED}
  field {name: "trainer_spec" number: 2 type_name: "Trainer"}
  field {name: "normalizer_spec" number: 3 type_name: "Normalizer"}
  field {name: "denormalizer_spec" number: 5 type_name: "Normalizer"}}
message_type {name: "Piece"
  field {name: "piece" number: 1 type: TYPE_STRING}
  field {name: "score" number: 2 type: TYPE_FLOAT}
  field {name: "type" number: 3 type: TYPE_INT32 default_value: "1"}}
message_type {name: "Trainer"
  field {name: "input" number: 1 type: TYPE_STRING label: LABEL_REPEATED}
  field {name: "model_type" number: 3 type: TYPE_INT32 default_value: "1"}
  field {name: "vocab_size" number: 4 type: TYPE_INT32}
  field {name: "treat_whitespace_as_suffix" number: 24 type: TYPE_BOOL}
  field {name: "byte_fallback" number: 35 type: TYPE_BOOL}
  field {name: "unk_piece" number: 45 type: TYPE_STRING}
  field {name: "bos_piece" number: 46 type: TYPE_STRING}
  field {name: "eos_piece" number: 47 type: TYPE_STRING}
  field {name: "pad_piece" number: 48 type: TYPE_STRING}
  field {name: "seed_sentencepieces_file" number: 54 type: TYPE_STRING}}
message_type {name: "Normalizer"
  field {name: "name" number: 1 type: TYPE_STRING}
  field {name: "precompiled_charsmap" number: 2 type: TYPE_BYTES}
  field {name: "add_dummy_prefix" number: 3 type: TYPE_BOOL default_value: "true"}
  field {name: "remove_extra_whitespaces" number: 4 type: TYPE_BOOL default_value: "true"}
  field {name: "escape_whitespaces" number: 5 type: TYPE_BOOL default_value: "true"}}
"""


def parse_model(content: bytes) -> Any:
    from google.protobuf import descriptor_pb2, message_factory, text_format

    schema = text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto())
    return message_factory.GetMessages([schema])["Model"].FromString(content)


def round_scores(model: Any) -> None:
    """Make a unigram model's ids the same in every library."""
    for piece in model.pieces:
        piece.score = round(piece.score / SCORE_STEP) * SCORE_STEP


def write_character_bpe(bpe: Bpe, roles: Mapping[str, int]) -> bytes:
    """The library merges characters that are no pieces, and turns those left over into bytes.

    So an ASCII character keeps its one id as a byte piece. Spaces are not escaped, or a literal ▁
    would be one.
    """
    model, added = parse_model(b""), {token.id: token for token in bpe.added}
    for token_id, token in enumerate(bpe.tokens.to_binary().to_pylist()):
        if token_id in added:
            kind = CONTROL if added[token_id].special else USER_DEFINED
            model.pieces.add(piece=token.decode(), type=kind)
        elif len(token) == 1:
            model.pieces.add(piece=f"<0x{token[0]:02X}>", type=BYTE)
        else:
            model.pieces.add(piece=token.decode(), score=-token_id)
    trainer, spec = model.trainer_spec, model.normalizer_spec
    unknown = roles.get("unk")
    if unknown is None or list(roles.values()).count(unknown) > 1:  # The library insists on one.
        unknown, name = len(model.pieces), "<unk>"
        while any(piece.piece == name for piece in model.pieces):
            name = f"<{name}>"
        model.pieces.add(piece=name)
    model.pieces[unknown].type = UNKNOWN
    for role, token_id in {**roles, "unk": unknown}.items():
        if role != "mask":
            setattr(trainer, f"{role}_piece", model.pieces[token_id].piece)
    trainer.model_type, trainer.byte_fallback, trainer.vocab_size = _BPE, True, len(model.pieces)
    spec.name = "identity"
    spec.add_dummy_prefix = spec.remove_extra_whitespaces = spec.escape_whitespaces = False
    return bytes(model.SerializeToString())


def read_sentencepiece(content: bytes, normalizer: Normalizer | None) -> SubwordEngine:
    """The library has accepted `content`. A model that beamtok trained comes with `normalizer`."""
    file = parse_model(content)
    if not file.HasField("normalizer_spec"):  # It comes after the pieces.
        raise InputError("it is cut short. Copy or download it again")
    names, types = [each.piece for each in file.pieces], [each.type for each in file.pieces]
    spec, trainer = file.normalizer_spec, file.trainer_spec
    is_unusual = trainer.treat_whitespace_as_suffix or file.denormalizer_spec.precompiled_charsmap
    if is_unusual or not spec.escape_whitespaces or UNUSED in types:
        raise Unsupported
    if not all(isinstance(name, str) and " " not in name for name in names):
        raise Unsupported
    added = [
        AddedToken(token_id, name)
        if kind != USER_DEFINED
        else AddedToken(token_id, name.replace(METASPACE, " "), normalized=True, special=False)
        for token_id, (name, kind) in enumerate(zip(names, types, strict=True))
        if kind not in (NORMAL, BYTE)
    ]
    rewrites = spec.precompiled_charsmap or spec.remove_extra_whitespaces
    if USER_DEFINED in types and (rewrites or trainer.model_type != _BPE):
        raise Unsupported
    specials = [token for token in added if token.special]
    # The library may take a character for such a piece, or a piece's name for a byte.
    if any(len(token.content) == 1 or METASPACE in token.content for token in specials):
        raise Unsupported
    if trainer.byte_fallback and sum(name.startswith("<0x") for name in names) != 256:
        raise Unsupported
    model, steps = _read_model(file, names, types), _read_normalizers(spec)
    # As in `transformers`: a chat template writes its own space after a special token.
    if prefixes_once := normalizer is None and steps[0] == Prepend(" "):
        steps[0] = AtStart(steps[0])
    strips = spec.add_dummy_prefix or spec.remove_extra_whitespaces
    decoder = Decoder(
        names,
        functools.partial(spell_metaspace, strips),
        has_bytes=trainer.byte_fallback,
        restart_after=frozenset(token.id for token in specials if strips and not prefixes_once),
        skips_blanks=spec.remove_extra_whitespaces,
    )
    steps = [Ours(normalizer), *steps] if normalizer else steps
    engine = SubwordEngine(model, added, steps, [], model.safe_cuts(), decoder)
    engine.normalizer = normalizer or Normalizer()
    return engine


def _read_model(file: Any, names: list[str], types: list[int]) -> SubwordModel:
    normal = [name if kind == NORMAL else "" for name, kind in zip(names, types, strict=True)]
    tokens, ids = (
        checked_tokens(normal, has_metaspace=True),
        np.flatnonzero(np.equal(types, NORMAL)),
    )
    fallback = read_fallback(names, file.trainer_spec.byte_fallback, types.index(UNKNOWN), True)
    scores = np.array([each.score for each in file.pieces])
    if not np.isfinite(scores).all():
        raise Unsupported
    if file.trainer_spec.model_type == _UNIGRAM and scores[ids].max() <= 0:
        unknown_score = np.float32(scores[ids].min()) - np.float32(_UNKNOWN_PENALTY)
        return Unigram(tokens, fallback, scores, float(unknown_score), in_float32=True)
    # The library also merges characters that are no pieces themselves.
    if file.trainer_spec.model_type != _BPE or not set("".join(normal)) <= set(normal):
        raise Unsupported
    merges = all_splits(tokens.take(ids), ids.astype(np.int32))
    ranks = np.unique(-scores[merges.results], return_inverse=True)[1].astype(np.int32)
    return CharacterBpe(tokens, fallback, dataclasses.replace(merges, ranks=ranks))


def _read_normalizers(spec: Any) -> list[Step]:
    charsmap, tidies = spec.precompiled_charsmap, spec.remove_extra_whitespaces
    # Otherwise spaces in a replacement, or a text that is replaced by nothing, are special cases.
    if charsmap and (not tidies or b"  " in charsmap[4 + int.from_bytes(charsmap[:4], "little") :]):
        raise Unsupported
    steps: list[Step] = [Precompiled(charsmap, by_grapheme=False)] if charsmap else []
    if not tidies:
        return [*[Prepend(" ")] * spec.add_dummy_prefix, Replace(METASPACE, " ")]
    steps += [Spaces(" ", prefix=spec.add_dummy_prefix)]
    steps += [Strip(left=" ")] * (not spec.add_dummy_prefix)
    return [*steps, Replace(METASPACE, " "), Strip(right=" ")]
