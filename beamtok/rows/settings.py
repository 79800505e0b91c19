"""Which settings bear on which job. One that is given and would have no effect is refused."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from beamtok.configs.loading import (
    ConfigSource,
    given_settings,
    load_config,
    refuse_given,
    refuse_keywords,
    refuse_unused,
    setting_places,
    with_default,
)
from beamtok.configs.schema import Chats, Config, Input, Special
from beamtok.readers.listing.sources import Source
from beamtok.rows.encoding import effective_preparation
from beamtok.rows.preparing import is_stream, row_settings
from beamtok.tokenizers.formats.folder import SETTINGS, from_json, to_json, training_settings
from beamtok.tokenizers.tokenizer import Tokenizer

_STAGES = {
    "prepare": ["prepare"],
    "count": ["count"],
    "train": ["count"],
    "tokenize": ["tokenize"],
    "run": ["count", "tokenize"],
}
_FOR_CHATS = [
    *(
        f"input.{name}"
        for name in ("messages_field", "prompt_field", "completion_field", "preference")
    ),
    *(f"chats.{name}" for name in Chats.__struct_fields__),
]
_OF_FILES = [
    *(
        f"input.{name}"
        for name in ("format", "documents", "code_documents", "encoding", "delimiter", "quoting")
    ),
    "input.quoted_tsv",
    "output.format",
    "output.shard_mb",
    "output.shuffle",
]
_WITH_FIELDS = {"jsonl", "json", "parquet", "arrow", "csv", "tsv", "wet"}
# The formats that a setting is for, and their name.
_FORMATS_FOR = {
    "input.text_field": (_WITH_FIELDS, "has fields"),
    "input.delimiter": ({"csv", "tsv"}, "is CSV or TSV"),
    "input.quoting": ({"csv", "tsv"}, "is CSV or TSV"),
    "input.encoding": (
        _WITH_FIELDS - {"parquet", "arrow", "wet"} | {"text", "fasta", "fastq"},
        "is text",
    ),
    "dna.window": ({"fasta", "fastq"}, "is FASTA or FASTQ"),
}


def settings_for(kind: str, config: Config) -> Config:
    kept = config.for_job(kind)
    return (
        msgspec.structs.replace(kept, prepare=row_settings(config)) if kind == "tokenize" else kept
    )


def with_fields(config: Config, given: Input) -> Config:
    """Read the id and the kept columns that were given, for a function of the user's to see."""
    fields = {"id_field": given.id_field, "keep_columns": given.keep_columns}
    return msgspec.structs.replace(config, input=msgspec.structs.replace(config.input, **fields))


def check_keywords(
    name: str,
    kind: str,
    config: Config,
    keywords: Mapping[str, Any],
    trained_with: Config | None = None,
) -> None:
    """For a transform that takes documents, and so reads and writes no files."""
    kept = settings_for(kind, config)
    of_files = dict.fromkeys(_OF_FILES, f"`{name}` neither reads nor writes files")
    typed = {".".join(setting_places()[keyword]) for keyword in keywords}
    reasons = of_files | _contradictions(config, makes_rows=kind == "tokenize")
    refuse_given(
        config, {place: reasons[place] for place in typed & reasons.keys()}, Config(), trained_with
    )
    refuse_keywords(config, keywords, f"`{name}`", kept, trained_with, _template_of(config))


def _template_of(config: Config) -> Config | None:
    special = Special(chat_template=config.special.chat_template)
    return Config(special=special) if config.input.chat else None


def with_settings(
    tokenizer: Tokenizer, source: ConfigSource, **overrides: Any
) -> tuple[Tokenizer, Config]:
    """Start from the tokenizer's own preparation, and give it any chat template that was given."""
    config = load_config(source, base=tokenizer.preparation, **overrides)
    if is_stream(config) and not tokenizer.config:
        # An end token after every line would teach a language model that no text goes on.
        config = with_default(config, documents="file")
    _check_normalization(config, tokenizer)
    if ("special", "chat_template") in given_settings(config):
        settings = from_json(tokenizer.files[SETTINGS])
        if settings.get("chat_template") != (template := config.special.chat_template or None):
            settings["chat_template"] = template
            tokenizer = Tokenizer({**tokenizer.files, SETTINGS: to_json(settings)})
    return tokenizer, config


def check_settings(
    command: str, config: Config, trained_with: Config | None = None, maps: object = None
) -> None:
    """`trained_with` are the settings of a tokenizer that exists, in which they took effect.

    `maps` is any function of the user's.
    """
    in_effect = [settings_for(kind, config) for kind in _STAGES[command]]
    in_effect += [with_fields(in_effect[0], config.input)] if maps else []
    trains = "count" in _STAGES[command]
    in_effect += [training_settings(config)] * trains
    if config.input.chat and config.output.overflow == "split":
        refuse_given(config, {"output.overflow": "a chat is never split"})
    reasons = _contradictions(config, makes_rows="tokenize" in _STAGES[command])
    refuse_given(config, reasons, Config(), trained_with)
    refuse_unused(config, f"`{command}`", *in_effect, trained_with, _template_of(config))


def check_reading(
    config: Config, sources: Sequence[Source], base: Config, tokenizers: Iterable[Tokenizer]
) -> None:
    """For a report, which only reads. `base` are the settings that it starts from."""
    refuse_given(config, _contradictions(config, makes_rows=False), Config(), base)
    check_formats(config, sources, None)
    for tokenizer in tokenizers:
        _check_normalization(config, tokenizer)


def _contradictions(config: Config, makes_rows: bool) -> dict[str, str]:
    reasons = {}
    if config.input.chat:
        reasons["input.text_field"] = "a chat is read from its messages"
    else:
        reasons |= dict.fromkeys(_FOR_CHATS, "it is for --chat")
    if config.input.chat and makes_rows:
        for name in ("unicode", "whitespace"):
            reasons[f"prepare.{name}"] = "a chat is encoded as its template writes it"
    if config.prepare.sentences and not row_settings(config).sentences:
        reasons["prepare.sentences"] = (
            "chats, pairs, DNA, packed rows and Megatron's files hold whole documents"
        )
    if config.output.format != "parquet":
        reasons["input.id_field"] = "only Parquet has a column of ids"
    if config.dna:
        reasons["special.single"] = reasons["special.pair"] = "a DNA tokenizer has no template"
    return reasons


def _check_normalization(config: Config, tokenizer: Tokenizer) -> None:
    """A job can normalize more than its tokenizer does by itself, but not less."""
    effective = effective_preparation(tokenizer, config)
    reasons = {
        f"prepare.{name}": f"this tokenizer always applies {name} = {getattr(effective, name)}"
        for name in ("unicode", "whitespace")
    }
    refuse_given(config, reasons, Config(prepare=effective))


def check_formats(config: Config, sources: Sequence[Source], trained_with: Config | None) -> None:
    """Refuse a setting that is for a kind of file of which the input has none."""
    formats = {source.format for source in sources}
    if "text" not in formats:
        reason = "it is for text files, and each record of the input is a document"
        refuse_given(config, {"input.documents": reason}, trained_with)
    reasons = {
        name: f"no input file {what}"
        for name, (wanted, what) in _FORMATS_FOR.items()
        if not formats & wanted
    }
    refuse_given(config, reasons, Config(), trained_with)
