"""Dividing rows into partitions by a hash, so that no machine has to hold them all.

A partition is a range of 30-bit hash keys. A spill is one part's rows, in an Arrow file with a batch
for each of 64 equal ranges, so that up to 64 partitions can be read from it as it is.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beamtok import storage
from beamtok.arrays import Int64s
from beamtok.dataset.formats.writers import Content, Writer
from beamtok.ragged import Ragged, offsets_of

KEY_BITS, BUCKETS = 30, 64
_MOST_TO_DIVIDE = 128 << 20  # At once. Less would make more and smaller pieces of each partition.
_WORTH_TAKING = 1 << 20  # Bytes. Smaller partitions are copied together, and then sliced.

HashKeys = Callable[[pa.RecordBatch], Int64s]


class Partition(NamedTuple):
    split: str
    number: int  # Within its split.
    total: int  # Of its split's partitions.
    size: int  # In bytes, estimated.

    @property
    def buckets(self) -> range:
        return range(*(BUCKETS * bound // self.total for bound in (self.number, self.number + 1)))


class Spill(NamedTuple):
    paths: list[str]  # In staging, and where it is published. It is in the first that exists.
    cost: int  # Its unpacked size.

    def read(self, buckets: range = range(BUCKETS)) -> pa.RecordBatch:
        store = storage.store_for(self.paths[0])
        path = next(filter(store.info, self.paths[:-1]), self.paths[-1])
        whole = store.read(path) if len(buckets) == BUCKETS else None  # That is one request.
        with pa.BufferReader(whole) if whole else store.open(path) as file:
            return read_batches(file, buckets)


class MapTask(NamedTuple):
    """Spills, or anything else with a `cost` and a `read`, that one worker divides."""

    sources: Sequence[Any]
    split: str
    total: int  # Of its split's partitions.
    partition_size: int

    @property
    def cost(self) -> int:
        return sum(source.cost for source in self.sources)

    def partitions(self) -> Iterator[Partition]:
        for number in range(self.total):
            yield Partition(self.split, number, self.total, self.partition_size)


@dataclasses.dataclass(frozen=True)
class Shuffle:
    """What `Regroup` does. `reduce` gets a partition's rows in the order of their sources."""

    hash_keys: HashKeys
    reduce: Callable[[Partition, Iterable[pa.RecordBatch]], Any]
    scratch: str

    def divide(self, task: MapTask) -> Iterator[pa.RecordBatch]:
        """Yield the task's rows for each partition, unless it has none at all."""
        if batches := [rows for source in task.sources if len(rows := source.read())]:
            rows = concatenated(batches)
            del batches
            yield from _partitioned(rows, self.hash_keys(rows), task.total)


def map_tasks(split: str, sources: Sequence[Any], partition_bytes: int) -> list[MapTask]:
    """Plan one split's shuffle, with as many partitions as its size calls for."""
    ends = list(itertools.accumulate(source.cost for source in sources))
    partitions, step = -(-ends[-1] // partition_bytes), min(ends[-1] // 8 + 1, _MOST_TO_DIVIDE)
    runs = itertools.groupby(zip(sources, ends, strict=True), lambda each: each[1] // step)
    return [
        MapTask([source for source, _ in run], split, partitions, ends[-1] // partitions)
        for _, run in runs
    ]


class SpillWriter(Writer):
    def __init__(self, hash_keys: HashKeys, compression: str | None = None) -> None:
        self._hash_keys, self._compression = hash_keys, compression
        self._batches: list[pa.RecordBatch] = []

    def write(self, rows: pa.RecordBatch) -> None:
        self._batches.append(rows)

    def close(self) -> list[Content]:
        rows, self._batches = concatenated(self._batches), []
        content = packed(_partitioned(rows, self._hash_keys(rows), BUCKETS), self._compression)
        return [Content(".spill", content, len(rows), unpacked_size=rows.nbytes)]


def packed(batches: Iterator[pa.RecordBatch], compression: str | None = None) -> memoryview:
    """Return an Arrow file of one batch or more."""
    first, sink = next(batches), pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_file(sink, first.schema, options=options) as file:
        for batch in itertools.chain([first], batches):
            file.write_batch(batch)
    return memoryview(sink.getvalue())


def read_batches(file: Any, numbers: range) -> pa.RecordBatch:
    reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
    return concatenated([reader.get_batch(number) for number in numbers])


def concatenated(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)


def take(rows: pa.RecordBatch, chosen: Int64s) -> pa.RecordBatch:
    """Like Arrow's `take`, which copies lists an item at a time, and is slow on short strings."""

    def taken(column: pa.Array) -> pa.Array:
        if pa.types.is_list(column.type) and not column.type.value_field.nullable:
            return Ragged.from_arrow(column).take(chosen).to_lists()
        if column.type == pa.string() and not column.null_count:
            return Ragged.from_arrow(column).take(chosen).to_strings()
        return column.take(chosen)

    return pa.record_batch(list(map(taken, rows.columns)), rows.schema)


def _partitioned(rows: pa.RecordBatch, keys: Int64s, count: int) -> Iterator[pa.RecordBatch]:
    if count <= BUCKETS:  # The inverse of `Partition.buckets`.
        numbers = (((keys * BUCKETS >> KEY_BITS) + 1) * count - 1) // BUCKETS
    else:
        numbers = keys * count >> KEY_BITS
    order = np.argsort(numbers.astype(np.min_scalar_type(count)), kind="stable")
    bounds = offsets_of(np.bincount(numbers, minlength=count)).tolist()
    step = max(1, count * _WORTH_TAKING // max(rows.nbytes, 1))
    # Arrow would write an empty slice with all that it was cut from.
    no_rows = take(rows, order[:0])
    for some in (bounds[first : first + step + 1] for first in range(0, count, step)):
        taken = take(rows, order[some[0] : some[-1]])
        for start, end in itertools.pairwise(some):
            yield taken.slice(start - some[0], end - start) if end > start else no_rows
