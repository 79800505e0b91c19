"""Arrow's values as Python's, the same whether or not pandas can be imported."""

import contextlib
import dataclasses
import datetime
import json
import re
from collections.abc import Callable
from typing import Any

import pyarrow as pa

_SECONDS = re.compile(r"(\d:\d\d:\d\d)(\.\d{6})?")


@dataclasses.dataclass(frozen=True)
class Nanoseconds:
    """A time or duration that is finer than Python's. Arrow would hand it to pandas, or refuse."""

    scalar: pa.Scalar

    def __str__(self) -> str:
        """Write it as Python writes its own, with three more digits where they are not zero."""
        kind = self.scalar.type
        if pa.types.is_timestamp(kind):
            coarser = pa.timestamp("us", kind.tz)
        else:
            coarser = pa.duration("us") if pa.types.is_duration(kind) else pa.time64("us")
        micro, nano = divmod(self.scalar.value, 1000)
        text = str(pa.scalar(micro, coarser).as_py())
        if not nano:
            return text
        return _SECONDS.sub(lambda time: f"{time[1]}{time[2] or '.000000'}{nano:03}", text, count=1)


def as_records(table: pa.RecordBatch) -> list[Any]:
    columns = dict(zip(table.schema.names, map(_as_values, table.columns), strict=True))
    return [{name: values[row] for name, values in columns.items()} for row in range(len(table))]


def _as_values(column: pa.Array) -> list[Any]:
    if not _has_nanoseconds(column.type):
        with contextlib.suppress(ValueError, OverflowError):
            return list(column.to_pylist())
    if isinstance(column, pa.ExtensionArray):
        return _as_values(column.storage)
    if pa.types.is_dictionary(column.type):
        return _as_values(column.dictionary_decode())
    if pa.types.is_struct(column.type):
        records = as_records(pa.record_batch(column.flatten(), [each.name for each in column.type]))
        present = zip(records, column.is_valid().to_pylist(), strict=True)
        return [record if is_valid else None for record, is_valid in present]
    return [_as_value(cell) if cell.is_valid else None for cell in column]


def _as_value(cell: pa.Scalar) -> Any:
    """Give what Python cannot hold, such as invalid UTF-8 or the year 40000, in another form."""
    if pa.types.is_nested(cell.type):
        items = _as_values(cell.values)
        return [tuple(each.values()) for each in items] if pa.types.is_map(cell.type) else items
    if _has_nanoseconds(cell.type):
        return Nanoseconds(cell)
    with contextlib.suppress(ValueError, OverflowError):
        return cell.as_py()
    return cell.cast(pa.string() if pa.types.is_temporal(cell.type) else pa.binary()).as_py()


def _has_nanoseconds(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        return _has_nanoseconds(kind.storage_type)
    inner = (kind.field(number).type for number in range(kind.num_fields))
    return getattr(kind, "unit", None) == "ns" or any(map(_has_nanoseconds, inner))


def restorer(kind: pa.DataType) -> Callable[[Any], Any]:
    """Return a function that undoes what storing JSON in this type did to it, as far as it can."""
    if isinstance(kind, pa.JsonType):
        return _from_json
    if pa.types.is_struct(kind):  # It has every key that any row has, with null for the others.
        fields = [(field.name, restorer(field.type)) for field in kind]
        return _where(
            dict,
            lambda struct: {
                name: restore(struct[name]) for name, restore in fields if struct[name] is not None
            },
        )
    if pa.types.is_map(kind):
        of_item = restorer(kind.item_type)
        return _where(list, lambda pairs: {key: of_item(item) for key, item in pairs})
    if pa.types.is_nested(kind):
        of_value = restorer(kind.value_type)
        return _where(list, lambda values: list(map(of_value, values)))
    # Arrow's JSON reader takes the text of a date for a time.
    return _where(datetime.datetime, lambda time: time.isoformat().removesuffix("T00:00:00"))


def _where(kind: type, change: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: change(value) if isinstance(value, kind) else value


def _from_json(text: Any) -> Any:
    try:
        return json.loads(text)
    except TypeError, ValueError, RecursionError:  # Null, or a fault for the caller to find.
        return text
