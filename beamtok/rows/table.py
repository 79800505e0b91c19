"""Rows in the making: what they came from, and their text or tokens."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from beamtok.arrays import Flags, Int32s
from beamtok.tokenizers.framing import Columns
from beamtok.tokenizers.ragged import Ragged, owners


@dataclasses.dataclass(frozen=True)
class Rows:
    labels: pa.RecordBatch  # `id`, `index`, `source` and any kept columns.
    columns: Columns  # Either `text`, or `input_ids` and its masks.
    opens: Flags  # The first row of a document.
    closes: Flags  # The last.

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def concatenate(cls, parts: Sequence["Rows"]) -> "Rows":
        return cls(
            pa.concat_batches([part.labels for part in parts]),
            {
                name: Ragged.concatenate([part.columns[name] for part in parts])
                for name in parts[0].columns
            },
            np.concatenate([part.opens for part in parts]),
            np.concatenate([part.closes for part in parts]),
        )

    def with_columns(self, columns: Columns) -> "Rows":
        return dataclasses.replace(self, columns=columns)

    def with_index(self, index: np.ndarray) -> "Rows":
        labels = self.labels.set_column(1, self.labels.field(1), pa.array(index, pa.int64()))
        return dataclasses.replace(self, labels=labels)

    def take(self, rows: np.ndarray) -> "Rows":
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return Rows(self.labels.take(rows), columns, self.opens[rows], self.closes[rows])

    def divided(self, groups: Int32s, columns: Columns) -> "Rows":
        """Replace row i by the rows `groups[i]` to `groups[i + 1]` of new columns."""
        if groups[-1] == len(self) and (groups[1:] > groups[:-1]).all():
            return self.with_columns(columns)
        parents = owners(groups)
        numbers = np.arange(len(parents))
        opens = self.opens[parents] & (numbers == groups[parents])
        closes = self.closes[parents] & (numbers + 1 == groups[parents + 1])
        return Rows(self.labels.take(parents), columns, opens, closes)

    def to_arrow(self) -> pa.RecordBatch:
        arrays = [
            column.to_strings() if name == "text" else column.to_lists()
            for name, column in self.columns.items()
        ]
        fields = [
            pa.field(name, array.type, False)
            for name, array in zip(self.columns, arrays, strict=True)
        ]
        return pa.record_batch(
            [*self.labels.columns, *arrays], pa.schema([*self.labels.schema, *fields])
        )
