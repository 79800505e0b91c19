"""Looking at the start of the input, to catch a wrong field or format before the job starts."""

import contextlib
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from beamtok.configs.conditions import ORDERINGS, Condition
from beamtok.configs.schema import Config, Input
from beamtok.errors import InputError, UsageError, suggestion
from beamtok.readers import streams
from beamtok.readers.compared import compared_value
from beamtok.readers.documents import BadRecord, ReadOptions
from beamtok.readers.formats import chat_records
from beamtok.readers.formats.arrow import sample_arrow
from beamtok.readers.formats.delimited import delimited_records
from beamtok.readers.formats.json_files import json_records
from beamtok.readers.formats.parquet import sample_parquet
from beamtok.readers.formats.wet import sample_wet
from beamtok.readers.listing.sources import Source
from beamtok.readers.listing.suffixes import DNA_FORMATS, UNREADABLE
from beamtok.readers.records import EMPTY, look_up, paths_in, with_preference

_FILES_PER_KIND, _RECORDS_PER_FILE, _FIELDS_SHOWN = 8, 100, 40
_TYPES = {"string": "string", "int": "int64", "float": "double", "bool": "bool"}
_SAMPLERS = {"parquet": sample_parquet, "arrow": sample_arrow, "wet": sample_wet}
_NOT_PROSE = {  # Formats that are valid text, by how they start.
    rb"WARC/\d\.\d+\r?\n": "looks like WARC or WET, but is not named so. Give --format wet",
    rb"@.*\n[A-Za-z.]+\r?\n\+.*\n[!-~]+\r?(\n@|\s*\Z)": (
        "looks like FASTQ, but is not named so. Give --format fastq"
    ),
    rb"%PDF-\d": UNREADABLE[".pdf"],
    rb"\{\\rtf1": UNREADABLE[".rtf"],
    rb">.*\n[ACGTUNacgtun]{20,}\r?\n": "looks like FASTA, but is not named so. Give --format fasta",
    rb"version https://git-lfs\.": "is a Git LFS pointer. Fetch the file with `git lfs pull`",
}


def inspect_sources(sources: Sequence[Source], config: Config) -> ReadOptions:
    """Check the first few files of each INPUT and format, and settle what the settings leave open."""
    settings = config.input
    declared = declared_types(settings)
    bare = ReadOptions(config, dict.fromkeys(declared, "string"))
    on_fields = bare.field_conditions
    records: list[Any] = []
    stored_types: dict[str, pa.DataType] = {}
    for alike in _first_of_each_kind(sources):
        samples = []
        for source in alike:
            schema, sample = _sample(source, bare)
            if len(sample) > 1:  # A file's only record may simply be a bad one.
                _check_records(source, sample, settings)
            for condition in on_fields:
                _check_spelling(condition.path, source, sample)
            samples += sample
            stored_types = dict(zip(schema.names, schema.types, strict=True)) | stored_types
        _check_records(alike[0], samples, settings)
        for condition in on_fields if samples or alike[0].format in ("text", *DNA_FORMATS) else ():
            _check_compared(condition, alike[0], samples)
        records += samples
    named_id = settings.id_field if settings.id_field != Input().id_field else None
    for path in filter(
        None, [*declared, settings.group_by, named_id, *(each.path for each in on_fields)]
    ):
        if path not in stored_types and not _has_field(records, path):
            raise InputError(f'The first records have no field "{path}". {_hint(path, records)}')
    kept = {
        path: given
        or _type_of(stored_types.get(path), [look_up(record, path) for record in records])
        for path, given in declared.items()
    }
    coordinates = any(source.format in DNA_FORMATS for source in sources)
    return ReadOptions(with_preference(config, records), kept, coordinates)


def declared_types(settings: Input) -> dict[str, str | None]:
    """Return the Arrow type of each kept column, if the settings give one."""
    declared = dict(name.partition(":")[::2] for name in settings.keep_columns)
    if unknown := set(declared.values()) - {"", *_TYPES}:
        raise UsageError(
            f"A kept column cannot have the type {min(unknown)}. {suggestion(min(unknown), _TYPES)}"
        )
    return {path: _TYPES.get(given) for path, given in declared.items()}


def _first_of_each_kind(sources: Sequence[Source]) -> list[list[Source]]:
    kinds = defaultdict(list)
    for source in sources:
        if source.size:
            kinds[source.input, source.format].append(source)
    return [alike[:_FILES_PER_KIND] for alike in kinds.values()]


def _sample(source: Source, options: ReadOptions) -> tuple[pa.Schema, list[Any]]:
    if source.format in _SAMPLERS:
        return _SAMPLERS[source.format](source, options)
    with streams.open_text(source, options.config.input.encoding) as stream:
        if source.format in ("text", *DNA_FORMATS):
            _check_plain(source, stream.read(streams.AHEAD), options.config.input)
            return pa.schema([]), []
        read = delimited_records if source.format in ("csv", "tsv") else json_records
        records = (each for each in read(stream, source, options) if each.value is not EMPTY)
        sample = []
        for record in itertools.islice(records, _RECORDS_PER_FILE):
            sample.append(record.value)
            if _is_enough_to_check(record.value, options):  # Further records may be huge.
                break
        return pa.schema([]), sample


def _is_enough_to_check(record: Any, options: ReadOptions) -> bool:
    settings = options.config.input
    text_alone = len(options.fields) == 2 and settings.id_field == Input().id_field
    return (
        text_alone and not settings.chat and isinstance(look_up(record, settings.text_field), str)
    )


def _check_plain(source: Source, opening: bytes, settings: Input) -> None:
    streams.check_opening(source, opening[: streams.BEHIND])
    if settings.chat or settings.pair_field:
        raise InputError(
            f"{source.path} is {source.format}, which has no fields for chats or pairs. Give "
            "--format."
        )
    if source.format == "text" and not settings.format:
        for start, advice in _NOT_PROSE.items():
            if re.match(start, opening):
                raise InputError(
                    f"{source.path} {advice}, or give --format text to read it as it stands."
                )
    first_record = None
    with contextlib.suppress(ValueError, RecursionError):
        first_record = json.loads(opening.partition(b"\n")[0])
    if not settings.format and isinstance(look_up(first_record, settings.text_field), str):
        raise InputError(
            f"{source.path} looks like JSON Lines, but is not named so. Give --format jsonl, or "
            "--format text to read it as it stands."
        )


def _check_records(source: Source, records: list[Any], settings: Input) -> None:
    """Raise if none of the records is of any use."""
    if not any(isinstance(record, dict) for record in records):
        if len(records) > 1:
            cause = records[0] if isinstance(records[0], BadRecord) else "it is not a JSON object"
            raise InputError(
                f"{source.path} has no usable {source.format} record at its start: {cause}. "
                "Check --format."
            )
    elif not settings.chat:
        _check_text(source, records, settings.text_field, "--text-field")
        if settings.pair_field:
            _check_text(source, records, settings.pair_field, "--pair-field")
    elif not _has_field(records, *(fields := chat_records.opening_fields(settings))):
        raise _lacks(source, records, "field", fields[0], "--messages-field or --prompt-field")


def _check_text(source: Source, records: list[Any], path: str, option: str) -> None:
    if not _has_field(records, path):
        is_chat = _has_field(records, *chat_records.opening_fields(Input()))
        raise _lacks(source, records, "field", path, f"--chat or {option}" if is_chat else option)
    kinds = {type(look_up(record, path)) for record in records} - {type(None)}
    if kinds and not kinds & {str, bytes}:
        raise _lacks(source, records, "strings in", path, option)


def _check_compared(condition: Condition, source: Source, records: list[Any]) -> None:
    """Keep a condition that was meant for one INPUT from quietly dropping all of another."""
    path, given = condition.path, condition.given.strip()
    if not condition.keeps_missing and not _has_field(records, path):
        remedy = f'To keep documents that lack it, write "{given} or missing".'
        if path.casefold() in ("len", "length", "text_length"):
            remedy = "For the length of the text, write len(text)."
        raise InputError(f'{source.path} has no field "{path}". {_hint(path, records)} {remedy}')
    values = [value for record in records if (value := look_up(record, path)) is not None]
    faults = list(filter(None, (_fault(value, condition) for value in values)))
    if values and len(faults) == len(values):
        remedy = "Write a year as 2023-01, and put a value in quotes to compare it as text."
        if isinstance(values[0], list | dict):
            remedy = f"Test len({path}), or a field inside it, or filter with a function."
        raise InputError(f"In {source.path}, {faults[0]}. {remedy}")
    orders_text = condition.operator in ORDERINGS and condition.kind == "text"
    if orders_text and values and all(isinstance(value, int | float) for value in values):
        raise InputError(
            f'In {source.path}, "{path}" is a number, but --where {given!r} compares it with text. '
            "Give a number, without quotes."
        )


def _fault(value: Any, condition: Condition) -> BadRecord | None:
    try:
        compared_value(value, condition.path, condition.kind)
    except BadRecord as fault:
        return fault
    return None


def _check_spelling(path: str, source: Source, records: list[Any]) -> None:
    known = {each for record in records for each in paths_in(record)}
    if path not in known and (
        alike := [each for each in known if each.casefold() == path.casefold()]
    ):
        raise InputError(
            f'{source.path} has no field "{path}", but has "{min(alike)}". Spell it alike in --where '
            "and in every file."
        )


def _lacks(source: Source, records: list[Any], what: str, path: str, option: str) -> InputError:
    return InputError(
        f'{source.path} has no {what} "{path}". {_hint(path, records)} Give {option}.'
    )


def _has_field(records: list[Any], *any_of: str) -> bool:
    places = itertools.product(any_of, records)
    return any(look_up(each, path) is not None or path in paths_in(each) for path, each in places)


def _hint(path: str, records: list[Any]) -> str:
    known = {each for record in records for each in paths_in(record)}
    if not known:
        return "Only JSON, Parquet, Arrow, CSV, TSV and WET records have fields."
    likeliest_first = sorted(known, key=lambda name: (name.casefold() != path.casefold(), name))
    return f"The fields are: {', '.join(likeliest_first[:_FIELDS_SHOWN])}."


def _type_of(stored: pa.DataType | None, values: list[Any]) -> str:
    """Keep numbers, truth values and times. Anything else becomes a string, of JSON if need be."""
    with contextlib.suppress(ValueError):
        if stored is not None and pa.types.is_primitive(stored) and stored != pa.null():
            return str(pa.type_for_alias(str(stored)))
    kinds = frozenset(map(type, values)) - {type(None)}
    by_kinds = {(bool,): "bool", (int,): "int64", (float,): "double", (int, float): "double"}
    return next((alias for each, alias in by_kinds.items() if kinds == frozenset(each)), "string")
