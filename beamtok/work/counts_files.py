"""Reading saved counts."""

from collections.abc import Iterator

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from beamtok.dataset.manifest import StoredFile
from beamtok.dataset.reader import read_checked
from beamtok.tokenizers.trainers.word_counts import WordCounts
from beamtok.work.counting import Groups

_ROWS_PER_TABLE = 1 << 20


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
