"""Learning a tokenizer from counts that are spread over workers."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
import pyarrow as pa

from beamtok.configs.loading import ConfigSource, load_config
from beamtok.configs.schema import Config
from beamtok.configs.unused import refuse_keywords
from beamtok.errors import UsageError
from beamtok.tokenizers.formats.folder import Files, training_settings
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.tokenizers.trainers import word_cap
from beamtok.tokenizers.trainers.trainer import (
    Trained,
    check_training,
    refuse_mixture,
    train_files,
)
from beamtok.tokenizers.trainers.vocabulary import check_whole_words
from beamtok.tokenizers.trainers.word_counts import SCHEMA, WordCounts
from beamtok.transforms.watching import watched

_Tables = Callable[[Any], Iterable[pa.RecordBatch]]


class LearnTokenizer(beam.PTransform):  # type: ignore[misc]
    """Turn the ungrouped batches of CountWords into a collection of one Tokenizer."""

    def __init__(self, config: ConfigSource = None, **settings: Any) -> None:
        super().__init__()
        self._config = config = load_config(config, **settings)
        check_training(config)
        check_whole_words(config, config.layers.given)
        refuse_mixture(config)
        refuse_keywords(config, settings, "`LearnTokenizer`", training_settings(config))

    def expand(self, counts: beam.PCollection) -> beam.PCollection:
        tokenizer = counts | Train(self._config) | "Load" >> beam.Map(_first_tokenizer)
        tokenizer.beamtok_config = self._config  # So that Tokenize can prepare text the same way.
        return tokenizer


@dataclasses.dataclass(frozen=True)
class Training:
    trained: list[Trained]
    words: int  # Distinct ones, which reached the learner.
    cut_share: float  # Of the text, in words that were too rare to.


class Train(beam.PTransform):  # type: ignore[misc]
    """Cut rare words where they lie, bring the rest to one worker, and give one Training.

    `tables` gives an element's counts. It is called twice, so that if the elements are files, the
    runner never holds all the counts.
    """

    def __init__(
        self,
        config: Config,
        sizes: Sequence[int] = (),
        base: Any = None,
        watcher_id: str | None = None,
        tables: _Tables = lambda table: [table],
    ) -> None:
        super().__init__()
        self._config, self._sizes, self._base = config, sizes, base
        self._watcher_id, self._tables = watcher_id, tables

    def expand(self, counts: beam.PCollection) -> beam.PCollection:
        reading = (self._tables, self._watcher_id)
        once = counts.pipeline | "Once" >> beam.Impulse()
        sizes = beam.pvalue.AsIter(counts | "Measure" >> beam.FlatMap(_measure, *reading))
        most_bytes = self._config.model.max_word_bytes
        lowest_rank = once | "ChooseCut" >> beam.Map(_choose_cut, sizes, most_bytes)
        kept = counts | "Cut" >> beam.FlatMap(_cut, *reading, beam.pvalue.AsSingleton(lowest_rank))
        goal = (self._config, self._sizes, self._base)
        return once | "Learn" >> beam.Map(_learn, beam.pvalue.AsIter(kept), *goal, self._watcher_id)


def _first_tokenizer(training: Training) -> Tokenizer:
    return Tokenizer(training.trained[0].files)


def _read(element: Any, tables: _Tables, watcher_id: str | None) -> Iterator[WordCounts]:
    with watched(watcher_id) as advance:
        for table in tables(element):
            advance(0)
            yield WordCounts.from_arrow(table)


def _measure(element: Any, tables: _Tables, watcher_id: str | None) -> Iterator[word_cap.Sizes]:
    return map(word_cap.bytes_by_rank, _read(element, tables, watcher_id))


def _choose_cut(_: bytes, sizes: Iterable[word_cap.Sizes], most_bytes: int) -> int:
    return word_cap.lowest_rank_kept(word_cap.added_up(sizes), most_bytes)


def _cut(
    element: Any, tables: _Tables, watcher_id: str | None, lowest_rank: int
) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Yield the words that are kept, and the bytes of text before the cut."""
    for counts in _read(element, tables, watcher_id):
        yield word_cap.keep_from(counts, lowest_rank).to_arrow(), counts.text_bytes


def _learn(
    _: bytes,
    kept: Iterable[tuple[pa.RecordBatch, int]],
    config: Config,
    sizes: Sequence[int],
    base: Files | None,
    watcher_id: str | None,
) -> Training:
    with watched(watcher_id) as advance:
        counts, all_bytes = _joined(kept)
        if all_bytes and not len(counts.words):
            raise UsageError("--max-word-bytes leaves no word to train on. Raise it.")
        trained = list(train_files(counts, config, sizes, base, advance))
    cut_share = 1 - counts.text_bytes / all_bytes if all_bytes else 0.0
    return Training(trained, len(counts.words), cut_share)


def _joined(kept: Iterable[tuple[pa.RecordBatch, int]]) -> tuple[WordCounts, int]:
    parts = list(kept)
    # An empty table may lack the column that weighted counts have.
    tables = [table for table, _ in parts if len(table)] or [pa.RecordBatch.from_pylist([], SCHEMA)]
    return WordCounts.from_arrow(pa.concat_batches(tables)), sum(size for _, size in parts)
