"""Counting words, and tables of counts."""

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beamtok.arrays import Int32s, Int64s, allocate, check_size, with_room
from beamtok.configs.patterns import PHRASE_PATTERNS, WORDS_OF_LETTERS
from beamtok.configs.schema import Config
from beamtok.errors import BadRows, UsageError
from beamtok.kernels.lexicon import tally
from beamtok.ragged import BATCH_BYTES, Ragged, offsets_of, owners
from beamtok.threads import map_batches
from beamtok.tokenizers.lexicon import Lexicon
from beamtok.tokenizers.models.bpe import Bpe
from beamtok.tokenizers.models.dna import Regions
from beamtok.tokenizers.normalizer import Normalizer
from beamtok.tokenizers.patterns.portability import made_portable
from beamtok.tokenizers.pre_tokenizer import PreTokenizer, check_lengths
from beamtok.tokenizers.trainers.scripts import Scripts

SCHEMA = pa.schema([pa.field("word", pa.string(), False), pa.field("count", pa.int64(), False)])
_OPTIONAL_COLUMNS = ("occurrences", "languages")
_LONGEST_PHRASE = 1 << 16  # Bytes, roughly.
_NO_WEIGHTS = np.zeros(0, np.int64)  # Each word then counts once.


@dataclasses.dataclass(frozen=True)
class WordCounts:
    """Under a mixture, `counts` are weighted, on a scale that means nothing by itself.

    `occurrences` then says how often each word is really in the text. For parity, a word has a row
    for each of the `languages` that it is in, which are numbered.
    """

    words: Ragged
    counts: Int64s
    occurrences: Int64s | None = None
    languages: Int32s | None = None
    usual_weight: int = 1  # Of an occurrence in the text that the mixture does not lift.

    @classmethod
    def from_arrow(cls, batch: pa.RecordBatch) -> WordCounts:
        names = [name for name in _OPTIONAL_COLUMNS if name in batch.schema.names]
        optional = {name: batch[name].to_numpy() for name in names}
        return cls(Ragged.from_arrow(batch["word"]), batch["count"].to_numpy(), **optional)

    def to_arrow(self) -> pa.RecordBatch:
        batch = pa.record_batch([self.words.to_strings(), self.counts], schema=SCHEMA)
        for name in _OPTIONAL_COLUMNS:
            if (column := getattr(self, name)) is not None:
                batch = batch.append_column(name, pa.array(column))
        return batch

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

    def take(self, rows: np.ndarray) -> WordCounts:
        return self.for_words(self.words.take(rows), rows)

    def for_words(self, words: Ragged, rows: np.ndarray) -> WordCounts:
        """Give other words the counts of these rows."""
        occurrences = None if self.occurrences is None else self.occurrences[rows]
        languages = None if self.languages is None else self.languages[rows]
        return WordCounts(words, self.counts[rows], occurrences, languages, self.usual_weight)

    def by_language(self, total: int) -> list[WordCounts]:
        if self.languages is None:  # Only a table without rows lacks them.
            return [self] * total
        order = np.argsort(self.languages.astype(np.min_scalar_type(total)), kind="stable")
        ends = np.cumsum(np.bincount(self.languages, minlength=total))
        return list(map(self.take, np.split(order, ends[:-1])))

    def without_lone_weights(self) -> WordCounts:
        """Do not lift a word that occurs once, or it would pass for a common one."""
        if self.occurrences is None:
            return self
        lone = np.minimum(self.counts, self.usual_weight)
        return dataclasses.replace(self, counts=np.where(self.occurrences == 1, lone, self.counts))

    def commonest_first(self) -> WordCounts:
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

    def add(self, words: Ragged, counts: Int64s = _NO_WEIGHTS) -> WordCounter:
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
    """Add up tables that all have the same columns. Languages stay apart."""
    lexicon, pairs, usual_weight = Lexicon(), Lexicon(), 1
    counts, occurrences = np.zeros(0, np.int64), np.zeros(0, np.int64)
    for table in tables:
        numbers, usual_weight = lexicon.add(table.words), table.usual_weight
        if table.languages is not None:
            numbers = pairs.add(as_pairs(table.languages, numbers))
        counts = with_room(counts, len(pairs or lexicon))
        tally(numbers, table.counts, counts)
        if table.occurrences is not None:
            occurrences = with_room(occurrences, len(pairs or lexicon))
            tally(numbers, table.occurrences, occurrences)
    words, languages, size = lexicon.words(), None, len(pairs or lexicon)
    if len(pairs):
        languages, numbers = pairs.words().values.view(np.int32).reshape(-1, 2).T.copy()
        words = words.take(numbers)
    seen = occurrences[:size] if len(occurrences) else None
    return WordCounts(words, counts[:size], seen, languages, usual_weight)


def as_pairs(firsts: Int32s, seconds: Int32s) -> Ragged:
    """Spell each pair of numbers as a word of 8 bytes, for a lexicon to number."""
    pairs = allocate(2 * len(firsts), np.int32)
    pairs[::2], pairs[1::2] = firsts, seconds
    check_size(pairs.nbytes)
    return Ragged(pairs.view(np.uint8), np.arange(0, pairs.nbytes + 1, 8, dtype=np.int32))


def counts_phrases(config: Config) -> bool:
    return config.words.phrases or bool(config.model.superwords)


class WordFinder:
    """The normalizer and pre-tokenizer of a tokenizer that is yet to be trained.

    Where phrases are counted, they take the place of words, and `split_phrases` gives those.
    """

    def __init__(self, config: Config) -> None:
        given = PreTokenizer(tuple(map(made_portable, config.words.patterns)))
        scripts = Scripts(config.words.scripts)
        counted = self.pre_tokenizer = scripts.keeping_marks(given)
        if counts_phrases(config):
            counted = scripts.keeping_marks(_joining(given))
        self.model = Bpe(counted, Normalizer.of(config.prepare), config.words.prefix_space)
        self._regions = config.dna and Regions(config.dna)

    def words(self, texts: Ragged) -> Ragged:
        """Return the words of all the texts, without any DNA."""
        return self.words_by_text(texts)[0]

    def words_by_text(self, texts: Ragged) -> tuple[Ragged, Int32s]:
        """Also return offsets that say which words belong to each text."""
        if not self._regions:
            return self._find(texts)
        segments, is_dna, _ = self._regions.divide(texts)
        with segments.faults_by_text(~is_dna):
            words, by_segment = self._find(segments.texts.take(~is_dna))
        return words, by_segment[offsets_of(~is_dna)[segments.rows]]

    def _find(self, texts: Ragged) -> tuple[Ragged, Int32s]:
        """Text without punctuation is one phrase, which is counted in stretches."""
        if self.model.pre_tokenizer is self.pre_tokenizer:
            return self.model.words(texts)
        phrases, rows = self.model.words(texts, any_length=True)
        if len(long := np.flatnonzero(phrases.lengths > _LONGEST_PHRASE)):
            starts = np.zeros(len(phrases.values), bool)
            for start, end in zip(phrases.offsets[long], phrases.offsets[long + 1], strict=True):
                words = self.pre_tokenizer.split(
                    Ragged.one_row(phrases.values[start:end]), any_length=True
                )[0]
                stretches = words.offsets[:-1] // _LONGEST_PHRASE
                starts[start + words.offsets[1:-1][np.diff(stretches) > 0]] = True
            phrases, firsts = phrases.cut(starts)
            rows = firsts[rows]
        check_lengths(phrases, rows)
        return phrases, rows

    def count(self, texts: Ragged, counter: WordCounter) -> None:
        # Split every batch before counting any, so that a bad text leaves the counts as they were.
        for words in list(map_batches(self.words, texts)):
            counter.add(words)

    def can_cut(self, before: str, after: str) -> bool:
        """Tell whether two spans of text give the same counts apart as together.

        A phrase that fills both is cut between words, or text without punctuation would be one.
        """
        try:
            whole, apart = (
                self.words(Ragged.from_texts(texts))
                for texts in ([before + after], [before, after])
            )
        except BadRows:
            return False
        if len(whole) == 1:
            whole, apart = (self.pre_tokenizer.split(each)[0] for each in (whole, apart))
        return bool(whole.to_binary().equals(apart.to_binary()))

    def split_phrases(self, tables: Iterable[WordCounts]) -> WordCounts:
        """Return the counts of the words that these phrases consist of."""
        return sum_by_word(words for table in tables for words in self._split(table))

    def _split(self, table: WordCounts) -> Iterator[WordCounts]:
        first = 0
        for phrases in table.words.batches(BATCH_BYTES):
            words, by_phrase = self.pre_tokenizer.split(phrases)
            yield table.for_words(words, first + owners(by_phrase))
            first += len(phrases)


def _joining(words: PreTokenizer) -> PreTokenizer:
    if len(words.patterns) > 1 or words.patterns[0] not in PHRASE_PATTERNS:
        raise UsageError(
            "Superwords and their phrases need a pattern that is known to keep letters apart from "
            "digits and punctuation. Use --config lossless, or give --pattern one of: "
            f"{', '.join(WORDS_OF_LETTERS)}."
        )
    return PreTokenizer((PHRASE_PATTERNS[words.patterns[0]],))
