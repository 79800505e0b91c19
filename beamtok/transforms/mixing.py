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
from beamtok.work.mixing import Factors, weigh


class MixCounts(beam.PTransform):  # type: ignore[misc]
    """Start a pipeline with elements that `tables` turns into counts, with each word once in all."""

    def __init__(
        self,
        files: Sequence[CountsFile],
        factors: Factors,
        grouped: bool,
        scratch: str,
        watcher_id: str,
    ) -> None:
        super().__init__()
        self._files, self._factors = files, factors
        self._scratch, self._watcher_id = scratch, watcher_id
        self._factors_path = storage.join(scratch, "factors")
        self._words_repeat = len({file.folder for file in files}) > 1
        self.tables: Callable[[Any], Iterable[pa.RecordBatch]] = CountsFile.tables
        if self._words_repeat:
            self.tables = summing.read_sums
        elif grouped or factors:
            self.tables = functools.partial(_weighted, self._factors_path)

    def expand(self, start: beam.pvalue.PBegin) -> beam.PCollection:
        # The factors and the listing can outgrow a job's graph.
        storage.write(self._factors_path, msgspec.msgpack.encode(self._factors))
        listing = storage.join(self._scratch, "listing")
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
            | "Spill" >> beam.FlatMap(_spill, self._factors_path, self._scratch, self._watcher_id)
            | "Collect" >> beam.combiners.ToList()
            | "Divide" >> beam.FlatMap(summing.divide)
            | "SpreadShares" >> beam.Reshuffle()
            | "Sum" >> beam.FlatMap(summing.sum_share, self._scratch)
            | "SpreadSums" >> beam.Reshuffle()
        )


def _listed(path: str) -> list[CountsFile]:
    return msgspec.msgpack.decode(storage.read(path) or b"", type=list[CountsFile])


def _read_factors(path: str) -> Factors:
    return msgspec.msgpack.decode(storage.read(path) or b"", type=dict[str, dict[str, int]])


def _weighted(factors_path: str, counts: CountsFile) -> list[pa.RecordBatch]:
    return [weigh(counts, _read_factors(factors_path)).to_arrow()]


def _spill(
    counts: CountsFile, factors_path: str, scratch: str, watcher_id: str
) -> list[tuple[str, int]]:
    with watched(watcher_id) as advance:
        advance(0)
        return summing.spill_weighted(counts, _read_factors(factors_path), scratch)
