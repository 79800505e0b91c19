"""Our tokenizer folder. A tokenizer is a pure function of these files, and is pickled as them.

beamtok.json            the format version, and the settings that it was trained with
tokenizer.json          the model, if Hugging Face gives the same ids from it;
  or vocabulary.json    else the same under a name that Hugging Face does not load;
  or tokenizer.model    or a SentencePiece model
tokenizer_config.json   which token pads, starts and ends; the chat template
dna_config.json         the k-mers that follow the model's ids, if any
"""

import dataclasses
from collections.abc import Mapping

import msgspec

from beamtok.configs.schema import Config, Dna, Input, Output
from beamtok.errors import InputError
from beamtok.tokenizers import dna
from beamtok.tokenizers.bpe import Bpe
from beamtok.tokenizers.bpe_engine import BpeEngine
from beamtok.tokenizers.engine import Engine
from beamtok.tokenizers.formats import hf_json
from beamtok.tokenizers.formats.hf_json import Json
from beamtok.tokenizers.formats.hf_templates import read_templates, write_templates
from beamtok.tokenizers.framing import Template
from beamtok.tokenizers.library_engines import HuggingFaceEngine, SentencePieceEngine
from beamtok.tokenizers.normalizer import Normalizer

Files = Mapping[str, bytes]

FORMAT_VERSION = 1
RECORD, SETTINGS, DNA, ADAPTER = (
    "beamtok.json",
    "tokenizer_config.json",
    "dna_config.json",
    "tokenization_beamtok.py",
)
NATIVE, NOT_NATIVE, SENTENCEPIECE = "tokenizer.json", "vocabulary.json", "tokenizer.model"
NAMES = (RECORD, NATIVE, NOT_NATIVE, SENTENCEPIECE, SETTINGS, DNA, ADAPTER)

_ADAPTER_SOURCE = b'''"""Lets `AutoTokenizer.from_pretrained(folder, trust_remote_code=True)` load this folder."""

from beamtok.tokenizers.transformers_adapter import TransformersAdapter


class BeamtokTokenizer(TransformersAdapter):
    pass
'''
# Older repositories leave these to their tokenizer class.
_USUAL_NAMES = {
    "pad": ("<pad>", "[PAD]"),
    "unk": ("<unk>", "[UNK]"),
    "bos": ("<s>", "<|begin_of_text|>", "[CLS]", "<|endoftext|>"),
    "eos": ("</s>", "<|end_of_text|>", "[SEP]", "<|endoftext|>"),
    "mask": ("<mask>", "[MASK]"),
}


class Record(msgspec.Struct, frozen=True):
    format_version: int = FORMAT_VERSION
    config: Config | None = None  # None if beamtok did not train the model.


class DnaRecord(msgspec.Struct):
    k: int = 6
    dna_start_id: int | None = None
    dna_vocab_size: int | None = None
    dna_special_tokens: tuple[str, ...] = dna.TAGS
    auto_dna_tags: bool = False


@dataclasses.dataclass(frozen=True)
class Definition:
    engine: Engine
    single: Template
    pair: Template
    roles: dict[str, int]  # The ids of "pad", "unk", "bos", "eos" and "mask", where there are any.
    config: Config | None
    chat_template: str | None


def to_json(value: object, *, indent: int = 2) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=indent) + b"\n"


def from_json(content: bytes) -> Json:
    return msgspec.json.decode(content.decode("utf-8-sig"), type=Json)


def read_record(content: bytes) -> Record:
    version = from_json(content).get("format_version")
    if version != FORMAT_VERSION:
        raise InputError(f"it has format version {version}, so it needs a later beamtok")
    return msgspec.convert(from_json(content), Record)


def training_settings(config: Config) -> Config:
    """Keep the settings that belong to a tokenizer, and drop those of one particular job."""
    return msgspec.structs.replace(
        config, input=Input(documents=config.input.documents), output=Output()
    )


def compose(
    model: Files, settings: Json, config: Config | None, regions: DnaRecord | None = None
) -> Files:
    """Make a folder around one model file. `settings` are for `tokenizer_config.json`."""
    ((name, content),) = model.items()
    name = NOT_NATIVE if regions and name == NATIVE else name
    files = {RECORD: to_json(Record(config=config and training_settings(config))), name: content}
    settings = {key: value for key, value in settings.items() if key != "auto_map"}
    if name == NATIVE:
        settings.setdefault("tokenizer_class", "PreTrainedTokenizerFast")
    else:
        files[ADAPTER] = _ADAPTER_SOURCE
        settings["tokenizer_class"] = "BeamtokTokenizer"
        settings["auto_map"] = {"AutoTokenizer": ["tokenization_beamtok.BeamtokTokenizer", None]}
    if regions:
        files[DNA] = to_json(regions)
    return files | {SETTINGS: to_json(settings)}


def compose_bpe(model: Bpe, config: Config | None = None, base: Files | None = None) -> Files:
    """Take the templates and roles from the `base` that the model extends, else from `config`."""
    file = hf_json.write_bpe(model)
    settings: Json = {"clean_up_tokenization_spaces": False}
    if base:
        (content,) = model_file(base).values()
        file["post_processor"] = from_json(content)["post_processor"]
        settings = from_json(base[SETTINGS]) | {"tokenizer_class": "PreTrainedTokenizerFast"}
        settings.pop("vocab_size", None)
    elif config:
        ids = {token.content: token.id for token in model.added}
        file["post_processor"] = write_templates(config.special.single, config.special.pair, ids)
        settings |= role_settings(config)
    settings["add_prefix_space"] = file["pre_tokenizer"].get("add_prefix_space", False)
    name = NATIVE if hf_json.is_native(model) else NOT_NATIVE
    return compose({name: to_json(file, indent=-1)}, settings, config)


def role_settings(config: Config) -> Json:
    settings = {f"{role}_token": token for role, token in config.special.roles.items()}
    return settings | (
        {"chat_template": template} if (template := config.special.chat_template) else {}
    )


def with_dna(files: Files, settings: Dna, first_id: int, config: Config | None) -> Files:
    size = len(dna.own_tokens(settings, first_id))
    record = DnaRecord(settings.k, first_id, size, auto_dna_tags=settings.auto_tags)
    return compose(model_file(files), from_json(files[SETTINGS]), config, record)


def model_file(files: Files) -> Files:
    for name in (NOT_NATIVE, NATIVE, SENTENCEPIECE):
        if name in files:
            return {name: files[name]}
    raise InputError(f"it has no {NATIVE}")


def define(files: Files, model: Bpe | None = None) -> Definition:
    """Build the tokenizer that the files describe. A `model` just written to them is not reread."""
    config, settings = read_record(files[RECORD]).config, from_json(files[SETTINGS])
    ((name, content),) = model_file(files).items()
    engine: Engine
    if name == SENTENCEPIECE:
        prepare = (config or Config()).prepare
        engine = SentencePieceEngine(content, Normalizer(prepare.unicode, prepare.whitespace))
        specials = {engine.tokens[token_id]: token_id for token_id in engine.special_ids}
        special = (config or Config()).special
        processor: Json | None = write_templates(special.single, special.pair, specials)
        roles = engine.roles
    else:
        file = {"post_processor": None} if model else from_json(content)
        engine, roles = BpeEngine(model) if model else _engine_for(file), {}
        added = engine.model.added if isinstance(engine, BpeEngine) else hf_json.added_tokens(file)
        specials, processor = (
            {token.content: token.id for token in added},
            file.get("post_processor"),
        )
    roles = roles | _roles(settings, specials, engine, guess=config is None)
    single, pair = read_templates(processor)
    if DNA in files:
        engine = _add_dna(engine, msgspec.convert(from_json(files[DNA]), DnaRecord))
        single, pair = Template.bare(1), Template.bare(2)
        roles = {"pad": roles["eos"], **roles} if "eos" in roles else roles
    chat_template = settings.get("chat_template")
    if isinstance(chat_template, list):
        chat_template = {each["name"]: each["template"] for each in chat_template}.get("default")
    return Definition(engine, single, pair, roles, config, chat_template)


def _engine_for(file: Json) -> Engine:
    try:
        return BpeEngine(hf_json.read_bpe(file))
    except hf_json.NotOurs:
        if "beamtok" in file:
            raise InputError(
                f"{NOT_NATIVE} has been edited into something that beamtok cannot run"
            ) from None
    if file["model"].get("dropout"):
        raise InputError(
            "it has BPE dropout, which gives other ids on every run. Set dropout to null"
        )
    definition = msgspec.json.encode(file | {"truncation": None, "padding": None}).decode()
    specials = frozenset(token.id for token in hf_json.added_tokens(file) if token.special)
    return HuggingFaceEngine(
        definition, specials, file["model"].get("unk_id", file["model"].get("unk_token"))
    )


def _roles(settings: Json, specials: dict[str, int], engine: Engine, guess: bool) -> dict[str, int]:
    roles = {}
    for role, usual_names in _USUAL_NAMES.items():
        named = settings.get(f"{role}_token")
        named = named["content"] if isinstance(named, dict) else named
        if named in specials:
            roles[role] = specials[named]
        elif named and named in engine.tokens:
            roles[role] = engine.tokens.index(named)
        elif guess and f"{role}_token" not in settings:
            roles |= [(role, specials[name]) for name in usual_names if name in specials][:1]
    return roles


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
