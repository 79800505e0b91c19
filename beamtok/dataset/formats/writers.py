"""The formats of shards. Each is built in memory, so that a file is written whole or not at all."""

import abc
from typing import NamedTuple

import pyarrow as pa

from beamtok.ragged import Ragged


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


class TextWriter(Writer):
    def __init__(self) -> None:
        self._lines: list[Ragged] = []

    def write(self, rows: pa.RecordBatch) -> None:
        self._lines.append(Ragged.from_arrow(rows["text"]).surrounded([], b"\n"))

    def close(self) -> list[Content]:
        lines = Ragged.concatenate(self._lines)
        return [Content(".txt", lines.values.data, len(lines))]
