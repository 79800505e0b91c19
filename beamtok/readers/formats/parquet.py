"""Parquet, a few megabytes of rows at a time."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beamtok import storage
from beamtok.errors import InputError
from beamtok.readers.documents import MAX_RECORD_BYTES, Batch
from beamtok.readers.formats import chat_records
from beamtok.readers.formats.arrow_values import as_records
from beamtok.readers.formats.parquet_sizes import batch_offsets
from beamtok.readers.listing.sources import Source
from beamtok.readers.options import FileTask, ReadOptions
from beamtok.readers.records import Record, one_by_one, records_of, whole_columns


@contextlib.contextmanager
def open_parquet(path: str) -> Iterator[tuple[pq.ParquetFile, BinaryIO]]:
    with storage.store_for(path).open(path) as file:
        try:
            options = {"pre_buffer": False, "page_checksum_verification": True}
            yield pq.ParquetFile(file, buffer_size=1 << 20, **options), file
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise InputError(
                f"{path} is truncated or is not Parquet ({error}). Fetch it again."
            ) from error


def read_parquet(task: FileTask, options: ReadOptions) -> Iterator[Batch]:
    source = task.source
    with open_parquet(source.path) as (file, raw):
        names = _wanted_columns(file.schema_arrow.names, options)
        leaves = _leaves(file, names)
        rows_before = bytes_before = 0
        for group in range(file.num_row_groups):
            _check_pages(file, group, leaves, source)
            rows = file.metadata.row_group(group).num_rows
            batch_rows, within = batch_offsets(file, raw, group, leaves, options.step(source))
            *offsets, bytes_before = (bytes_before + within).tolist()
            wanted = [task.wants_part(options.part_at(source, offset)) for offset in offsets]
            last = max(itertools.compress(itertools.count(), wanted), default=-1)
            tables = file.iter_batches(batch_rows, [group], names, use_threads=False)
            row = 0
            while row < rows and (number := row // batch_rows) <= last:
                table = next(tables, None)
                if table is None:
                    raise pa.ArrowInvalid(f"row group {group} ends early")
                if wanted[number]:
                    yield _batch(table, rows_before + row, source, offsets[number], options)
                row += len(table)
            rows_before += rows


def _leaves(file: pq.ParquetFile, names: list[str]) -> list[int]:
    """Return the numbers of the stored columns that make up these columns."""
    paths = enumerate(file.reader.column_paths)
    return [leaf for leaf, path in paths if path[0] in names]


def _check_pages(file: pq.ParquetFile, group: int, leaves: list[int], source: Source) -> None:
    """Refuse what the footer shows to be too long, before it is unpacked."""
    metadata = file.metadata.row_group(group)
    size = sum(metadata.column(leaf).total_uncompressed_size for leaf in leaves)
    if size > MAX_RECORD_BYTES * max(1, metadata.num_rows):
        raise _too_long(source, f"row group {group + 1}")


def _too_long(source: Source, place: str) -> InputError:
    return InputError(
        f"{source.path}, {place}: a record is over {MAX_RECORD_BYTES >> 20} MiB. Break it up."
    )


def _wanted_columns(names: list[str], options: ReadOptions) -> list[str]:
    settings = options.config.input
    paths = {field.path for field in options.fields}
    if settings.chat:
        paths |= {*chat_records.all_fields(settings)}
    paths |= {path.partition(".")[0] for path in paths}
    return [name for name in names if name in paths]


def sample_parquet(source: Source, options: ReadOptions) -> tuple[pa.Schema, list[Any]]:
    with open_parquet(source.path) as (file, _):
        leaves = _leaves(file, _wanted_columns(file.schema_arrow.names, options))
        if file.num_row_groups:
            _check_pages(file, 0, leaves, source)
        first = next(file.iter_batches(16, use_threads=False), None)
        return file.schema_arrow, [] if first is None else as_records(first)


def _batch(
    table: pa.RecordBatch, rows_before: int, source: Source, offset: int, options: ReadOptions
) -> Batch:
    positions = np.arange(len(table)) + rows_before + 1
    # A slice of a dictionary column would count all of the dictionary.
    plain = [column for column in table.columns if not pa.types.is_dictionary(column.type)]
    if sum(column.nbytes for column in plain) > MAX_RECORD_BYTES:
        for row, position in enumerate(positions):
            if sum(column.slice(row, 1).nbytes for column in plain) > MAX_RECORD_BYTES:
                raise _too_long(source, f"row {position}")
    if columns := whole_columns(table, options):
        return options.batch(source, offset, positions, columns, [])
    records = map(Record, positions.tolist(), records_of(table, options))
    return one_by_one(records, source, offset, options)
