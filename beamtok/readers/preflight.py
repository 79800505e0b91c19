"""Looking at the start of the input, to catch a wrong field or format before the job starts."""

import contextlib
import itertools
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from beamtok.configs.schema import Config
from beamtok.errors import InputError, UsageError, suggestion
from beamtok.readers import streams
from beamtok.readers.delimited import delimited_records
from beamtok.readers.documents import Reading
from beamtok.readers.json_files import sample_json
from beamtok.readers.parquet import sample_parquet
from beamtok.readers.records import Fault, look_up, paths_in
from beamtok.readers.sources import Source

_FILES_PER_KIND = 8
_TYPES = {"string": "string", "int": "int64", "float": "double", "bool": "bool"}


def inspect_sources(sources: Sequence[Source], config: Config) -> Reading:
    """Check the first few files of each INPUT and format, and settle the kept columns' types."""
    settings = config.input
    declared = dict(name.partition(":")[::2] for name in settings.keep_columns)
    if unknown := set(declared.values()) - {"", *_TYPES}:
        raise UsageError(
            f"A kept column cannot have the type {min(unknown)}. {suggestion(min(unknown), _TYPES)}"
        )
    bare = Reading(config, dict.fromkeys(declared, "string"))
    records: list[Any] = []
    stored_types: dict[str, pa.DataType] = {}
    kinds = sorted(
        (source for source in sources if source.size),
        key=lambda source: (source.input, source.format),
    )
    for _, alike in itertools.groupby(kinds, lambda source: (source.input, source.format)):
        for source in itertools.islice(alike, _FILES_PER_KIND):
            schema, sample = _sample(source, bare)
            _check_text(source, sample, config)
            records += sample
            stored_types = dict(zip(schema.names, schema.types, strict=True)) | stored_types
    known = {path for record in records for path in paths_in(record)} | stored_types.keys()
    named_id = [settings.id_field] * (settings.id_field != "id")
    for path in filter(None, [*declared, settings.group_by, *named_id]):
        if path not in known and all(look_up(record, path) is None for record in records):
            raise InputError(
                f'The first records have no field "{path}". {_fields_hint(path, known)}'
            )
    kept = {
        path: _TYPES.get(given)
        or _type_of(stored_types.get(path), [look_up(record, path) for record in records])
        for path, given in declared.items()
    }
    return Reading(config, kept, coordinates=any(source.format == "fasta" for source in sources))


def _sample(source: Source, reading: Reading) -> tuple[pa.Schema, list[Any]]:
    if source.format == "parquet":
        return sample_parquet(source)
    encoding, sample = reading.config.input.encoding, []
    with streams.open_text(source, encoding) as stream:
        if source.format in ("json", "jsonl"):
            sample = sample_json(stream, source, encoding)
        elif source.format in ("csv", "tsv"):
            sample = [
                record.value
                for record in itertools.islice(delimited_records(stream, source, reading), 100)
            ]
        else:
            streams.check_opening(source, stream.read(streams.BEHIND))
    return pa.schema([]), sample


def _check_text(source: Source, sample: list[Any], config: Config) -> None:
    settings = config.input
    if source.format in ("text", "fasta") and (settings.chat or settings.pair_field):
        raise InputError(
            f"{source.path} is {source.format}, which has no fields for chats or pairs. Give "
            "--format."
        )
    objects = [record for record in sample if isinstance(record, dict)]
    if len(sample) > 1 and not objects:
        cause = sample[0] if isinstance(sample[0], Fault) else "the record is not a JSON object"
        raise InputError(
            f"{source.path} has no usable {source.format} record at its start: {cause}. Check "
            "--format."
        )
    wanted = {
        "--text-field": [settings.text_field],
        "--pair-field": [settings.pair_field or settings.text_field],
    }
    if settings.chat:
        wanted = {"--messages-field": [settings.messages_field, settings.prompt_field]}
    known = {path for record in objects for path in paths_in(record)}
    for option, paths in wanted.items():
        if objects and not known & {*paths}:
            raise InputError(
                f'{source.path} has no field "{paths[0]}". {_fields_hint(paths[0], known)} Give '
                f"{option}."
            )


def _fields_hint(path: str, known: set[str]) -> str:
    if not known:
        return "Only JSON, Parquet, CSV and TSV records have fields."
    return f"The fields are: {', '.join(sorted(known, key=lambda name: (name.casefold() != path.casefold(), name))[:40])}."


def _type_of(stored: pa.DataType | None, values: list[Any]) -> str:
    """Keep numbers, truth values and times. Anything else becomes a string, of JSON if need be."""
    with contextlib.suppress(ValueError):
        if stored is not None and pa.types.is_primitive(stored) and stored != pa.null():
            return str(pa.type_for_alias(str(stored)))
    kinds = frozenset(map(type, values)) - {type(None)}
    by_kinds = {(bool,): "bool", (int,): "int64", (float,): "double", (int, float): "double"}
    return next((alias for each, alias in by_kinds.items() if kinds == frozenset(each)), "string")
