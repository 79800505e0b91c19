"""Taking the wanted fields from records: a column at a time if all is well, else one by one."""

import contextlib
import functools
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from beamtok.configs.schema import Config, Input
from beamtok.readers.compared import compared_column, compared_value
from beamtok.readers.documents import (
    BadRecord,
    Batch,
    Field,
    ReadOptions,
    Reject,
    is_valid,
)
from beamtok.readers.formats.arrow_values import Nanoseconds, as_records, restorer
from beamtok.readers.formats.chat_records import all_fields, is_preference, read_chat
from beamtok.readers.listing.sources import Source

_KINDS = {
    dict: "an object",
    list: "a list",
    bool: "true or false",
    int: "a number",
    float: "a number",
}
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())


EMPTY = object()  # The value of a record that holds nothing, but must be counted.


class Record(NamedTuple):
    position: int
    value: Any  # Or the BadRecord that parsing met.
    content: bytes | None = None  # As it stood in the file, for formats that have such a thing.


def look_up(record: Any, path: str) -> Any:
    """Follow a dotted path, unless a key has the dots in it. Return None for a missing field."""
    if not isinstance(record, dict):
        return None
    outer, _, inner = path.partition(".")
    value = record.get(path)
    return look_up(record.get(outer), inner) if value is None and inner else value


def paths_in(record: Any, prefix: str = "") -> Iterator[str]:
    """Yield the dotted path of every field that is not itself an object with fields."""
    for key, value in record.items() if isinstance(record, dict) else ():
        if isinstance(value, dict) and value:
            yield from paths_in(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}"


def wanted_paths(options: ReadOptions) -> list[str]:
    """Return the path of every field that the job may look up."""
    settings = options.config.input
    return [field.path for field in options.fields] + all_fields(settings) * settings.chat


def with_preference(config: Config, records: list[Any]) -> Config:
    """Read chats as preferences if any of these records is one, unless the settings say."""
    settings = config.input
    if settings.chat and settings.preference is None:
        fields = (functools.partial(look_up, record) for record in records)
        if any(is_preference(field, settings) for field in fields):
            return replace(config, input=replace(settings, preference=True))
    return config


def whole_columns(table: pa.RecordBatch, options: ReadOptions) -> dict[str, pa.Array] | None:
    """Return the fields' columns, or None if some record needs a closer look."""
    if options.config.input.chat:
        return None
    found = dict(zip(table.schema.names, table.columns, strict=True))
    columns = {}
    for field in options.fields:
        filled = [each for each in _columns_at(found, field.path) if each.null_count < len(each)]
        column = filled[0] if filled else pa.nulls(len(table), field.type)
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if field.compared_as:
            column = compared_column(column, field.compared_as)
        if len(filled) > 1 or column is None or not (field.compared_as or _fits(column, field)):
            return None
        try:
            columns[field.column] = column.cast(field.column_type)
        except pa.ArrowInvalid:
            return None
    return columns if all(map(is_valid, columns.values())) else None


def records_of(table: pa.RecordBatch, options: ReadOptions) -> list[Any]:
    """A chat's fields are given as they were before they were stored, since they become text."""
    records, settings = as_records(table), options.config.input
    of_chats = {path.partition(".")[0] for path in all_fields(settings)} if settings.chat else ()
    for field in (field for field in table.schema if field.name in of_chats):
        restore = restorer(field.type)
        for record in records:
            record[field.name] = restore(record[field.name])
    return records


def one_by_one(
    records: Iterable[Record], source: Source, offset: int, options: ReadOptions
) -> Batch:
    positions, rows, rejects = [], [], []
    for position, value, content in records:
        try:
            rows.append(_values(value, options))
            positions.append(position)
        except BadRecord as fault:
            if content is None:
                content = _as_json(value).encode(errors="backslashreplace")
            rejects.append(Reject.of(source.name, position, str(fault), content))
    columns = {
        field.column: [row[index] for row in rows] for index, field in enumerate(options.fields)
    }
    return options.batch(source, offset, np.array(positions, np.int64), columns, rejects)


def _columns_at(columns: Mapping[str, pa.Array], path: str) -> Iterator[pa.Array]:
    """Yield each column that `look_up` would try."""
    if path in columns:
        yield columns[path]
    outer, _, inner = path.partition(".")
    if inner and outer in columns and pa.types.is_struct((struct := columns[outer]).type):
        names = [field.name for field in struct.type]
        yield from _columns_at(dict(zip(names, struct.flatten(), strict=True)), inner)


def _fits(column: pa.Array, field: Field) -> bool:
    if field.required:
        return column.type in _TEXT_TYPES and not column.null_count
    if field.type == pa.string():
        return column.type in _TEXT_TYPES or bool(pa.types.is_integer(column.type))
    return bool(column.type == field.type)


def _values(record: Any, options: ReadOptions) -> list[Any]:
    if isinstance(record, BadRecord):
        raise record
    if record is EMPTY:
        return [b"" if field.required else None for field in options.fields]
    if not isinstance(record, dict):
        raise BadRecord("the record is not a JSON object")
    settings = options.config.input
    return [
        _chat(record, settings)
        if settings.chat and field.column == "text"
        else _converted(look_up(record, field.path), field)
        for field in options.fields
    ]


def _converted(value: Any, field: Field) -> Any:
    if value is None:
        if field.required:
            raise BadRecord(f'"{field.path}" is missing or null')
        return None
    if field.compared_as:
        return compared_value(value, field.path, field.compared_as)
    if field.type != pa.string():
        if isinstance(value, str) and field.type == pa.int64():
            value = value.removesuffix(".0")  # As pandas writes a column that has gaps.
        # Arrow would make true of any number but 0.
        if field.type != pa.bool_() or not isinstance(value, int | float) or value in (0, 1):
            with contextlib.suppress(pa.ArrowException, OverflowError, UnicodeError):
                scalar = value.scalar if isinstance(value, Nanoseconds) else pa.scalar(value)
                return scalar.cast(field.type)
        raise BadRecord(
            f'"{field.path}" is not of type {field.type}; keep it as {field.path}:string'
        )
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    if field.required and not isinstance(value, str):
        raise BadRecord(
            f'"{field.path}" is {_KINDS.get(type(value), "something else")}, not a string'
        )
    try:
        return (_as_json(value) if isinstance(value, dict | list | bool) else str(value)).encode()
    except UnicodeEncodeError:
        raise BadRecord(
            f'"{field.path}" holds invalid UTF-8 or a lone surrogate; check --encoding'
        ) from None


def _chat(record: Mapping[str, Any], settings: Input) -> bytes:
    try:
        return read_chat(functools.partial(look_up, record), settings).to_json()
    except UnicodeEncodeError:
        raise BadRecord("it holds invalid UTF-8 or a lone surrogate; check --encoding") from None


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
