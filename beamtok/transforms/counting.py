"""Counting words across workers, and learning a tokenizer from the counts."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows

from beamtok.configs.loading import ConfigSource, load_config
from beamtok.configs.schema import Config
from beamtok.tokenizers import word_cap
from beamtok.tokenizers.counts import SCHEMA, WordCounts, WordFinder
from beamtok.tokenizers.formats.folder import Files
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.tokenizers.training import Trained, train_files
from beamtok.transforms.batching import AsDocuments, refuse
from beamtok.transforms.watching import count_metrics, watched
from beamtok.work.counting import DocumentCounter, partitioned, sum_counts
from beamtok.work.job import settings_for

_FLUSH_BYTES = 256 << 20


class CountWords(beam.PTransform):  # type: ignore[misc]
    """Turn strings, dicts or batches of documents into batches of `word` and `count`.

    A word is in only one batch, or in one for each group. Only packed counts are shuffled.
    """

    def __init__(self, config: ConfigSource = None, partitions: int = 16) -> None:
        self._config, self._partitions = settings_for("count", load_config(config)), partitions

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        return (
            documents
            | "Batch" >> beam.ParDo(AsDocuments(self._config))
            | "Count" >> beam.ParDo(_CountPerBundle(self._config, self._partitions))
            | "ByHash" >> beam.GroupByKey()
            | "Sum" >> beam.FlatMapTuple(lambda _, tables: sum_counts(tables))
        )


class LearnTokenizer(beam.PTransform):  # type: ignore[misc]
    """Turn the ungrouped batches of CountWords into a collection of one Tokenizer."""

    def __init__(self, config: ConfigSource = None) -> None:
        self._config = load_config(config)

    def expand(self, counts: beam.PCollection) -> beam.PCollection:
        tokenizer = (
            counts
            | Train(self._config)
            | beam.Map(lambda result: Tokenizer(result.trained[0].files))
        )
        tokenizer.beamtok_config = self._config  # So that Tokenize can prepare text the same way.
        return tokenizer


@dataclasses.dataclass(frozen=True)
class Training:
    trained: list[Trained]
    words: int  # Distinct ones, which reached the learner.
    cut_share: float  # Of the text, in words that were too rare to.


class Train(beam.PTransform):  # type: ignore[misc]
    """Cut rare words where they lie, bring the rest to one worker, and give one Training."""

    def __init__(
        self,
        config: Config,
        sizes: Sequence[int] = (),
        base: Any = None,
        watcher_id: str | None = None,
    ) -> None:
        self._config, self._sizes, self._base, self._watcher_id = config, sizes, base, watcher_id

    def expand(self, counts: beam.PCollection) -> beam.PCollection:
        lowest_rank = (
            counts
            | "Measure"
            >> beam.Map(lambda table: word_cap.bytes_by_rank(WordCounts.from_arrow(table)))
            | "AddUp" >> beam.CombineGlobally(lambda sizes: sum(sizes, Counter()))
            | "ChooseCut" >> beam.Map(word_cap.lowest_rank_kept, self._config.model.max_word_bytes)
        )
        kept = counts | "Cut" >> beam.Map(_cut, beam.pvalue.AsSingleton(lowest_rank))
        return (
            counts.pipeline
            | "Once" >> beam.Impulse()
            | "Learn"
            >> beam.Map(
                _learn,
                beam.pvalue.AsList(kept),
                self._config,
                self._sizes,
                self._base,
                self._watcher_id,
            )
        )


def _cut(table: pa.RecordBatch, lowest_rank: int) -> tuple[pa.RecordBatch, int]:
    counts = WordCounts.from_arrow(table)
    return word_cap.keep_from(counts, lowest_rank).to_arrow(), counts.text_bytes


def _learn(
    _: bytes,
    kept: list[tuple[pa.RecordBatch, int]],
    config: Config,
    sizes: Sequence[int],
    base: Files | None,
    watcher_id: str | None,
) -> Training:
    with watched(watcher_id) as advance:
        nothing = pa.RecordBatch.from_pylist([], SCHEMA)
        counts = WordCounts.from_arrow(pa.concat_batches([nothing, *(table for table, _ in kept)]))
        trained = list(train_files(counts, config, sizes, base, advance))
    all_bytes = sum(size for _, size in kept)
    return Training(
        trained, len(counts.words), 1 - counts.text_bytes / all_bytes if all_bytes else 0.0
    )


class _CountPerBundle(beam.DoFn):  # type: ignore[misc]
    def __init__(self, config: Config, partitions: int) -> None:
        self._config, self._partitions = config, partitions

    def start_bundle(self) -> None:
        self._counter = DocumentCounter(self._config, WordFinder(self._config))

    def process(self, documents: pa.RecordBatch) -> Iterator[tuple[int, pa.RecordBatch]]:
        refuse(self._counter.add(documents))
        if self._counter.counts.nbytes > _FLUSH_BYTES:
            yield from self._flush()

    def finish_bundle(self) -> Iterable[Any]:
        count_metrics(self._counter.totals)
        return map(GlobalWindows.windowed_value, self._flush())

    def _flush(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        for table in self._counter.counts.drain():
            yield from partitioned(table, self._partitions)
