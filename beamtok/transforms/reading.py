"""Reading files into batches of documents."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
import pyarrow as pa

from beamtok import storage
from beamtok.configs.loading import ConfigSource, load_config
from beamtok.configs.schema import Config, Output
from beamtok.configs.unused import refuse_keywords
from beamtok.dataset.staging import Staging
from beamtok.readers.documents import ReadOptions
from beamtok.readers.hashing import ByteRange, byte_ranges, hash_range
from beamtok.readers.listing.sources import Source, as_inputs, find_sources
from beamtok.readers.plan import Task, has_ranges, plan_tasks
from beamtok.readers.preflight import inspect_sources
from beamtok.transforms.batching import refuse
from beamtok.work.job import Job

_Location = str | os.PathLike[str]
_LARGE = "large"


class ReadDocuments(beam.PTransform):  # type: ignore[misc]
    """Yield batches with `id`, `index`, `source` and `text`. A bad record is an error."""

    def __init__(
        self, inputs: _Location | Sequence[_Location], config: ConfigSource = None, **settings: Any
    ) -> None:
        super().__init__()
        self._inputs = list(map(storage.absolute, as_inputs(inputs)))
        config = load_config(config, **settings)
        # Long documents are cut to suit their words, their splits and their windows.
        cuts = {name: getattr(config.output, name) for name in ("shard_mb", "splits", "max_length")}
        in_effect = Config(
            config.input, config.prepare, config.words, dna=config.dna, output=Output(**cuts)
        )
        refuse_keywords(config, settings, "`ReadDocuments`", in_effect)
        found = inspect_sources(find_sources(self._inputs, config.input.format), config)
        # A job's way of reading cuts a long document only where its words stay the same.
        job = Job("count", Staging(""), found.config, dict(found.kept_types), found.coordinates)
        self._reading = job.reading

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        # A worker lists the files again, since the list can outgrow a job's graph.
        tasks, stretches = (
            begin
            | "Inputs" >> beam.Create([self._inputs])
            | "List" >> beam.FlatMap(_plan, self._reading).with_outputs(_LARGE, main="whole")
        )
        ranges = (
            stretches
            | "SpreadStretches" >> beam.Reshuffle()
            | "CountLines" >> beam.MapTuple(_count_lines)
            | "ByFile" >> beam.GroupByKey()
            | "Ranges" >> beam.FlatMap(_ranges, self._reading)
        )
        return (
            (tasks, ranges)
            | "Tasks" >> beam.Flatten()
            | "SpreadTasks" >> beam.Reshuffle()
            | "Read" >> beam.FlatMap(_read, self._reading)
        )


def _plan(inputs: list[str], reading: ReadOptions) -> Iterator[Any]:
    """Yield the tasks that are whole files, and tag the stretches of the others."""
    whole = []
    for source in find_sources(inputs, reading.config.input.format):
        if has_ranges(source, reading):
            for stretch in byte_ranges(source.path, source.size, reading.part_bytes(source), True):
                yield beam.pvalue.TaggedOutput(_LARGE, (source, stretch))
        else:
            whole.append(source)
    yield from plan_tasks(whole, reading, {})


def _count_lines(source: Source, stretch: ByteRange) -> tuple[str, tuple[int, int, Source]]:
    return source.name, (stretch.start, hash_range(stretch).lines, source)


def _ranges(
    file: tuple[str, Iterable[tuple[int, int, Source]]], reading: ReadOptions
) -> Iterator[Task]:
    name, counts = file
    _, lines, sources = zip(*sorted(counts), strict=True)
    yield from plan_tasks(sources[:1], reading, {name: lines})


def _read(task: Task, reading: ReadOptions) -> Iterator[pa.RecordBatch]:
    for batch in task.batches(reading):
        refuse(batch.rejects)
        yield batch.documents
