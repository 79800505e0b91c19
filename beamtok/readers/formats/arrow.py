"""Arrow's IPC files and streams, which Feather and `save_to_disk` write.

One record batch may be the whole file. So a local file is mapped, not read, and each record batch is
cut into slices by the sizes of its rows.
"""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beamtok import storage
from beamtok.arrays import Int64s
from beamtok.errors import InputError
from beamtok.readers.documents import MAX_RECORD_BYTES, Batch, FileTask, ReadOptions
from beamtok.readers.formats.arrow_values import as_records
from beamtok.readers.formats.parquet import table_batch, wanted_names
from beamtok.readers.listing.sources import Source
from beamtok.readers.streams import too_long

_FILE_MARK, _OLD_FEATHER, _END_OF_STREAM = b"ARROW1", b"FEA1", b"\xff\xff\xff\xff\0\0\0\0"
_SAMPLED_ROWS = 16
_MEASURED_ROWS = 1 << 18  # At a time.
_AS_BYTES = {
    pa.string(): pa.binary(),
    pa.large_string(): pa.large_binary(),
    pa.string_view(): pa.binary_view(),
}


def read_arrow(task: FileTask, options: ReadOptions) -> Iterator[Batch]:
    source, step = task.source, options.step(task.source)
    rows_before = bytes_before = 0
    with _opened(source) as file:
        for table in _tables(file, options):
            sizes = sum(map(_row_sizes, table.columns), np.zeros(len(table), np.int64))
            if sizes.max() > MAX_RECORD_BYTES:
                raise too_long(source, f"row {rows_before + sizes.argmax() + 1}")
            offsets = bytes_before + np.append(0, np.cumsum(sizes))
            firsts = np.flatnonzero(np.diff(offsets[:-1] // step, prepend=-1)).tolist()
            for start, end in itertools.pairwise([*firsts, len(table)]):
                if task.wants_part(options.part_at(source, offset := int(offsets[start]))):
                    rows = pa.concat_batches([table[start:end]])  # A copy, which outlives the map.
                    yield table_batch(rows, rows_before + start, source, offset, options)
            rows_before, bytes_before = rows_before + len(table), int(offsets[-1])


def sample_arrow(source: Source, options: ReadOptions) -> tuple[pa.Schema, list[Any]]:
    """Columns that are not wanted give only their names, since they may be huge once unpacked."""
    with _opened(source) as file:
        schema = _reader(file, []).schema
        tables = _tables(file, options)
        rows = (row for table in tables for row in as_records(table[:_SAMPLED_ROWS]))
        blank = dict.fromkeys(schema.names)
        return schema, [blank | row for row in itertools.islice(rows, _SAMPLED_ROWS)]


@contextlib.contextmanager
def _opened(source: Source) -> Iterator[Any]:
    path = source.path
    if source.compression:
        raise InputError(f"{path} is Arrow inside a {source.compression} file. Unpack it.")
    try:
        if storage.is_url(path) or storage.native(path) != path:
            opened: Any = storage.store_for(path).open(path)
        else:
            opened = pa.memory_map(path)
        with opened as file:
            if file.read(len(_OLD_FEATHER)) == _OLD_FEATHER:
                raise InputError(f"{path} is in version 1 of Feather. Save it in version 2.")
            yield file
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise InputError(
            f"{path} is truncated, damaged or not Arrow ({error}). Fetch it again."
        ) from error


def _reader(file: Any, columns: list[int]) -> Any:
    """It gives at least `columns`, or all if that is empty."""
    options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=columns)
    file.seek(0)
    if file.read(len(_FILE_MARK)) == _FILE_MARK:
        if isinstance(file, pa.MemoryMappedFile):  # To pick columns, Arrow would copy each batch.
            options.included_fields = []
        return pa.ipc.open_file(file, options=options)
    size = file.seek(0, 2)
    file.seek(max(0, size - len(_END_OF_STREAM)))
    if file.read() != _END_OF_STREAM:  # Arrow takes a stream that is cut between batches for whole.
        raise pa.ArrowInvalid("it lacks the mark that ends a stream")
    file.seek(0)
    return pa.ipc.open_stream(file, options=options)


def _tables(file: Any, options: ReadOptions) -> Iterator[pa.RecordBatch]:
    """Yield the wanted columns of all rows, checked, in slices that are not empty."""
    names = _reader(file, []).schema.names
    wanted = list(dict.fromkeys(wanted_names(names, options)))
    reader = _reader(file, sorted(map(names.index, wanted)))
    is_file = isinstance(reader, pa.ipc.RecordBatchFileReader)
    for table in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
        table = table.select(list(map(table.schema.names.index, wanted)))
        table.validate()
        for column in table.columns:  # Arrow trusts a file's offsets. Bad UTF-8 is one row's fault.
            column.view(_AS_BYTES.get(column.type, column.type)).validate(full=True)
        for number, field in enumerate(table.schema):  # Arrow cannot decode polars' categories.
            if pa.types.is_dictionary(field.type) and field.type.value_type == pa.string_view():
                decodable = pa.dictionary(field.type.index_type, pa.large_string())
                table = table.set_column(number, field.name, table[number].cast(decodable))
        for start in range(0, len(table), _MEASURED_ROWS):
            yield table[start : start + _MEASURED_ROWS]
    if not is_file and file.read(1):
        raise pa.ArrowInvalid("more follows the end of its stream")


def _row_sizes(column: pa.Array) -> Int64s:
    """Return about how many bytes each row has once it is decoded."""
    kind, sizes = column.type, np.full(len(column), 8, np.int64)
    if isinstance(column, pa.ExtensionArray):
        return _row_sizes(column.storage)
    if pa.types.is_struct(kind):
        return sum(map(_row_sizes, column.flatten()), sizes)
    if pa.types.is_dictionary(kind):
        inner = pa.array(_row_sizes(column.dictionary)).take(column.indices)
    elif kind in (pa.string_view(), pa.binary_view()):  # A view's first word is its length.
        views = np.frombuffer(column.buffers()[1] or b"", np.int32)[4 * column.offset :: 4]
        inner = pc.if_else(column.is_valid(), views[: len(column)], 0)
    elif kind in (*_AS_BYTES, *_AS_BYTES.values()):
        inner = pc.binary_length(column)
    elif isinstance(column, pa.ListArray | pa.LargeListArray) and len(column):
        bounds = column.offsets.to_numpy()
        totals = np.append(0, np.cumsum(_row_sizes(column.values[bounds[0] : bounds[-1]])))
        inner = pa.array(np.diff(totals[bounds - bounds[0]]))
    else:
        return sizes
    sizes += inner.fill_null(0).to_numpy()
    return sizes
