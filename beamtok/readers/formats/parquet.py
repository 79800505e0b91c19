"""Parquet, a few megabytes of decoded rows at a time.

The footer does not give a row group's decoded size: it counts a dictionary's entry once, however many
rows use it, and a shared prefix once. Only a column that may hide such repeats is measured, because
every worker that reads the file does it.
"""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from beamtok import storage
from beamtok.arrays import Int64s
from beamtok.errors import InputError
from beamtok.readers.documents import MAX_RECORD_BYTES, Batch, FileTask, ReadOptions
from beamtok.readers.formats.arrow_values import as_records
from beamtok.readers.listing.sources import Source
from beamtok.readers.records import Record, one_by_one, records_of, wanted_paths, whole_columns
from beamtok.readers.streams import too_long

_MOST_ROWS = 32_768
_COMPARED_BYTES = 256  # Of each value, to tell whether it is a repeat.
_MOST_REPEATS = 256  # That a column may have and not be measured, up to one in 16 of its values.
_PROBE_BYTES, _WORST_PROBE_BYTES = 1 << 20, 256 << 20
_FEW_ROWS = 128  # To decode at a time when nothing better bounds their size.
_DICTIONARY_PAGE, _THRIFT_INT, _THRIFT_STRUCT = 2, 5, 12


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
        names, leaves = _wanted_columns(file, options)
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
                    _check_rows(table, rows_before + row, source)
                    yield table_batch(table, rows_before + row, source, offsets[number], options)
                row += len(table)
            rows_before += rows


def wanted_names(names: list[str], options: ReadOptions) -> list[str]:
    wanted = {name for path in wanted_paths(options) for name in (path, path.partition(".")[0])}
    return [name for name in names if name in wanted]


def _wanted_columns(file: pq.ParquetFile, options: ReadOptions) -> tuple[list[str], list[int]]:
    """Return their names, and the numbers of the stored columns that make them up."""
    names = wanted_names(file.schema_arrow.names, options)
    return names, [leaf for leaf, path in enumerate(file.reader.column_paths) if path[0] in names]


def _check_pages(file: pq.ParquetFile, group: int, leaves: list[int], source: Source) -> None:
    """Refuse what the footer shows to be too long, before it is unpacked."""
    metadata = file.metadata.row_group(group)
    size = sum(metadata.column(leaf).total_uncompressed_size for leaf in leaves)
    if size > MAX_RECORD_BYTES * max(1, metadata.num_rows):
        raise too_long(source, f"row group {group + 1}")


def sample_parquet(source: Source, options: ReadOptions) -> tuple[pa.Schema, list[Any]]:
    with open_parquet(source.path) as (file, _):
        _, leaves = _wanted_columns(file, options)
        if file.num_row_groups:
            _check_pages(file, 0, leaves, source)
        first = next(file.iter_batches(16, use_threads=False), None)
        return file.schema_arrow, [] if first is None else as_records(first)


def _check_rows(table: pa.RecordBatch, rows_before: int, source: Source) -> None:
    # A slice of a dictionary column would count all of the dictionary.
    plain = [column for column in table.columns if not pa.types.is_dictionary(column.type)]
    if sum(column.nbytes for column in plain) > MAX_RECORD_BYTES:
        for row in range(len(table)):
            if sum(column.slice(row, 1).nbytes for column in plain) > MAX_RECORD_BYTES:
                raise too_long(source, f"row {rows_before + row + 1}")


def table_batch(
    table: pa.RecordBatch, rows_before: int, source: Source, offset: int, options: ReadOptions
) -> Batch:
    positions = np.arange(len(table)) + rows_before + 1
    if columns := whole_columns(table, options):
        return options.batch(source, offset, positions, columns, [])
    records = map(Record, positions.tolist(), records_of(table, options), strict=True)
    return one_by_one(records, source, offset, options)


class _Dictionary(NamedTuple):
    entries: int
    size: int


def batch_offsets(
    file: pq.ParquetFile, raw: BinaryIO, group: int, leaves: list[int], step: int
) -> tuple[int, Int64s]:
    """Return how many rows make about `step` bytes, and each such batch's offset and then the end."""
    metadata = file.metadata.row_group(group)
    rows = metadata.num_rows
    # Some writers put the compressed size in the row group's own total.
    chunks = [metadata.column(leaf) for leaf in range(metadata.num_columns)]
    unmeasured = sum(chunk.total_uncompressed_size for chunk in chunks)
    curves = []
    for leaf in leaves:
        if rows and (curve := _measure(file, raw, group, leaf)):
            curves.append(curve)
            unmeasured -= chunks[leaf].total_uncompressed_size
    curves.append(([0, rows], [0, max(1, unmeasured)]))
    size = sum(sizes[-1] for _, sizes in curves)
    batch_rows = max(1, min(_MOST_ROWS, rows * step // size))
    while True:
        bounds = np.append(np.arange(0, rows, batch_rows), rows)
        offsets = np.sum([np.interp(bounds, *curve) for curve in curves], axis=0).astype(np.int64)
        if batch_rows == 1 or np.diff(offsets).max(initial=0) <= 2 * step:
            return batch_rows, offsets
        batch_rows //= 2


def _measure(
    file: pq.ParquetFile, raw: BinaryIO, group: int, leaf: int
) -> tuple[list[int], list[int]] | None:
    """Return some counts of rows and the bytes that they come to, or None if the footer will do."""
    metadata = file.metadata.row_group(group)
    chunk = metadata.column(leaf)
    if chunk.physical_type != "BYTE_ARRAY" or file.schema.column(leaf).converted_type == "DECIMAL":
        return None
    until, rest = None, 0
    if "DELTA_BYTE_ARRAY" in chunk.encodings:
        probe_rows = _FEW_ROWS
    else:
        dictionary = _dictionary(raw, chunk)
        repeats = chunk.num_values - dictionary.entries if dictionary else 0
        if not dictionary or repeats <= min(_MOST_REPEATS, chunk.num_values // 16):
            return None
        usual = _PROBE_BYTES * dictionary.entries // dictionary.size
        values = min(usual, max(_FEW_ROWS, _WORST_PROBE_BYTES // dictionary.size))
        probe_rows = max(1, min(_MOST_ROWS, values * metadata.num_rows // chunk.num_values))
        # A writer goes on in plain pages once its dictionary is full. An index takes under 4 bytes.
        rest = chunk.total_uncompressed_size - dictionary.size
        until = dictionary.entries if rest > 4 * chunk.num_values + (dictionary.size >> 4) else None
    counts, sizes, seen = [0], [0], set()
    for batch in file.reader.iter_batches(probe_rows, [group], [leaf], use_threads=False):
        strings = _strings(batch.column(0))
        counts.append(counts[-1] + len(batch))
        sizes.append(
            sizes[-1] + 4 * len(strings) + (pc.sum(pc.binary_length(strings)).as_py() or 0)
        )
        if until and counts[-1] < metadata.num_rows:
            # Counting too few distinct values only means measuring further.
            seen.update(pc.binary_slice(strings.drop_null(), 0, _COMPARED_BYTES).to_pylist())
            if len(seen) > until:
                return [*counts, metadata.num_rows], [*sizes, sizes[-1] + rest]
    return counts, sizes


def _strings(column: pa.Array) -> pa.Array:
    while pa.types.is_nested(column.type):
        column = column.flatten()[0] if pa.types.is_struct(column.type) else column.flatten()
    return column.cast(pa.large_binary())


def _dictionary(raw: BinaryIO, chunk: pq.ColumnChunkMetaData) -> _Dictionary | None:
    """Read the header of a column's dictionary page, which Arrow does not show."""
    if not any(encoding.endswith("DICTIONARY") for encoding in chunk.encodings):
        return None
    raw.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
    # Its type, its two sizes, perhaps a checksum, and then the number of entries.
    outer, inner = _thrift_numbers(raw.read(40))
    if len(outer) < 3 or outer[0] != _DICTIONARY_PAGE or min(outer[1], inner) <= 0:
        return None
    return _Dictionary(inner, outer[1])


def _thrift_numbers(header: bytes) -> tuple[list[int], int]:
    """Return the integers that open a struct, and the first one of the struct that follows them."""
    data, outer = iter(header), []
    while (kind := next(data, 0) & 15) == _THRIFT_INT:
        outer.append(_zigzag(data))
    has_inner = kind == _THRIFT_STRUCT and next(data, 0) & 15 == _THRIFT_INT
    return outer, _zigzag(data) if has_inner else 0


def _zigzag(data: Iterator[int]) -> int:
    number = 0
    for shift, byte in zip(itertools.count(0, 7), data):
        number |= (byte & 127) << shift
        if byte < 128:
            break
    return number >> 1 ^ -(number & 1)
