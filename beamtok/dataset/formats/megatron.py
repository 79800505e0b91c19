"""Megatron-LM's indexed dataset: all ids in a `.bin`, and where its sequences lie in an `.idx`.

After its header, the index has each sequence's length, each sequence's offset in bytes, and the
first sequence of each document, closed by the number of sequences.
"""

import struct

import numpy as np
import pyarrow as pa

from beamtok.dataset.formats.writers import Content, Writer
from beamtok.ragged import Ragged, offsets_of

_HEADER = struct.Struct("<9sQBQQ")  # Magic, version, id type, sequences, documents + 1.
_MAGIC, _VERSION = b"MMIDIDX\0\0", 1
_NARROW, _WIDE = 8, 4  # Megatron's codes for the two types.
_ID_TYPES = {_NARROW: "<u2", _WIDE: "<i4"}


class MegatronWriter(Writer):
    """Each row is a sequence. A document's rows stay one document unless they are shuffled apart."""

    def __init__(self, vocab_size: int, shuffled: bool) -> None:
        self._type_code = _NARROW if vocab_size <= 1 << 16 else _WIDE
        self._shuffled = shuffled
        self._sequences: list[Ragged] = []
        self._opens: list[np.ndarray] = []

    def write(self, rows: pa.RecordBatch) -> None:
        ids = Ragged.from_arrow(rows["input_ids"])
        values = ids.values.astype(_ID_TYPES[self._type_code], copy=False)
        self._sequences.append(Ragged(values, ids.offsets))
        in_order = "index" in rows.schema.names and not self._shuffled
        self._opens.append(rows["index"].to_numpy() == 0 if in_order else np.ones(len(rows), bool))

    def close(self) -> list[Content]:
        ids = Ragged.concatenate(self._sequences)
        documents = np.union1d(np.flatnonzero(np.concatenate(self._opens)), [0, len(ids)])
        index = (
            _HEADER.pack(_MAGIC, _VERSION, self._type_code, len(ids), len(documents)),
            ids.lengths.astype("<i4").tobytes(),
            (ids.offsets[:-1].astype("<i8") * ids.values.itemsize).tobytes(),
            documents.astype("<i8").tobytes(),
        )
        return [
            Content(".bin", ids.values.view(np.uint8).data, len(ids), len(ids.values)),
            Content(".idx", b"".join(index)),
        ]


def read_megatron(ids: bytes, index: bytes) -> Ragged:
    """Return the sequences, given the contents of a `.bin` and of its `.idx`."""
    _, _, type_code, sequences, _ = _HEADER.unpack_from(index)
    lengths = np.frombuffer(index, "<i4", sequences, _HEADER.size)
    return Ragged(np.frombuffer(ids, _ID_TYPES[type_code]).astype(np.int32), offsets_of(lengths))
