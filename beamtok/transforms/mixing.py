"""Reading saved counts as one weighted sum."""

from collections.abc import Sequence

import apache_beam as beam

from beamtok.work.counting import partitioned, sum_counts
from beamtok.work.mixing import CountsFile, Weights, rounded, weigh


class MixCounts(beam.PTransform):  # type: ignore[misc]
    """Start a pipeline with batches of `word` and `count`, in which each word occurs once."""

    def __init__(self, files: Sequence[CountsFile], weights: Weights, grouped: bool) -> None:
        self._files, self._weights, self._grouped = files, weights, grouped

    def expand(self, start: beam.pvalue.PBegin) -> beam.PCollection:
        files = start | "Files" >> beam.Create(self._files)
        words_repeat = len({file.folder for file in self._files}) > 1
        if not (words_repeat or self._grouped or self._weights):
            return files | "Read" >> beam.FlatMap(CountsFile.tables)
        sums = files | "Weigh" >> beam.Map(weigh, self._weights)
        if words_repeat:
            sums = (
                sums
                | "Partition" >> beam.FlatMap(partitioned, len(self._files))
                | "ByHash" >> beam.GroupByKey()
                | "Sum" >> beam.FlatMapTuple(lambda _, tables: sum_counts(tables))
            )
        return sums | "Round" >> beam.Map(rounded)
