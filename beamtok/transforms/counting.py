"""Counting words across workers."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows

from beamtok.configs.loading import ConfigSource, load_config
from beamtok.configs.schema import Config
from beamtok.errors import UsageError
from beamtok.rows.preparing import with_documents
from beamtok.tokenizers.trainers.word_counts import WordFinder
from beamtok.transforms.batching import AsDocuments, refuse, require_global_window
from beamtok.transforms.watching import count_metrics
from beamtok.work.counting import DocumentCounter, partitioned, sum_counts
from beamtok.work.settings import for_transform

_FLUSH_BYTES = 256 << 20


class CountWords(beam.PTransform):  # type: ignore[misc]
    """Turn strings, dicts or batches of documents into batches of `word` and `count`.

    A word is in only one batch, with a row for each of its groups. Only packed counts are shuffled,
    and each of the `partitions` is summed in one worker's memory.
    """

    def __init__(self, config: ConfigSource = None, partitions: int = 16, **settings: Any) -> None:
        super().__init__()
        if partitions < 1:
            raise UsageError(f"partitions must be at least 1, not {partitions}.")
        self._config = for_transform(
            "CountWords", "count", load_config(config, **settings), settings
        )
        self._partitions = partitions

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        require_global_window(documents, "CountWords")
        return (
            documents
            | "Batch" >> AsDocuments(self._config)
            | "Count" >> beam.ParDo(_CountPerBundle(self._config, self._partitions))
            | "ByHash" >> beam.GroupByKey()
            | "Sum" >> beam.FlatMapTuple(_sum_partition)
        )


def _sum_partition(_: int, tables: Iterable[pa.RecordBatch]) -> list[pa.RecordBatch]:
    return sum_counts(tables)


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
        count_metrics(with_documents(self._counter.totals))
        return map(GlobalWindows.windowed_value, self._flush())

    def _flush(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        for table in self._counter.counts.drain():
            yield from partitioned(table, self._partitions)
