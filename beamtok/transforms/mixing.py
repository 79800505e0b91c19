"""Reading saved counts as one weighted sum. Elements stand for files, which keeps them small."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import apache_beam as beam
import msgspec
import pyarrow as pa

from beamtok import storage
from beamtok.transforms.watching import watched
from beamtok.work import summing
from beamtok.work.counts_files import CountsFile
from beamtok.work.mixing import Weights, rounded, weigh


class MixCounts(beam.PTransform):  # type: ignore[misc]
    """Start a pipeline with elements that `tables` turns into counts, with each word once in all."""

    def __init__(
        self,
        files: Sequence[CountsFile],
        weights: Weights,
        grouped: bool,
        scratch: str,
        watcher_id: str,
    ) -> None:
        super().__init__()
        self._files, self._weights = files, weights
        self._scratch, self._watcher_id = scratch, watcher_id
        self._words_repeat = len({file.folder for file in files}) > 1
        self.tables: Callable[[Any], Iterable[pa.RecordBatch]] = CountsFile.tables
        if self._words_repeat:
            self.tables = summing.read_sums
        elif grouped or weights:
            self.tables = functools.partial(_weighted, weights)

    def expand(self, start: beam.pvalue.PBegin) -> beam.PCollection:
        listing = storage.join(self._scratch, "listing")  # It can outgrow a job's graph.
        storage.write(listing, msgspec.msgpack.encode(self._files))
        files = (
            start
            | "Listing" >> beam.Create([listing])
            | "Files" >> beam.FlatMap(_listed)
            | "Spread" >> beam.Reshuffle()
        )
        if not self._words_repeat:
            return files
        return (
            files
            | "Spill" >> beam.Map(_spill, self._weights, self._scratch, self._watcher_id)
            | "Collect" >> beam.combiners.ToList()
            | "Divide" >> beam.FlatMap(summing.divide)
            | "SpreadShares" >> beam.Reshuffle()
            | "Sum" >> beam.FlatMap(summing.sum_share, self._scratch)
            | "SpreadSums" >> beam.Reshuffle()
        )


def _listed(path: str) -> list[CountsFile]:
    return msgspec.msgpack.decode(storage.read(path) or b"", type=list[CountsFile])


def _weighted(weights: Weights, counts: CountsFile) -> list[pa.RecordBatch]:
    return [rounded(weigh(counts, weights))]


def _spill(counts: CountsFile, weights: Weights, scratch: str, watcher_id: str) -> tuple[str, int]:
    with watched(watcher_id) as advance:
        advance(0)
        return summing.spill_weighted(counts, weights, scratch)
