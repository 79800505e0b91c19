"""How many bytes the rows of a Parquet row group come to once they are decoded.

The footer counts a dictionary's entry once, however many rows use it, and a shared prefix once. Only
a column that may hide such repeats is measured, because every worker that reads the file does it.
"""

import itertools
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from beamtok.arrays import Int64s

_MOST_ROWS = 32_768
_COMPARED_BYTES = 256  # Of each value, to tell whether it is a repeat.
_MOST_REPEATS = 256  # That a column may have and not be measured, up to one in 16 of its values.
_PROBE_BYTES, _WORST_PROBE_BYTES = 1 << 20, 256 << 20
_FEW_ROWS = 128  # To decode at a time when nothing better bounds their size.
_DICTIONARY_PAGE, _THRIFT_INT, _THRIFT_STRUCT = 2, 5, 12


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
