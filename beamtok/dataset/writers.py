"""The formats of shards. Each is built in memory, so that a file is written whole or not at all."""

import abc
import struct
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beamtok.rows.finishing import finish
from beamtok.tokenizers.framing import Padding
from beamtok.tokenizers.ragged import Ragged

MEGATRON_HEADER = struct.Struct("<9sQBQQ")  # Magic, version, id type, sequences, documents + 1.
MEGATRON_TYPES = {8: "<u2", 4: "<i4"}
_ENCODINGS = {"input_ids": "BYTE_STREAM_SPLIT", "position_ids": "DELTA_BINARY_PACKED"}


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
            if "input_ids" in group.schema.names:
                self._tokens += len(group["input_ids"].values)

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
        )


class TextWriter(Writer):
    def __init__(self) -> None:
        self._lines: list[Ragged] = []

    def write(self, rows: pa.RecordBatch) -> None:
        self._lines.append(Ragged.from_arrow(rows["text"]).framed([], b"\n"))

    def close(self) -> list[Content]:
        lines = Ragged.concatenate(self._lines)
        return [Content(".txt", lines.values.data, len(lines))]


class MegatronWriter(Writer):
    """Megatron-LM's indexed dataset: all ids in a `.bin`, and where sequences lie in an `.idx`."""

    def __init__(self, vocab_size: int, shuffled: bool) -> None:
        self._type_code = 8 if vocab_size <= 1 << 16 else 4
        self._shuffled = shuffled
        self._sequences: list[Ragged] = []
        self._opens: list[np.ndarray] = []

    def write(self, rows: pa.RecordBatch) -> None:
        ids = Ragged.from_arrow(rows["input_ids"])
        self._sequences.append(
            Ragged(ids.values.astype(MEGATRON_TYPES[self._type_code]), ids.offsets)
        )
        self._opens.append((rows["index"].to_numpy() == 0) | self._shuffled)

    def close(self) -> list[Content]:
        ids = Ragged.concatenate(self._sequences)
        documents = np.union1d(np.flatnonzero(np.concatenate(self._opens)), [0, len(ids)])
        index = (
            MEGATRON_HEADER.pack(b"MMIDIDX\0\0", 1, self._type_code, len(ids), len(documents)),
            ids.lengths.astype("<i4").tobytes(),
            (ids.offsets[:-1].astype("<i8") * ids.values.itemsize).tobytes(),
            documents.astype("<i8").tobytes(),
        )
        return [
            Content(".bin", ids.values.view(np.uint8).data, len(ids), len(ids.values)),
            Content(".idx", b"".join(index)),
        ]


def read_megatron(ids: bytes, index: bytes) -> Ragged:
    _, _, type_code, sequences, _ = MEGATRON_HEADER.unpack_from(index)
    offsets = np.append(0, np.frombuffer(index, "<i4", sequences, MEGATRON_HEADER.size).cumsum())
    return Ragged(
        np.frombuffer(ids, MEGATRON_TYPES[type_code]).astype(np.int32), offsets.astype(np.int32)
    )
