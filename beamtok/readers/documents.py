"""The batches of documents that readers yield."""

import base64
import dataclasses

import msgspec
import pyarrow as pa

MAX_RECORD_BYTES = 512 << 20
CHUNK_BYTES = 8 << 20  # A longer document becomes several rows.
BLOCK_BYTES = 4 << 20
OPENING_BYTES = 64 << 10  # A document's split is chosen from this much of its start.

# Columns for our own use.
POSITION, PAIR, GROUP = "_position", "_pair", "_group"
CONTINUES = "_continues"  # Flags a chunk whose document goes on in the next row.
MARGIN = "_margin"  # The width that a text file's paragraph is wrapped at, given its neighbours.


class Reject(msgspec.Struct, frozen=True):
    source: str
    position: int  # From 1: the line, or the record in Parquet and in a JSON array.
    reason: str
    bytes_base64: str

    @classmethod
    def of(cls, source: str, position: int, reason: str, content: bytes) -> "Reject":
        return cls(source, int(position), reason, base64.b64encode(content).decode())


@dataclasses.dataclass(frozen=True)
class Batch:
    part: int  # Which of its file's shards it goes to.
    documents: pa.RecordBatch
    rejects: list[Reject]


def is_valid(strings: pa.Array) -> bool:
    try:
        strings.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
