"""A batch of unfinished rows: where each came from, and its text or tokens."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beamtok.arrays import Flags, Int32s, Int64s
from beamtok.ragged import Ragged, owners
from beamtok.rows.finishing import ID_COLUMNS
from beamtok.tokenizers.post_processor import Columns


@dataclasses.dataclass(frozen=True)
class Rows:
    labels: pa.RecordBatch  # `id`, `index`, `source` and any kept columns.
    columns: Columns  # Either `text`, or `input_ids` and its masks.
    opens: Flags  # The first row of a document.
    closes: Flags  # The last.

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def lengths(self) -> Int32s:
        """In tokens, or in bytes of text."""
        return next(iter(self.columns.values())).lengths

    @property
    def tokens(self) -> Int64s:
        """In all the columns of ids that a row has."""
        lengths = [self.columns[name].lengths for name in ID_COLUMNS if name in self.columns]
        tokens: Int64s = np.sum(lengths, axis=0, dtype=np.int64)
        return tokens

    @property
    def has_coordinates(self) -> bool:
        """Tell whether these are FASTA's windows, which stand alone, each within its own tags."""
        return "start" in self.labels.schema.names

    def _starts(self) -> Flags:
        """Flag each document's first row, even if the chunk that opened it was rejected."""
        starts = self.opens.copy()
        starts[1:] |= self.closes[:-1]
        if self.has_coordinates:  # The record before it may have lost its last window, too.
            ids = self.labels["id"]
            starts[1:] |= pc.not_equal(ids[1:], ids[:-1]).fill_null(False).to_numpy(False)
        return starts

    @classmethod
    def concatenate(cls, parts: Sequence[Rows]) -> Rows:
        return cls(
            pa.concat_batches([part.labels for part in parts]),
            {
                name: Ragged.concatenate([part.columns[name] for part in parts])
                for name in parts[0].columns
            },
            np.concatenate([part.opens for part in parts]),
            np.concatenate([part.closes for part in parts]),
        )

    def with_columns(self, columns: Columns) -> Rows:
        return dataclasses.replace(self, columns=columns)

    def without_label(self, name: str) -> Rows:
        kept = [each for each in self.labels.schema.names if each != name]
        return dataclasses.replace(self, labels=self.labels.select(kept))

    def numbered(self, next_index: int) -> Rows:
        """Count each document's rows in `index`. One that began earlier goes on at `next_index`."""
        numbers = np.arange(len(self))
        first_rows = np.maximum.accumulate(np.where(self._starts(), numbers, -next_index))
        place = self.labels.schema.get_field_index("index")
        index = pa.array(numbers - first_rows, pa.int64())
        labels = self.labels.set_column(place, self.labels.field(place), index)
        return dataclasses.replace(self, labels=labels)

    def with_chunks_joined(self) -> Rows:
        """Make one row of all the rows that a document has here."""
        starts = self._starts()[1:]
        if starts.all():
            return self
        groups = np.flatnonzero(np.r_[True, starts, True]).astype(np.int32)
        firsts, lasts = groups[:-1], groups[1:] - 1
        columns = {name: column.grouped(groups) for name, column in self.columns.items()}
        return Rows(self.labels.take(firsts), columns, self.opens[firsts], self.closes[lasts])

    def take(self, rows: np.ndarray) -> Rows:
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return Rows(self.labels.take(rows), columns, self.opens[rows], self.closes[rows])

    def divided(self, groups: Int32s, columns: Columns) -> Rows:
        """Replace row i by the rows `groups[i]` to `groups[i + 1]` of new columns."""
        if groups[-1] == len(self) and (groups[1:] > groups[:-1]).all():
            return self.with_columns(columns)
        parents = owners(groups)
        numbers = np.arange(len(parents))
        opens = self.opens[parents] & (numbers == groups[parents])
        closes = self.closes[parents] & (numbers + 1 == groups[parents + 1])
        return Rows(self.labels.take(parents), columns, opens, closes)

    def to_arrow(self) -> pa.RecordBatch:
        batch = self.labels
        for name, column in self.columns.items():
            array = column.to_strings() if name == "text" else column.to_lists()
            batch = batch.append_column(pa.field(name, array.type, False), array)
        return batch
