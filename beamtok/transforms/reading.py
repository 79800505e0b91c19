"""Reading files into batches of documents."""

from collections.abc import Iterable, Iterator, Sequence

import apache_beam as beam
import pyarrow as pa

from beamtok.configs.loading import ConfigSource, load_config
from beamtok.readers.documents import Reading
from beamtok.readers.plan import Task, has_ranges, plan_tasks
from beamtok.readers.preflight import inspect_sources
from beamtok.readers.sources import Source, find_sources
from beamtok.readers.survey import Stretch, stretches_of, survey
from beamtok.transforms.batching import refuse


class ReadDocuments(beam.PTransform):  # type: ignore[misc]
    """Yield batches with `id`, `index`, `source` and `text`. A bad record is an error."""

    def __init__(self, inputs: str | Sequence[str], config: ConfigSource = None) -> None:
        settings = load_config(config)
        self._sources = find_sources(
            [inputs] if isinstance(inputs, str) else inputs, settings.input.format
        )
        self._reading = inspect_sources(self._sources, settings)

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        reading = self._reading
        large = {source for source in self._sources if has_ranges(source, reading)}
        whole = list(
            plan_tasks([source for source in self._sources if source not in large], reading, {})
        )
        ranges = (
            begin
            | "LargeFiles" >> beam.Create([source for source in self._sources if source in large])
            | "Stretches" >> beam.FlatMap(_stretches, reading)
            | "SpreadStretches" >> beam.Reshuffle()
            | "CountLines" >> beam.MapTuple(_count_lines)
            | "ByFile" >> beam.GroupByKey()
            | "Ranges" >> beam.FlatMapTuple(_ranges, reading)
        )
        return (
            (ranges, begin | "OtherFiles" >> beam.Create(whole, reshuffle=False))
            | "Tasks" >> beam.Flatten()
            | "SpreadTasks" >> beam.Reshuffle()
            | "Read" >> beam.FlatMap(_read, reading)
        )


def _stretches(source: Source, reading: Reading) -> Iterator[tuple[Source, Stretch]]:
    for stretch in stretches_of(source.path, source.size, reading.part_bytes(source), True, None):
        yield source, stretch


def _count_lines(source: Source, stretch: Stretch) -> tuple[str, tuple[int, int, Source]]:
    return source.name, (stretch.start, survey(stretch).lines, source)


def _ranges(
    name: str, counts: Iterable[tuple[int, int, Source]], reading: Reading
) -> Iterator[Task]:
    _, lines, sources = zip(*sorted(counts), strict=True)
    yield from plan_tasks(sources[:1], reading, {name: lines})


def _read(task: Task, reading: Reading) -> Iterator[pa.RecordBatch]:
    for batch in task.batches(reading):
        refuse(batch.rejects)
        yield batch.documents
