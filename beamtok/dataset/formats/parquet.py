"""Parquet shards. pyarrow writes them with empty lists for tokens, and we put in the real pages.

pyarrow works out and encodes two levels for every item of a list, which takes longer than tokenizing.
For rows of tokens the levels are a few runs. Each of our column chunks is two pages, in encodings
that every reader knows:

    dictionary page    the chunk's distinct values
    data page          repetition levels | definition levels | an index of whole bytes for each value

Whole bytes suit zstd. Ids are numbered as they first appear, so two bytes nearly always do, however
large the vocabulary is. That also compresses a tenth better than the ids themselves.
"""

import struct
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beamtok.arrays import Bytes, Int8s, Int32s, allocate
from beamtok.dataset.formats import parquet_metadata as metadata
from beamtok.dataset.formats.writers import Content, Writer
from beamtok.kernels import pages
from beamtok.ragged import Ragged
from beamtok.rows.finishing import ID_COLUMNS, PER_TOKEN, count_tokens, finish, for_trainers
from beamtok.tokenizers.post_processor import Padding

_CODEC, _LEVEL = "zstd", 1
_OUR_TYPES = [pa.list_(pa.field("element", each, False)) for each in (pa.int32(), pa.int8())]
# pyarrow gets a chunk whose values lie further apart than in any vocabulary, or that overfills a page.
_WIDEST_RANGE, _MOST_VALUES = 1 << 22, 1 << 28


class _Page(NamedTuple):
    header: bytes
    body: pa.Buffer
    unpacked_size: int  # With its header.


class _Chunk(NamedTuple):
    dictionary: _Page
    data: _Page
    levels: int


class ParquetWriter(Writer):
    def __init__(self, padding: Padding | None = None, *, compress: bool = True) -> None:
        """Only rows without tokens can do without compression."""
        self._compress = compress
        self._padding, self._sink = padding, pa.BufferOutputStream()
        self._file: pq.ParquetWriter | None = None
        self._chunks: list[dict[bytes, _Chunk]] = []  # By row group and column.
        self._rows = self._tokens = 0

    def write(self, rows: pa.RecordBatch) -> None:
        for group in map(for_trainers, finish(rows, self._padding)):
            self._file = self._file or self._open(group.schema)
            self._rows += len(group)
            self._tokens += count_tokens(group)
            if len(group):
                self._file.write_batch(self._without_tokens(group), row_group_size=len(group))

    def close(self) -> list[Content]:
        assert self._file
        self._file.close()
        file = memoryview(self._sink.getvalue())
        file = _with_chunks(file, self._chunks) if any(self._chunks) else file
        return [Content(".parquet", file, self._rows, self._tokens)]

    def _open(self, schema: pa.Schema) -> pq.ParquetWriter:
        return pq.ParquetWriter(
            self._sink,
            schema,
            compression=_CODEC if self._compress else None,
            compression_level=_LEVEL if self._compress else None,
            use_dictionary=["source", "group"],
            write_statistics=False,
            write_page_index=False,  # Its offsets would be wrong once the pages have moved.
        )

    def _without_tokens(self, group: pa.RecordBatch) -> pa.RecordBatch:
        self._chunks.append({})
        for place, field in enumerate(group.schema):
            is_ours = field.name in (*PER_TOKEN, *ID_COLUMNS, "labels") and field.type in _OUR_TYPES
            if is_ours and not field.nullable:
                rows = Ragged.from_arrow(group[place])
                if chunk := _encode(rows):
                    self._chunks[-1][field.name.encode()] = chunk
                    empty = Ragged(rows.values[:0], np.zeros_like(rows.offsets))
                    group = group.set_column(place, field, empty.to_lists())
        return group


def _encode(rows: Ragged) -> _Chunk | None:
    if not 0 < len(rows.values) <= _MOST_VALUES:
        return None
    lowest, highest = int(rows.values.min()), int(rows.values.max())
    if highest - lowest > _WIDEST_RANGE:
        return None
    levels, count = _levels(rows.lengths)
    data: bytes | Bytes
    if lowest == highest:  # As in most attention masks.
        run = _runs(np.array([len(rows.values)], np.int32), np.zeros(1, np.int8))
        dictionary, data = np.array([lowest], np.int32), levels + b"\x01" + run
    else:
        dictionary, data = _indexed(rows.values, lowest, highest + 1 - lowest, levels)
    of_dictionary = metadata.DictionaryPageHeader(
        num_values=len(dictionary), encoding=metadata.PLAIN
    )
    of_data = metadata.DataPageHeader(
        num_values=count,
        encoding=metadata.RLE_DICTIONARY,
        definition_level_encoding=metadata.RLE,
        repetition_level_encoding=metadata.RLE,
    )
    return _Chunk(
        _page(dictionary, type=metadata.DICTIONARY_PAGE, dictionary_page_header=of_dictionary),
        _page(data, type=metadata.DATA_PAGE, data_page_header=of_data),
        count,
    )


def _levels(lengths: Int32s) -> tuple[bytes, int]:
    """Encode and count the levels. An empty row takes one too.

    Repetition is 0 where a row starts and 1 within it. Definition is 1 for an item, else 0.
    """
    taken, is_filled = np.maximum(lengths, 1), lengths > 0
    spans = np.ones(2 * len(lengths), np.int32)
    spans[1::2] = taken - 1
    repetition = _runs(spans, np.tile(np.array([0, 1], np.int8), len(lengths)))
    changes = np.flatnonzero(np.diff(is_filled, prepend=not is_filled[0]))
    spans = np.add.reduceat(taken, changes, dtype=np.int32)
    definition = _runs(spans, is_filled[changes].view(np.int8))
    encoded = b"".join(struct.pack("<i", len(each)) + each for each in (repetition, definition))
    return encoded, int(spans.sum())


def _runs(lengths: Int32s, values: Int8s) -> bytes:
    out = allocate(pages.LONGEST_RUN * len(lengths), np.uint8)
    return out[: pages.write_runs(lengths, values, out)].tobytes()


def _indexed(values: np.ndarray, lowest: int, span: int, levels: bytes) -> tuple[Int32s, Bytes]:
    """Return the dictionary and the data page."""
    if span <= 256:  # As in every mask.
        page, room = _empty_page(levels, len(values), 1)
        np.subtract(values, lowest, out=room[: len(values)], casting="unsafe")
        return np.arange(lowest, lowest + span, dtype=np.int32), page
    dictionary, numbers = allocate(span, np.int32), allocate(span, np.int32)
    for width in (2, 3):
        page, room = _empty_page(levels, len(values), width)
        numbers.fill(-1)
        count = pages.index_values(values, lowest, numbers, dictionary, width, room)
        if count <= 256**width:
            break
    return dictionary[:count], page


def _empty_page(levels: bytes, count: int, width: int) -> tuple[Bytes, Bytes]:
    """Return a page with one bit-packed run, and the room for that run's indices."""
    groups = -(-count // 8)
    run = bytearray(_runs(np.array([groups], np.int32), np.zeros(1, np.int8))[:-1])
    run[0] |= 1  # Marks it as groups of eight indices, and not one that repeats.
    head = np.frombuffer(levels + bytes([8 * width]) + run, np.uint8)
    size = len(head) + 8 * groups * width
    page = allocate(size + pages.INDEX_SLACK, np.uint8)
    page[: len(head)], page[size - 8 * width :] = head, 0
    return page[:size], page[len(head) :]


def _page(content: Any, **fields: Any) -> _Page:
    size, body = memoryview(content).nbytes, pa.Codec(_CODEC, _LEVEL).compress(content)
    sizes = {"uncompressed_page_size": size, "compressed_page_size": len(body)}
    header = metadata.PageHeader(**sizes, **fields).to_bytes()
    return _Page(header, body, len(header) + size)


def _with_chunks(file: memoryview, chunks: list[dict[bytes, _Chunk]]) -> memoryview:
    """Lay the file out again, with our chunks in place of those that hold empty lists."""
    footer, size = metadata.Footer(file), len(metadata.MAGIC)
    pieces: list[Any] = [metadata.MAGIC]
    for group, ours in zip(footer.row_groups, chunks, strict=True):
        group.file_offset, group.total_byte_size = size, 0
        for column in (each.meta_data for each in group.columns):
            if chunk := ours.get(column.path_in_schema[0]):
                pieces += [*chunk.dictionary[:2], *chunk.data[:2]]
                _describe(column, chunk, size)
            else:
                start = column.dictionary_page_offset or column.data_page_offset
                pieces.append(file[start : start + column.total_compressed_size])
                column.data_page_offset += size - start
                column.dictionary_page_offset = column.dictionary_page_offset and size
            size += column.total_compressed_size
            group.total_byte_size += column.total_uncompressed_size
        group.total_compressed_size = size - group.file_offset
    pieces.append(footer.to_bytes())
    arrays = [np.frombuffer(piece, np.uint8) for piece in pieces]
    return np.concatenate(arrays, out=allocate(size + len(pieces[-1]), np.uint8)).data


def _describe(column: Any, chunk: _Chunk, start: int) -> None:
    sizes = [len(page.header) + len(page.body) for page in (chunk.dictionary, chunk.data)]
    column.encodings = [metadata.PLAIN, metadata.RLE, metadata.RLE_DICTIONARY]
    column.num_values, column.total_compressed_size = chunk.levels, sum(sizes)
    column.total_uncompressed_size = chunk.dictionary.unpacked_size + chunk.data.unpacked_size
    column.dictionary_page_offset, column.data_page_offset = start, start + sizes[0]
