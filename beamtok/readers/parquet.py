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
    source, settings = extent.source, reading.config.input
    paths = [field.path for field in reading.fields]
    paths += [
        settings.messages_field,
        settings.prompt_field,
        settings.completion_field,
    ] * settings.chat
    with open_parquet(source.path) as file:
        names = [
            name
            for name in file.schema_arrow.names
            if name in paths or name in {path.split(".")[0] for path in paths}
        ]
        rows_before = bytes_before = 0
        for group in range(file.num_row_groups):
            rows, size = (
                (metadata := file.metadata.row_group(group)).num_rows,
                max(1, metadata.total_byte_size),
            )
            count = max(1, min(_MOST_ROWS, rows * reading.step(source) // size))
            offsets = {
                first: bytes_before + size * first // rows for first in range(0, rows, count)
            }
            wanted = {
                first
                for first in offsets
                if extent.wants_part(offsets[first] // reading.part_bytes(source))
            }
            first = 0
            for table in (
                file.iter_batches(count, [group], names, use_threads=False) if wanted else ()
            ):
                if (nominal := first // count * count) in wanted:
                    yield _batch(table, rows_before + first, source, offsets[nominal], reading)
                first += len(table)
                if first >= max(wanted) + count:
                    break
            rows_before, bytes_before = rows_before + rows, bytes_before + size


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
    except UnicodeDecodeError:  # As bytes, invalid text rejects only its own record.
        binary = {pa.string(): pa.binary(), pa.large_string(): pa.large_binary()}
        columns = [column.view(binary.get(column.type, column.type)) for column in table.columns]
        records = pa.record_batch(columns, table.schema.names).to_pylist()
    return records
