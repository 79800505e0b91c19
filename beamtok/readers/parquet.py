"""Parquet, a few megabytes of rows at a time."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beamtok import storage
from beamtok.errors import InputError
from beamtok.readers.documents import Batch
from beamtok.readers.reading import Extent, Reading
from beamtok.readers.records import Record, one_by_one, whole_columns
from beamtok.readers.sources import Source

_MOST_ROWS = 32_768


@contextlib.contextmanager
def open_parquet(path: str) -> Iterator[pq.ParquetFile]:
    with storage.store_for(path).open(path) as file:
        try:
            yield pq.ParquetFile(
                file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
            )
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise InputError(
                f"{path} is truncated or is not Parquet ({error}). Fetch it again."
            ) from error


def read_parquet(extent: Extent, reading: Reading) -> Iterator[Batch]:
    source = extent.source
    with open_parquet(source.path) as file:
        names = _wanted_columns(file.schema_arrow.names, reading)
        rows_before = bytes_before = 0
        for group in range(file.num_row_groups):
            metadata = file.metadata.row_group(group)
            rows, size = metadata.num_rows, max(1, metadata.total_byte_size)
            batch_rows = max(1, min(_MOST_ROWS, rows * reading.step(source) // size))
            offsets = [bytes_before + size * row // rows for row in range(0, rows, batch_rows)]
            wanted = [extent.wants_part(reading.part_at(source, offset)) for offset in offsets]
            tables = file.iter_batches(batch_rows, [group], names, use_threads=False)
            row = 0
            while row < rows and any(wanted[(number := row // batch_rows) :]):
                table = next(tables, None)
                if table is None:
                    raise pa.ArrowInvalid(f"row group {group} ends early")
                if wanted[number]:
                    yield _batch(table, rows_before + row, source, offsets[number], reading)
                row += len(table)
            rows_before, bytes_before = rows_before + rows, bytes_before + size


def _wanted_columns(names: list[str], reading: Reading) -> list[str]:
    settings = reading.config.input
    paths = {field.path for field in reading.fields}
    if settings.chat:
        paths |= {settings.messages_field, settings.prompt_field, settings.completion_field}
    paths |= {path.partition(".")[0] for path in paths}
    return [name for name in names if name in paths]


def sample_parquet(source: Source) -> tuple[pa.Schema, list[Any]]:
    with open_parquet(source.path) as file:
        first = next(file.iter_batches(16, use_threads=False), None)
        return file.schema_arrow, [] if first is None else _as_records(first)


def _batch(
    table: pa.RecordBatch, rows_before: int, source: Source, offset: int, reading: Reading
) -> Batch:
    positions = np.arange(len(table)) + rows_before + 1
    if columns := whole_columns(table, reading):
        return reading.batch(source, offset, positions, columns, [])
    return one_by_one(map(Record, positions.tolist(), _as_records(table)), source, offset, reading)


def _as_records(table: pa.RecordBatch) -> list[Any]:
    columns = dict(zip(table.schema.names, map(_as_values, table.columns), strict=True))
    return [{name: values[row] for name, values in columns.items()} for row in range(len(table))]


def _as_values(column: pa.Array) -> list[Any]:
    try:
        return list(column.to_pylist())
    except (ValueError, OverflowError):
        return [_as_value(column.slice(row, 1)) for row in range(len(column))]


def _as_value(cell: pa.Array) -> Any:
    """Give what Python cannot hold, such as invalid UTF-8 or nanoseconds, in another form."""
    with contextlib.suppress(ValueError, OverflowError):
        return cell[0].as_py()
    if pa.types.is_struct(cell.type):
        fields = zip(cell.type, cell.flatten(), strict=True)
        return {field.name: _as_value(inner) for field, inner in fields}
    if pa.types.is_nested(cell.type):
        return b"\xff"  # Not text either, so it rejects its record if the field is wanted.
    return cell.cast(pa.string() if pa.types.is_temporal(cell.type) else pa.binary())[0].as_py()
