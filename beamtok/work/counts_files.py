"""Reading saved counts."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beamtok.arrays import Int32s, Int64s
from beamtok.dataset.manifest import StoredFile
from beamtok.dataset.reader import read_checked
from beamtok.tokenizers.counts import WordCounts
from beamtok.work.counting import GROUP_COLUMN

_ROWS_PER_TABLE = 1 << 20


class Groups(NamedTuple):
    """The group of each row of a table of counts."""

    names: list[str]
    numbers: Int32s

    @classmethod
    def of(cls, table: pa.RecordBatch) -> "Groups":
        if GROUP_COLUMN not in table.schema.names:
            return cls([""], np.zeros(len(table), np.int32))
        numbered = table[GROUP_COLUMN].dictionary_encode()
        return cls(numbered.dictionary.to_pylist(), numbered.indices.to_numpy())

    def totals(self, by_row: Int64s) -> Counter[str]:
        sums = np.zeros(len(self.names), np.int64)
        np.add.at(sums, self.numbers, by_row)
        return Counter(dict(zip(self.names, sums.tolist(), strict=True)))


class CountsFile(msgspec.Struct, frozen=True, array_like=True):
    """All of a folder's rows for a word are in the same file."""

    folder: str
    file: StoredFile

    @property
    def cost(self) -> int:
        return self.file.size

    def tables(self) -> Iterator[pa.RecordBatch]:
        content = pa.BufferReader(read_checked(self.folder, self.file))
        yield from pq.ParquetFile(content).iter_batches(_ROWS_PER_TABLE, use_threads=False)

    def with_groups(self) -> Iterator[tuple[WordCounts, Groups]]:
        for table in self.tables():
            yield WordCounts.from_arrow(table), Groups.of(table)
