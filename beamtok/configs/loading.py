"""Reading presets and TOML files, laying settings over one another, and checking the result."""

import functools
import os
import re
import tomllib
import typing
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import msgspec

from beamtok.configs.patterns import PATTERNS
from beamtok.configs.schema import Config, Section
from beamtok.errors import UsageError, suggestion

DEFAULT_PRESET = "bytelevel"
_PRESETS = resources.files("beamtok.configs") / "presets"
ConfigSource = str | os.PathLike[str] | Config | None  # A preset's name, a TOML file, or settings.
_Table = dict[str, Any]


def preset_names() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _PRESETS.iterdir())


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
    underlying = _read(DEFAULT_PRESET, {}, ()) if base is None else msgspec.to_builtins(base)
    if isinstance(source, Config):
        table = msgspec.to_builtins(source)
    else:
        table = underlying if source is None else _read(os.fspath(source), underlying, ())
    for name, value in settings.items():
        if name not in setting_places():
            raise UsageError(f"There is no setting {name}. {suggestion(name, setting_places())}")
        if value is not None:
            section, key = setting_places()[name]
            table = _overlay(table, {section: {key: value}})
            if name == "documents":
                table = _overlay(table, {section: {"code_documents": value}})
    return _checked(table, "the settings")


def differences(old: Section, new: Section, prefix: str = "") -> Iterator[str]:
    """Describe each setting that differs."""
    for name in old.__struct_fields__:
        before, after = getattr(old, name), getattr(new, name)
        if isinstance(before, Section) and isinstance(after, Section):
            yield from differences(before, after, f"{prefix}{name}.")
        elif before != after:
            values = (msgspec.json.encode(value).decode() for value in (before, after))
            yield f"{prefix}{name}: {' -> '.join(values)}"


def _read(source: str, underlying: _Table, extended_by: tuple[Path, ...]) -> _Table:
    if source in preset_names():
        table = tomllib.loads((_PRESETS / f"{source}.toml").read_text("utf-8"))
        return _overlay(_read(table.pop("extends"), {}, ()) if "extends" in table else {}, table)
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
    if "extends" in table:
        underlying = _read(str(table.pop("extends")), underlying, (*extended_by, path))
    _check_keys(table, Config, source, "")
    table = _overlay(underlying, table)
    _checked(table, source)
    return table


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
        ("special", "tokens"): "special_tokens",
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
        if isinstance(value, dict) and key in _sections(schema):
            _check_keys(value, _sections(schema)[key], source, f"{prefix}{key}.")


def _checked(table: _Table, source: str) -> Config:
    try:
        config = msgspec.convert(table, Config)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        place = place.rstrip("`")
        where = f"{source}, {place}" if place else source
        raise UsageError(f"In {where}: {problem}.{_choices(place, problem)}") from error
    for pattern in config.words.patterns:
        _check_pattern(pattern)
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
