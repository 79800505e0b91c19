"""Counting words, and tables of counts."""

import dataclasses
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beamtok.arrays import Int32s, Int64s, with_room
from beamtok.configs.schema import Config
from beamtok.kernels.lexicon import tally
from beamtok.ragged import Ragged, offsets_of
from beamtok.threads import map_batches
from beamtok.tokenizers.lexicon import Lexicon
from beamtok.tokenizers.models.bpe import Bpe
from beamtok.tokenizers.models.dna import Regions
from beamtok.tokenizers.normalizer import Normalizer
from beamtok.tokenizers.patterns.portability import made_portable
from beamtok.tokenizers.pre_tokenizer import PreTokenizer

SCHEMA = pa.schema([pa.field("word", pa.string(), False), pa.field("count", pa.int64(), False)])
_OCCURRENCES = pa.field("occurrences", pa.int64(), False)
_NO_WEIGHTS = np.zeros(0, np.int64)  # Each word then counts once.


@dataclasses.dataclass(frozen=True)
class WordCounts:
    """Under a mixture, `counts` are weighted, on a scale that means nothing by itself.

    `occurrences` then says how often each word is really in the text.
    """

    words: Ragged
    counts: Int64s
    occurrences: Int64s | None = None

    @classmethod
    def from_arrow(cls, batch: pa.RecordBatch) -> "WordCounts":
        is_weighted = _OCCURRENCES.name in batch.schema.names
        occurrences = batch[_OCCURRENCES.name].to_numpy() if is_weighted else None
        return cls(Ragged.from_arrow(batch["word"]), batch["count"].to_numpy(), occurrences)

    def to_arrow(self) -> pa.RecordBatch:
        batch = pa.record_batch([self.words.to_strings(), self.counts], schema=SCHEMA)
        if self.occurrences is None:
            return batch
        return batch.append_column(_OCCURRENCES, pa.array(self.occurrences))

    @property
    def unweighted(self) -> Int64s:
        return self.counts if self.occurrences is None else self.occurrences

    @property
    def lightest(self) -> int:
        """The least that an occurrence adds to a word's count, on average."""
        if self.occurrences is None or not len(self.counts):
            return 1
        return int((self.counts // self.occurrences).min())

    @property
    def text_bytes(self) -> int:
        return int(self.counts @ self.words.lengths)

    def take(self, rows: np.ndarray) -> "WordCounts":
        return self.for_words(self.words.take(rows), rows)

    def for_words(self, words: Ragged, rows: np.ndarray) -> "WordCounts":
        """Give other words the counts of these rows."""
        occurrences = None if self.occurrences is None else self.occurrences[rows]
        return WordCounts(words, self.counts[rows], occurrences)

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


def sum_by_word(tables: Iterable[WordCounts]) -> WordCounts:
    """Add up tables that are all weighted, or all not."""
    lexicon, counts, occurrences = Lexicon(), np.zeros(0, np.int64), np.zeros(0, np.int64)
    for table in tables:
        numbers = lexicon.add(table.words)
        counts = with_room(counts, len(lexicon))
        tally(numbers, table.counts, counts)
        if table.occurrences is not None:
            occurrences = with_room(occurrences, len(lexicon))
            tally(numbers, table.occurrences, occurrences)
    size = len(lexicon)
    return WordCounts(
        lexicon.words(), counts[:size], occurrences[:size] if len(occurrences) else None
    )


class WordFinder:
    """The normalizer and pre-tokenizer of a tokenizer that is yet to be trained."""

    def __init__(self, config: Config) -> None:
        self.pre_tokenizer = PreTokenizer(tuple(map(made_portable, config.words.patterns)))
        normalizer = Normalizer.of(config.prepare)
        self.model = Bpe(self.pre_tokenizer, normalizer, config.words.prefix_space)
        self._regions = config.dna and Regions(config.dna)

    def words(self, texts: Ragged) -> Ragged:
        """Return the words of all the texts, without any DNA."""
        return self.words_by_text(texts)[0]

    def words_by_text(self, texts: Ragged) -> tuple[Ragged, Int32s]:
        """Also return offsets that say which words belong to each text."""
        if not self._regions:
            return self.model.words(texts)
        segments, is_dna, _ = self._regions.divide(texts)
        with segments.faults_by_text(~is_dna):
            words, by_segment = self.model.words(segments.texts.take(~is_dna))
        return words, by_segment[offsets_of(~is_dna)[segments.rows]]

    def count(self, texts: Ragged, counter: WordCounter) -> None:
        # Split every batch before counting any, so that a bad text leaves the counts as they were.
        for words in list(map_batches(self.words, texts)):
            counter.add(words)
