"""Megatron-LM's indexed dataset: all ids in a `.bin`, and where its sequences lie in an `.idx`.

After its header, the index has each sequence's length, each sequence's offset in bytes, and the
first sequence of each document, closed by the number of sequences.
"""

import io
import struct
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from beamtok.arrays import Flags, Int32s
from beamtok.dataset.formats.writers import Content, Writer
from beamtok.ragged import Ragged, offsets_of

_HEADER = struct.Struct("<9sQBQQ")  # Magic, version, id type, sequences, documents + 1.
_MAGIC, _VERSION = b"MMIDIDX\0\0", 1
_NARROW, _WIDE = np.dtype("<u2"), np.dtype("<i4")
_CODES: dict[np.dtype, int] = {_NARROW: 8, _WIDE: 4}  # Megatron's own.
_ID_TYPES = {code: id_type for id_type, code in _CODES.items()}


def id_type_for(vocab_size: int) -> np.dtype:
    return _NARROW if vocab_size <= 1 << 16 else _WIDE


def opens_document(rows: pa.RecordBatch, shuffled: bool) -> Flags:
    """A document's rows stay one document unless they are shuffled apart."""
    in_order = "index" in rows.schema.names and not shuffled
    return rows["index"].to_numpy() == 0 if in_order else np.ones(len(rows), bool)


class IndexWriter:
    """Writes an `.idx` piece by piece. Knowing the number of sequences, it knows where each goes."""

    def __init__(self, file: BinaryIO, id_type: np.dtype, sequences: int) -> None:
        self._file, self._id_type, self._expected = file, id_type, sequences
        self.sequences = self.documents = self.tokens = 0

    def add(self, lengths: Int32s, opens: Flags) -> None:
        offsets = self.tokens + np.cumsum(lengths, dtype=np.int64) - lengths
        numbers = self.sequences + np.arange(len(lengths))
        firsts = numbers[opens | (numbers == 0)]
        self._put(4 * self.sequences, lengths.astype("<i4"))
        offsets *= self._id_type.itemsize
        self._put(4 * self._expected + 8 * self.sequences, offsets.astype("<i8"))
        self._put(12 * self._expected + 8 * self.documents, firsts.astype("<i8"))
        self.sequences += len(lengths)
        self.documents += len(firsts)
        self.tokens += int(lengths.sum())

    def close(self) -> None:
        self._put(12 * self._expected + 8 * self.documents, np.array([self.sequences], "<i8"))
        self._file.seek(0)
        counts = self.sequences, self.documents + 1
        self._file.write(_HEADER.pack(_MAGIC, _VERSION, _CODES[self._id_type], *counts))

    def _put(self, place: int, values: np.ndarray) -> None:
        self._file.seek(_HEADER.size + place)
        self._file.write(values.tobytes())


class MegatronWriter(Writer):
    """Each row is a sequence."""

    def __init__(self, vocab_size: int, shuffled: bool) -> None:
        self._id_type, self._shuffled = id_type_for(vocab_size), shuffled
        self._sequences: list[Ragged] = []
        self._opens: list[Flags] = []

    def write(self, rows: pa.RecordBatch) -> None:
        ids = Ragged.from_arrow(rows["input_ids"])
        self._sequences.append(Ragged(ids.values.astype(self._id_type, copy=False), ids.offsets))
        self._opens.append(opens_document(rows, self._shuffled))

    def close(self) -> list[Content]:
        ids, file = Ragged.concatenate(self._sequences), io.BytesIO()
        index = IndexWriter(file, self._id_type, len(ids))
        index.add(ids.lengths, np.concatenate(self._opens))
        index.close()
        return [
            Content(".bin", ids.values.view(np.uint8).data, len(ids), len(ids.values)),
            Content(".idx", file.getvalue()),
        ]


def read_megatron(ids: bytes, index: bytes) -> Ragged:
    """Return the sequences, given the contents of a `.bin` and of its `.idx`."""
    return read_sequences(io.BytesIO(ids), io.BytesIO(index), 0, _HEADER.unpack_from(index)[3])


def read_sequences(ids: BinaryIO, index: BinaryIO, start: int, stop: int) -> Ragged:
    """Read only these sequences of an open `.bin` and its `.idx`."""
    _, _, code, sequences, _ = _HEADER.unpack(index.read(_HEADER.size))
    index.seek(_HEADER.size + 4 * start)
    offsets = offsets_of(np.frombuffer(index.read(4 * (stop - start)), "<i4"))
    index.seek(_HEADER.size + 4 * sequences + 8 * start)
    ids.seek(int.from_bytes(index.read(8), "little"))
    id_type = _ID_TYPES[code]
    values = np.frombuffer(ids.read(int(offsets[-1]) * id_type.itemsize), id_type)
    return Ragged(values.astype(np.int32), offsets)


def read_opens(index: bytes) -> Flags:
    """Flag the first sequence of each document."""
    _, _, _, sequences, bounds = _HEADER.unpack_from(index)
    opens = np.zeros(sequences, bool)
    opens[np.frombuffer(index, "<i8", bounds - 1, _HEADER.size + 12 * sequences)] = True
    return opens
