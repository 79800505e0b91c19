"""Turning a field into what `--where` compares: a text, a number, a truth value, a time or a length."""

import contextlib
import decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from beamtok.configs.conditions import Kind, parse_period
from beamtok.readers.documents import COMPARED_TYPES, BadRecord, is_valid

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
_TRUTHS = {"true": True, "false": False, "1": True, "0": False}
_NAMES = {
    "text": "text",
    "number": "a number",
    "truth": "true or false",
    "time": "a date that starts with its year",
}


def compared_column(column: pa.Array, kind: Kind) -> pa.Array | None:
    """Return None if the values need a closer look."""
    given, wanted, types = column.type, COMPARED_TYPES[kind], pa.types
    is_text, is_number = given in _TEXT_TYPES, types.is_integer(given) or types.is_floating(given)
    with contextlib.suppress(pa.ArrowInvalid):
        if kind == "length" and (types.is_list(given) or types.is_large_list(given)):
            return pc.list_value_length(column).cast(wanted)
        if kind == "length" and is_text and is_valid(column):
            return pc.utf8_length(column.cast(pa.string())).cast(wanted)
        if kind == "time" and (types.is_timestamp(given) or types.is_date(given)):
            return column.cast(wanted, safe=False)
        if kind == "time" and is_text:  # Arrow takes times with a zone, or times without one.
            with contextlib.suppress(pa.ArrowInvalid):
                return column.cast(wanted)
            return column.cast(pa.timestamp("us", "UTC")).cast(wanted)
        is_castable = {"text": is_text or types.is_integer(given), "number": is_number}
        if is_castable.get(kind) or (kind == "truth" and given == wanted):
            return column.cast(wanted)
    return None


def compared_value(value: Any, path: str, kind: Kind) -> Any:
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    is_nested = isinstance(value, list | dict)
    with contextlib.suppress(ValueError, KeyError, OverflowError):
        if kind == "length":
            return len(value if is_nested else str(value))
        if kind == "number" and isinstance(value, int | float | decimal.Decimal | str):
            return float(value)
        if kind == "truth":
            return _TRUTHS[str(value).strip().lower().removesuffix(".0")]
        if kind == "time" and (period := parse_period(str(value).strip())):
            return period[0]
        if kind == "text" and not is_nested:
            return (str(value).lower() if isinstance(value, bool) else str(value)).encode()
    shown = "a list or an object" if is_nested else repr(str(value)[:40])
    raise BadRecord(f'"{path}" is {shown}, and --where compares it with {_NAMES[kind]}')
