"""The one shuffle, for counts, mixtures and rows."""

import itertools
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa

from beamtok import storage
from beamtok.dataset import spills
from beamtok.packed import Numbered
from beamtok.runners.context import Context
from beamtok.runners.steps import Spread, note_progress, pairs_in, step
from beamtok.storage.overlap import overlapped

# Some rows of one partition: packed, or else a file on this machine and which of its batches.
_Piece = bytes | tuple[spills.Spill, range]


class Regroup(Spread):
    """Like Spread, for Work whose function is a `Shuffle`. There is a result for each partition.

    On a cluster the rows go through the runner's GroupByKey. The local runner holds a shuffle in
    memory, so there they stay in files, and only their places are grouped.
    """

    def work_on(self, lanes: beam.PCollection, work: Any) -> beam.PCollection:
        return (
            lanes
            | "Divide" >> step(self._context, _divide, work, self._context)
            | "ByPartition" >> beam.GroupByKey()
            | "Reduce" >> step(self._context, _reduce, work, self._context)
        )


def _divide(lane: tuple[int, Iterable[Any]], work: Any, context: Context) -> Iterator[Any]:
    for order, task in pairs_in(lane[1]):
        context.advance("", 0)
        for partition, piece in (_places if context.threads else _packed)(task, work[1]):
            yield f"{partition.split} {partition.number:09}", (order, partition, piece)


def _packed(task: spills.MapTask, shuffle: spills.Shuffle) -> Iterator[tuple[Any, list[_Piece]]]:
    for partition, rows in zip(task.partitions(), shuffle.divide(task), strict=False):
        if len(rows):
            yield partition, [bytes(spills.packed(iter([rows]), "zstd"))]


def _places(task: spills.MapTask, shuffle: spills.Shuffle) -> Iterator[tuple[Any, list[_Piece]]]:
    if task.total <= spills.BUCKETS and isinstance(task.sources[0], spills.Spill):
        for partition in task.partitions():
            yield partition, [(spill, partition.buckets) for spill in task.sources]
    elif first := list(itertools.islice(divided := shuffle.divide(task), 1)):
        file = spills.Spill([storage.join(shuffle.scratch, "shuffle", uuid.uuid4().hex)], task.cost)
        storage.write(file.paths[0], spills.packed(itertools.chain(first, divided)))
        for partition in task.partitions():
            yield partition, [(file, range(partition.number, partition.number + 1))]


def _reduce(group: tuple[str, Iterable[Any]], work: Any, context: Context) -> Iterator[Any]:
    (key, arrived), (stage, shuffle, _) = group, work
    _, (partition, *_), pieces = zip(*sorted(arrived, key=lambda each: each[0]), strict=True)
    place = shuffle.scratch if context.threads else ""
    rows = filter(len, overlapped(_read, itertools.chain(*pieces), place))
    if (first := next(rows, None)) is not None:
        yield Numbered([key], [shuffle.reduce(partition, itertools.chain([first], rows))])
    context.advance(stage, partition.size)
    note_progress(context, stage, partition.number, partition.total, partition.size)


def _read(piece: _Piece) -> pa.RecordBatch:
    if isinstance(piece, bytes):
        return spills.read_batches(pa.BufferReader(piece), range(1))
    return piece[0].read(piece[1])
