"""Counting how often a tokenizer uses each of its ids. They are summed as words that are numbers."""

from collections import Counter

import numpy as np
import pyarrow as pa

from beamtok.arrays import Int64s
from beamtok.configs.schema import Config
from beamtok.counts.counting import CountRecipe, PartCounter
from beamtok.counts.saved import SavedCounts
from beamtok.dataset.manifest import StoredFile
from beamtok.dataset.publishing import Staging
from beamtok.readers.documents import Reject
from beamtok.rows.finishing import id_columns
from beamtok.rows.maker import RowMaker
from beamtok.rows.settings import settings_for


class UsageRecipe(CountRecipe):
    @classmethod
    def in_effect(cls, config: Config) -> Config:
        return settings_for("tokenize", config)

    def part_writer(self, staging: Staging, name: str, carry: object) -> PartCounter:
        return _IdCounter(self, staging, name)


class _IdCounter(PartCounter):
    def __init__(self, recipe: UsageRecipe, staging: Staging, name: str) -> None:
        super().__init__(recipe, staging, name)
        assert recipe.tokenizer
        self._uses = np.zeros(recipe.tokenizer.get().vocab_size, np.int64)
        self._maker = RowMaker(recipe.config, recipe.encoder, self._count)

    def add(self, documents: pa.RecordBatch) -> list[Reject]:
        return self._maker.add(documents)

    def close(self) -> list[StoredFile]:
        used = np.flatnonzero(self._uses)
        counts = {"word": pa.array(used).cast(pa.string()), "count": self._uses[used]}
        self.counts.add_counts(pa.record_batch(counts))
        self.totals = self._maker.totals + Counter(words=int(self._uses.sum()))
        return super().close()

    def _count(self, _: str, rows: pa.RecordBatch) -> None:
        for ids in id_columns(rows):
            self._uses += np.bincount(ids.values, minlength=len(self._uses))


def read_uses(counts: SavedCounts, vocab_size: int) -> Int64s:
    uses = np.zeros(vocab_size, np.int64)
    for table in (table for file in counts.files for table in file.tables()):
        uses[table["word"].cast(pa.int64()).to_numpy()] = table["count"].to_numpy()
    return uses
