"""Parquet, a few megabytes of rows at a time."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beamtok import storage
from beamtok.errors import InputError
from beamtok.readers.documents import Batch, Extent, Reading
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
    try:
        records: list[Any] = table.to_pylist()
    except UnicodeDecodeError:
        rows = (table.slice(row, 1) for row in range(len(table)))
        records = [_as_record(row) for row in rows]
    return records


def _as_record(row: pa.RecordBatch) -> dict[str, Any]:
    """Give a field that holds invalid UTF-8 as bytes, so that only its own record is rejected."""
    record = {}
    for name, column in zip(row.schema.names, row.columns, strict=True):
        try:
            record[name] = column[0].as_py()
        except UnicodeDecodeError:
            is_nested = pa.types.is_nested(column.type)
            record[name] = b"\xff" if is_nested else column.cast(pa.large_binary())[0].as_py()
    return record
