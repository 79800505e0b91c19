"""The formats of shards. Each is built in memory, so that a file is written whole or not at all."""

import abc
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from beamtok.ragged import Ragged
from beamtok.rows.finishing import ID_COLUMNS, count_tokens, finish
from beamtok.tokenizers.post_processor import Padding

_ENCODINGS = dict.fromkeys(ID_COLUMNS, "BYTE_STREAM_SPLIT") | {
    "position_ids": "DELTA_BINARY_PACKED"
}


class Content(NamedTuple):
    suffix: str
    data: bytes | memoryview
    rows: int = 0
    tokens: int = 0
    unpacked_size: int = 0


class Writer(abc.ABC):
    @abc.abstractmethod
    def write(self, rows: pa.RecordBatch) -> None: ...

    @abc.abstractmethod
    def close(self) -> list[Content]:
        """Return the files. At least one batch has been written."""


class ParquetWriter(Writer):
    def __init__(self, padding: Padding | None = None) -> None:
        self._padding, self._sink = padding, pa.BufferOutputStream()
        self._file: pq.ParquetWriter | None = None
        self._rows = self._tokens = 0

    def write(self, rows: pa.RecordBatch) -> None:
        for group in finish(rows, self._padding):
            self._file = self._file or self._open(group.schema)
            self._file.write_batch(group)
            self._rows += len(group)
            self._tokens += count_tokens(group)

    def close(self) -> list[Content]:
        assert self._file
        self._file.close()
        return [Content(".parquet", memoryview(self._sink.getvalue()), self._rows, self._tokens)]

    def _open(self, schema: pa.Schema) -> pq.ParquetWriter:
        encodings = {
            f"{name}.list.element": encoding
            for name, encoding in _ENCODINGS.items()
            if name in schema.names
        }
        return pq.ParquetWriter(
            self._sink,
            schema,
            compression="zstd",
            compression_level=1,
            use_dictionary=["source", "group"],
            column_encoding=encodings or None,
            write_statistics=False,
            data_page_version="2.0",
        )


class TextWriter(Writer):
    def __init__(self) -> None:
        self._lines: list[Ragged] = []

    def write(self, rows: pa.RecordBatch) -> None:
        self._lines.append(Ragged.from_arrow(rows["text"]).surrounded([], b"\n"))

    def close(self) -> list[Content]:
        lines = Ragged.concatenate(self._lines)
        return [Content(".txt", lines.values.data, len(lines))]
