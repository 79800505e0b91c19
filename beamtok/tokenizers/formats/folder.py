"""Our tokenizer folder. A tokenizer is a pure function of these files, and is pickled as them.

beamtok.json            the format version, and the settings that it was trained with
tokenizer.json          the model, if Hugging Face gives the same ids from it;
  or vocabulary.json    else the same under a name that Hugging Face does not load;
  or tokenizer.model    or a SentencePiece model. A unigram model that we train has both
tokenizer_config.json   which token pads, starts and ends; the chat template
dna_config.json         the k-mers that follow the model's ids, if any
tokenization_beamtok.py how `transformers` loads a folder that has no tokenizer.json
"""

import contextlib
from collections.abc import Mapping

import msgspec

from beamtok.configs.schema import Config, Dna, Input, Output
from beamtok.errors import InputError
from beamtok.tokenizers.added_tokens import AddedToken
from beamtok.tokenizers.formats import byte_fallback, hf_json, hf_settings, hf_templates
from beamtok.tokenizers.formats.hf_json import Json
from beamtok.tokenizers.formats.hf_reading import Unsupported, read_bpe
from beamtok.tokenizers.formats.hf_settings import named_roles, usual_roles
from beamtok.tokenizers.formats.hf_subwords import read_subwords
from beamtok.tokenizers.formats.hf_templates import Templates
from beamtok.tokenizers.formats.sentencepiece_model import (
    CONTROL,
    UNKNOWN,
    parse_model,
    read_sentencepiece,
    round_scores,
)
from beamtok.tokenizers.models import dna
from beamtok.tokenizers.models.bpe import Bpe
from beamtok.tokenizers.models.bpe_engine import BpeEngine
from beamtok.tokenizers.models.engine import Engine
from beamtok.tokenizers.models.library_engines import HuggingFaceEngine, SentencePieceEngine
from beamtok.tokenizers.normalizer import Normalizer

Files = Mapping[str, bytes]

FORMAT_VERSION = 1
RECORD = "beamtok.json"
NATIVE = "tokenizer.json"
NOT_NATIVE = "vocabulary.json"
SENTENCEPIECE = "tokenizer.model"
SETTINGS = "tokenizer_config.json"
DNA = "dna_config.json"
ADAPTER = "tokenization_beamtok.py"
NAMES = (RECORD, NATIVE, NOT_NATIVE, SENTENCEPIECE, SETTINGS, DNA, ADAPTER)
TRAINING, NEW_TOKENS = "training.json", "new_tokens.json"  # What `train` says about its work.
ID_MAP = "id_map.json"  # From `prune`.
# What `transformers` adds when it saves, and then prefers to the settings.
CHAT_TEMPLATE, SPECIAL_TOKENS = "chat_template.jinja", "special_tokens_map.json"
ADDED_TOKENS, OLD_CHAT_TEMPLATE = "added_tokens.json", "chat_template.json"
TEMPLATES = "additional_chat_templates"  # A folder.
_SIDE_FILES = (CHAT_TEMPLATE, OLD_CHAT_TEMPLATE, SPECIAL_TOKENS, ADDED_TOKENS)
ALL_NAMES = (*NAMES, TRAINING, NEW_TOKENS, ID_MAP, *_SIDE_FILES)

_PLAIN_CLASS = "PreTrainedTokenizerFast"
_NO_CLEANUP: Json = {"clean_up_tokenization_spaces": False}
_ADAPTER_SOURCE = b'''\
"""Lets `AutoTokenizer.from_pretrained(folder, trust_remote_code=True)` load this folder."""

from beamtok.tokenizers.transformers_adapter import TransformersAdapter


class BeamtokTokenizer(TransformersAdapter):
    pass
'''


class Record(msgspec.Struct, frozen=True):
    format_version: int = FORMAT_VERSION
    config: Config | None = None  # None if beamtok did not train the model.


class DnaRecord(msgspec.Struct):
    k: int = 6
    dna_start_id: int | None = None
    dna_vocab_size: int | None = None
    dna_special_tokens: tuple[str, ...] = dna.TAGS
    auto_dna_tags: bool = False


class Definition:
    """The engine, templates and roles that a folder's files describe. The base of `Tokenizer`.

    A `_model` without templates that has just been written to the files is not read back.
    """

    engine: Engine
    roles: dict[str, int]  # The ids of "pad", "unk", "bos", "eos" and "mask", where there are any.

    def __init__(self, files: Files, _model: Bpe | None = None) -> None:
        config, settings = read_record(files[RECORD]).config, from_json(files[SETTINGS])
        name = _model_name(files)
        if name == SENTENCEPIECE:
            engine, roles, templates = _define_sentencepiece(files[name], settings, config)
        else:
            file = {} if _model else hf_json.parse(files[name])
            engine = BpeEngine(_model) if _model else _engine_for(file, config)
            added = engine.model.added if engine.model else hf_json.added_tokens(file)
            ids = {token.content: token.id for token in added}
            roles = named_roles(settings, ids) if config else usual_roles(settings, ids)
            templates = hf_templates.read_templates(file.get("post_processor"))
        if any(token >= engine.size for template in templates for token in template.tokens):
            raise InputError("its template has an id that is not in its vocabulary")
        if DNA in files:
            engine = _add_dna(engine, msgspec.convert(from_json(files[DNA]), DnaRecord))
            templates = hf_templates.BARE
            roles = {"pad": roles["eos"], **roles} if "eos" in roles else roles
        self.files, self.config, self.engine, self.roles = files, config, engine, roles
        self.single, self.pair = templates
        chat_templates = hf_settings.chat_templates(settings.get("chat_template"))
        self.chat_template = chat_templates.get("default")


def to_json(value: object, *, indent: int = 2) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=indent) + b"\n"


def from_json(content: bytes) -> Json:
    return msgspec.json.decode(content.decode("utf-8-sig"), type=Json)


def read_record(content: bytes) -> Record:
    record = from_json(content)
    if (version := record["format_version"]) != FORMAT_VERSION:
        raise InputError(f"it has format version {version}, so it needs a later beamtok")
    return msgspec.convert(record, Record)


def training_settings(config: Config) -> Config:
    """Keep the settings that belong to a tokenizer, and drop those of one particular job."""
    return msgspec.structs.replace(
        config, input=Input(documents=config.input.documents), output=Output()
    )


def compose(
    name: str,
    content: bytes,
    settings: Json,
    config: Config | None,
    regions: DnaRecord | None = None,
) -> Files:
    """Make a folder around one model file. `settings` are for `tokenizer_config.json`."""
    name = NOT_NATIVE if regions and name == NATIVE else name
    files = {RECORD: to_json(Record(config=config and training_settings(config))), name: content}
    settings = hf_settings.with_tokens_spelled(settings)
    if name == NATIVE:
        # A class that lives in the model's own code does not come along.
        if settings.pop("auto_map", None) or not settings.get("tokenizer_class"):
            settings["tokenizer_class"] = _PLAIN_CLASS
    else:
        files[ADAPTER] = _ADAPTER_SOURCE
        settings["tokenizer_class"] = "BeamtokTokenizer"
        settings["auto_map"] = {"AutoTokenizer": ["tokenization_beamtok.BeamtokTokenizer", None]}
    if regions:
        files[DNA] = to_json(regions)
    return files | {SETTINGS: to_json(settings)}


def compose_bpe(
    model: Bpe,
    config: Config | None = None,
    base: Files | None = None,
    templates: Templates | None = None,
) -> Files:
    """Take the templates and roles from the `base` that the model extends, else from `config`."""
    name, file = write_model(model)
    settings: Json = dict(_NO_CLEANUP)
    ids = {token.content: token.id for token in model.added}
    if base:
        base_file = from_json(base[_model_name(base)])
        templates = hf_templates.read_templates(base_file.get("post_processor"))
        settings = from_json(base[SETTINGS]) | {"tokenizer_class": _PLAIN_CLASS}
        settings.pop("vocab_size", None)
    elif config:
        templates = hf_templates.parse_templates(config.special, ids)
        settings |= role_settings(config)
    else:
        settings |= hf_settings.usual_tokens(ids)
    file["post_processor"] = templates and hf_templates.write_templates(templates, model.names())
    settings["add_prefix_space"] = file["pre_tokenizer"].get("add_prefix_space", False)
    return compose(name, to_json(file, indent=-1), settings, config)


def write_model(model: Bpe) -> tuple[str, Json]:
    """Return the file's name, and its content without templates."""
    if model.characters and byte_fallback.is_native(model):
        return NATIVE, byte_fallback.write_characters(model)
    return NATIVE if hf_json.is_native(model) else NOT_NATIVE, hf_json.write_bpe(model)


def compose_unigram(content: bytes, config: Config) -> Files:
    """`content` is a `.model` as trained, in which all added tokens are control symbols."""
    model = parse_model(content)
    round_scores(model)
    added = [
        AddedToken(token_id, each.piece, special=each.piece not in config.special.added)
        for token_id, each in enumerate(model.pieces)
        if each.type in (CONTROL, UNKNOWN)
    ]
    file = byte_fallback.write_unigram(model, added, Normalizer.of(config.prepare))
    templates = hf_templates.parse_templates(config.special, {t.content: t.id for t in added})
    file["post_processor"] = hf_templates.write_templates(
        templates, {t.id: t.content for t in added}
    )
    files = compose(NATIVE, to_json(file, indent=-1), _NO_CLEANUP | role_settings(config), config)
    # SentencePiece only favours a piece of the user's own, so it could give other ids.
    return files if config.special.added else {**files, SENTENCEPIECE: model.SerializeToString()}


def role_settings(config: Config) -> Json:
    settings = {f"{role}_token": token for role, token in config.special.roles.items()}
    ids = {token: number for number, token in enumerate(config.special.tokens)}
    settings |= hf_settings.template_tokens(
        hf_templates.parse_templates(config.special, ids)[0], ids
    )
    if config.special.chat_template:
        settings["chat_template"] = config.special.chat_template
    return settings


def role_tokens(roles: Mapping[str, int], engine: Engine) -> Json:
    return {f"{role}_token": engine.tokens[token_id] for role, token_id in roles.items()}


def with_roles_named(tokenizer: Definition) -> Files:
    """Write down which tokens start, end and pad. GPT-2, for one, leaves that to its class."""
    settings = role_tokens(tokenizer.roles, tokenizer.engine) | from_json(tokenizer.files[SETTINGS])
    return {**tokenizer.files, SETTINGS: to_json(settings)}


def with_dna(base: Definition, settings: Dna, config: Config | None) -> Files:
    files, first_id = base.files, base.engine.text_engine.size
    size = len(dna.own_tokens(settings, first_id))
    record = DnaRecord(settings.k, first_id, size, auto_dna_tags=settings.auto_tags)
    name = _model_name(files)
    return compose(name, files[name], from_json(files[SETTINGS]), config, record)


def _model_name(files: Files) -> str:
    for name in (NOT_NATIVE, NATIVE, SENTENCEPIECE):
        if name in files:
            return name
    raise InputError(f"it has no {NATIVE}")


def _define_sentencepiece(
    content: bytes, settings: Json, config: Config | None
) -> tuple[Engine, dict[str, int], Templates]:
    if config and config.model.kind != "unigram":  # An extension behaves as its base does.
        config = None
    normalizer = Normalizer.of(config.prepare) if config else None
    library = SentencePieceEngine(content, normalizer)
    engine: Engine = library
    with contextlib.suppress(Unsupported):
        engine = read_sentencepiece(content, normalizer)
    ids = {piece: token_id for token_id, piece in enumerate(engine.tokens)}
    roles = library.roles | named_roles(settings, ids)
    if config:
        return engine, roles, hf_templates.parse_templates(config.special, ids)
    return engine, roles, hf_templates.flagged_templates(settings, roles)


def _engine_for(file: Json, config: Config | None) -> Engine:
    with contextlib.suppress(Unsupported):
        return BpeEngine(read_bpe(file))
    with contextlib.suppress(Unsupported):
        space_token = config.model.space_token if config else None
        return BpeEngine(byte_fallback.read_characters(file, space_token))
    with contextlib.suppress(Unsupported):
        engine = read_subwords(file)
        if config and config.model.kind == "unigram":
            engine.normalizer, engine.has_own_normalizer = Normalizer.of(config.prepare), False
        return engine
    model = file["model"]
    if "beamtok" in file:
        raise InputError(f"{NOT_NATIVE} has been edited into something that beamtok cannot run")
    if model.get("dropout"):
        raise InputError("its BPE dropout gives other ids on every run. Set dropout to null")
    definition = msgspec.json.encode(file | {"truncation": None, "padding": None}).decode()
    specials = frozenset(token.id for token in hf_json.added_tokens(file) if token.special)
    return HuggingFaceEngine(definition, specials, model.get("unk_id", model.get("unk_token")))


def _add_dna(base: Engine, record: DnaRecord) -> Engine:
    engine = dna.DnaEngine(
        base, msgspec.convert({"k": record.k, "auto_tags": record.auto_dna_tags}, Dna)
    )
    for name, actual in (
        ("dna_start_id", base.size),
        ("dna_vocab_size", len(engine.own_tokens)),
        ("dna_special_tokens", dna.TAGS),
    ):
        if getattr(record, name) not in (None, actual):
            raise InputError(
                f"{DNA} has {name} = {getattr(record, name)}, but this base and k give {actual}. "
                "Put back the base tokenizer that it was saved with"
            )
    return engine
