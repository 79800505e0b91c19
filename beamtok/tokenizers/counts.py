"""Counting words, and tables of counts."""

import dataclasses

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beamtok.arrays import Int64s
from beamtok.configs.schema import Config
from beamtok.kernels.lexicon import tally
from beamtok.tokenizers.buffers import with_room
from beamtok.tokenizers.dialect import made_portable
from beamtok.tokenizers.dna import Regions
from beamtok.tokenizers.lexicon import Lexicon
from beamtok.tokenizers.normalizer import Normalizer
from beamtok.tokenizers.ragged import Ragged
from beamtok.tokenizers.splitter import Splitter
from beamtok.tokenizers.threads import map_batches

SCHEMA = pa.schema([pa.field("word", pa.string(), False), pa.field("count", pa.int64(), False)])
_NO_WEIGHTS = np.zeros(0, np.int64)  # Each word then counts once.


@dataclasses.dataclass(frozen=True)
class WordCounts:
    words: Ragged
    counts: Int64s

    @classmethod
    def from_arrow(cls, batch: pa.RecordBatch) -> "WordCounts":
        return cls(Ragged.from_arrow(batch["word"]), batch["count"].to_numpy())

    def to_arrow(self) -> pa.RecordBatch:
        return pa.record_batch([self.words.to_strings(), self.counts], schema=SCHEMA)

    @property
    def text_bytes(self) -> int:
        return int(self.counts @ self.words.lengths)

    def take(self, rows: np.ndarray) -> "WordCounts":
        return WordCounts(self.words.take(rows), self.counts[rows])

    def commonest_first(self) -> "WordCounts":
        """Sort by falling count, then by bytes."""
        table = pa.table({"word": self.words.to_binary(), "count": self.counts})
        order = pc.sort_indices(table, [("count", "descending"), ("word", "ascending")])
        return self.take(order.to_numpy())


class WordCounter:
    """Sums counts by word. For one thread at a time."""

    def __init__(self) -> None:
        self._lexicon, self._counts = Lexicon(), np.zeros(0, np.int64)

    @property
    def nbytes(self) -> int:
        return self._lexicon.nbytes + self._counts.nbytes

    def add(self, words: Ragged, counts: Int64s = _NO_WEIGHTS) -> "WordCounter":
        numbers = self._lexicon.add(words)
        self._counts = with_room(self._counts, len(self._lexicon))
        tally(numbers, counts, self._counts)
        return self

    def drain(self) -> WordCounts:
        """Return the counts so far and start from zero. Known words stay cheap to count."""
        seen = np.flatnonzero(self._counts)
        drained = WordCounts(self._lexicon.words().take(seen), self._counts[seen])
        self._counts[seen] = 0
        return drained


class WordFinder:
    """The front of the encoder, set up from the settings of a tokenizer yet to be trained."""

    def __init__(self, config: Config) -> None:
        self.normalizer = Normalizer.of(config.prepare)
        self.splitter = Splitter(tuple(map(made_portable, config.words.patterns)))
        self._prefix_space = config.words.prefix_space
        self._regions = config.dna and Regions(config.dna)

    def words(self, texts: Ragged) -> Ragged:
        """Return the words of all the texts, without any DNA."""
        if not self._regions:
            return self._split(texts)
        stretches, is_dna, _ = self._regions.divide(texts)
        with stretches.blaming_rows(~is_dna):
            return self._split(stretches.texts.take(~is_dna))

    def count(self, texts: Ragged, counter: WordCounter) -> None:
        for words in list(
            map_batches(self.words, texts)
        ):  # All are split first, in case one is bad.
            counter.add(words)

    def _split(self, texts: Ragged) -> Ragged:
        return self.splitter.split(self.normalizer.apply(texts, prefix_space=self._prefix_space))[0]
