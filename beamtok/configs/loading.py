"""Reading presets and TOML files, laying settings over one another, and refusing wrong or unused ones."""

import functools
import os
import re
import tomllib
import typing
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import msgspec

from beamtok.configs.patterns import PATTERNS
from beamtok.configs.schema import Config, Layers, Section
from beamtok.errors import UsageError, suggestion

_DEFAULT_PRESET, _DEFAULT_FOR_STREAMS = "bytelevel", "lossless"
_PRESETS = resources.files("beamtok.configs") / "presets"
ConfigSource = str | os.PathLike[str] | Config | None  # A preset's name, a TOML file, or settings.
_Table = dict[str, Any]
_OF_A_TOKENIZER = ("words", "model", "mixture", "special")


def preset_names() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _PRESETS.iterdir())


def preset_purposes() -> dict[str, str]:
    """Each preset's first line is a comment that says what it is for."""
    texts = {name: (_PRESETS / f"{name}.toml").read_text("utf-8") for name in preset_names()}
    return {name: text.partition("\n")[0].removeprefix("# ") for name, text in texts.items()}


def load_config(
    source: ConfigSource,
    *,
    base: Config | None = None,
    **settings: Any,
) -> Config:
    """Load a preset or a TOML file, and override `settings` such as `vocab_size=8000`.

    `base`, or else the default preset, stands in for a source of None and underlies a file that
    does not say what it `extends`. A setting of None is left as it is.
    """
    if isinstance(source, Config):
        start, given = source.layers
    else:
        start, given = (base, {}) if source is None else _read(os.fspath(source), base, ())
    keywords: _Table = {}
    for name, value in settings.items():
        if name not in setting_places():
            raise UsageError(f"There is no setting {name}. {suggestion(name, setting_places())}")
        if value is not None:
            section, key = setting_places()[name]
            value = [value] if name in ("where", "scripts") and isinstance(value, str) else value
            keywords.setdefault(section, {})[key] = value
    return _built(Layers(start, _overlay(given, _with_implied(keywords))))


def given_settings(config: Config) -> Iterator[tuple[str, str]]:
    """Yield the section and key of each setting that the user chose, rather than a preset."""
    for section, table in config.layers.given.items():
        yield from ((section, key) for key in table or ())


def as_trained(wanted: Config, trained_with: Config, default: Config | None = None) -> Config:
    """Let a tokenizer's own settings stand in for its preset, which may have changed since.

    What the user gave still counts, and so does naming another preset. `default` are settings that
    were standing in for the default preset.
    """
    start, given = wanted.layers
    start = None if start == default else start
    if isinstance(start, Config):
        return wanted
    if start is not None:
        # A tokenizer does not record its preset, but differs least from it.
        places = set(setting_places().values()) - set(given_settings(wanted))
        distances = {
            name: sum(value_at(preset, *at) != value_at(trained_with, *at) for at in places)
            for name in preset_names()
            for preset in [load_config(name)]
        }
        if distances[start] > min(distances.values()):
            return wanted
    return _built(Layers(trained_with, given))


def with_default(config: Config, **settings: Any) -> Config:
    """Change settings in the layer below the user's, who may so overrule them."""
    start, given = config.layers
    return _built(Layers(load_config(start, **settings), given))


def with_more_tokens(config: Config, special: Sequence[str], added: Sequence[str]) -> Config:
    """Add special and ordinary tokens to those that the settings have."""
    return load_config(
        config,
        special_tokens=[*dict.fromkeys([*config.special.tokens, *special])] if special else None,
        added_tokens=[*dict.fromkeys([*config.special.added, *added])] if added else None,
    )


def with_base(config: Config, base: Config) -> Config:
    """Let `base` stand in for the default preset, where it was not known to `load_config` yet."""
    start, given = config.layers
    return _built(Layers(start or base, given))


def value_at(config: Config, section: str, key: str) -> Any:
    return getattr(getattr(config, section), key, None)  # A section may be absent.


def differences(old: Section, new: Section, prefix: str = "") -> Iterator[str]:
    """Describe each setting that differs."""
    for name in old.__struct_fields__:
        before, after = getattr(old, name), getattr(new, name)
        if isinstance(before, Section) and isinstance(after, Section):
            yield from differences(before, after, f"{prefix}{name}.")
        elif before != after:
            values = (msgspec.json.encode(value).decode() for value in (before, after))
            yield f"{prefix}{name}: {' -> '.join(values)}"


def _built(layers: Layers, source: str = "the settings") -> Config:
    start, output = layers.start, layers.given.get("output", {})
    if start is None:  # Sentence rows lose the line breaks that a language model has to learn.
        is_stream = output.get("pack") or output.get("format") == "megatron"
        start = _DEFAULT_FOR_STREAMS if is_stream else _DEFAULT_PRESET
    if isinstance(start, Config):
        underlying = msgspec.to_builtins(start)
    else:
        underlying = tomllib.loads((_PRESETS / f"{start}.toml").read_text("utf-8"))
    config = _checked(_overlay(underlying, layers.given), source).canonical()
    vars(config)["layers"] = layers
    return config


def _read(source: str, base: Config | None, extended_by: tuple[Path, ...]) -> Layers:
    if source in preset_names():
        return Layers(source, {})
    path = (extended_by[-1].parent / source if extended_by else Path(source)).resolve()
    if path in extended_by:
        raise UsageError(f"{source} extends itself. Remove one `extends` from the circle.")
    if not path.is_file():
        raise UsageError(
            f"{source} is neither a file nor a preset. {suggestion(source, preset_names())}"
        )
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{source} is not valid TOML in UTF-8: {error}") from error
    below = Layers(base, {})
    if "extends" in table:
        below = _read(str(table.pop("extends")), base, (*extended_by, path))
    _check_keys(table, Config, source, "")
    layers = Layers(below.start, _overlay(below.given, _with_implied(table)))
    _built(layers, source)
    return layers


def _with_implied(given: _Table) -> _Table:
    """Whoever says what a document is means source files too. Whoever asks for quoting means TSV."""
    for name, implied in (("documents", "code_documents"), ("quoting", "quoted_tsv")):
        if name in given.get("input", {}):
            given = _overlay({"input": {implied: given["input"][name]}}, given)
    return given


def _overlay(below: _Table, above: _Table) -> _Table:
    merged = dict(below)
    for key, value in above.items():
        both_tables = isinstance(value, dict) and isinstance(below.get(key), dict)
        merged[key] = _overlay(below[key], value) if both_tables else value
    return merged


def _sections(schema: type[Section]) -> dict[str, type[Section]]:
    return {
        field.name: kind
        for field in msgspec.structs.fields(schema)
        for kind in (field.type, *typing.get_args(field.type))
        if isinstance(kind, type) and issubclass(kind, Section)
    }


@functools.cache
def setting_places() -> dict[str, tuple[str, str]]:
    """Map each keyword to its section and key. It is the key itself, unless that would clash."""
    renamed = {
        ("output", "format"): "output_format",
        ("model", "kind"): "model",
        ("chats", "date"): "chat_date",
        ("special", "tokens"): "special_tokens",
        ("special", "added"): "added_tokens",
        **{("special", role): f"{role}_token" for role in ("pad", "unk", "bos", "eos", "mask")},
    }
    places = [
        (name, key) for name, kind in _sections(Config).items() for key in kind.__struct_fields__
    ]
    return {renamed.get(place, place[1]): place for place in places}


def _check_keys(table: _Table, schema: type[Section], source: str, prefix: str) -> None:
    for key, value in table.items():
        if key not in schema.__struct_fields__:
            advice = suggestion(key, [*schema.__struct_fields__, *([] if prefix else ["extends"])])
            if key in setting_places():
                advice = f"It belongs under [{setting_places()[key][0]}]."
            raise UsageError(f"{source} has an unknown setting {prefix}{key}. {advice}")
        if key in _sections(schema):
            if not isinstance(value, dict):
                raise UsageError(f"In {source}, {prefix}{key} must be a table: [{prefix}{key}].")
            _check_keys(value, _sections(schema)[key], source, f"{prefix}{key}.")


def _checked(table: _Table, source: str) -> Config:
    try:
        config = msgspec.convert(table, Config)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        place = place.rstrip("`")
        where = f"{source}, {place}" if place else source
        end = "" if problem.endswith("?") else "."
        raise UsageError(f"In {where}: {problem}{end}{_choices(place, problem)}") from error
    for pattern in config.words.patterns:
        _check_pattern(pattern)
    _ = config.input.conditions  # Parsing them checks them.
    try:
        "a".encode(config.input.encoding)
    except LookupError as error:
        raise UsageError(
            f"{config.input.encoding} is not a text encoding. Try utf-8, utf-16 or cp1252."
        ) from error
    return config


def _choices(place: str, problem: str) -> str:
    if not problem.startswith("Invalid enum"):
        return ""
    kind: Any = Config
    for name in place.partition("[")[0].split("."):
        kind = _sections(kind).get(name) or typing.get_type_hints(kind)[name]
    values = re.findall(r"'(.*?)'", str(kind))
    return f" Choose from: {', '.join(values)}."


def _check_pattern(pattern: str) -> None:
    if pattern in PATTERNS.values():
        return
    if re.fullmatch(r"[\w-]+", pattern):
        raise UsageError(f"There is no pattern named {pattern}. {suggestion(pattern, PATTERNS)}")
    import regex

    try:
        regex.compile(pattern)
    except regex.error as error:
        raise UsageError(f"The pattern is not a valid regular expression: {error}.") from error


def refuse_unused(config: Config, user: str, *in_effect: Config | None) -> None:
    """Raise unless each given setting has its value in one of the settings that are `in_effect`."""
    reasons = {
        f"{section}.{key}": "it is settled when a tokenizer is trained"
        if section in _OF_A_TOKENIZER
        else f"{user} has no use for it"
        for section, key in given_settings(config)
    }
    refuse_given(config, reasons, *in_effect)


def refuse_keywords(
    config: Config, keywords: Mapping[str, Any], user: str, *in_effect: Config | None
) -> None:
    """A preset or a file may be shared by several steps, but a keyword is meant for this one."""
    places = (setting_places()[name] for name, value in keywords.items() if value is not None)
    refuse_given(
        config, {".".join(place): f"{user} has no use for it" for place in places}, *in_effect
    )


def refuse_given(config: Config, reasons: Mapping[str, str], *harmless: Config | None) -> None:
    """Raise if a setting that has a reason, by "section.key", was given a value that is not harmless."""
    for section, key in given_settings(config):
        value, reason = value_at(config, section, key), reasons.get(f"{section}.{key}")
        if reason and all(value != value_at(each, section, key) for each in harmless if each):
            raise UsageError(
                f"The setting {section}.{key} would have no effect: {reason}. Leave it out."
            )
