"""Regrouping rows by a hash through files, so that no machine holds them all.

A spill is an Arrow file of 64 batches, one for each value of the top six bits of a 30-bit address.
A gatherer takes a range of buckets from every spill. If even one bucket is too much, it spills that
again by the next six bits.
"""

import dataclasses
import functools
import itertools
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec
import numpy as np
import pyarrow as pa

from beamtok import storage
from beamtok.arrays import Int64s
from beamtok.dataset.writers import Content, Writer
from beamtok.ragged import Ragged
from beamtok.storage.overlap import overlapped

_BITS, _LEVELS = 6, 5
BUCKETS, ADDRESS_BITS = 1 << _BITS, _BITS * _LEVELS

Addresses = Callable[[pa.RecordBatch], Int64s]


class Share(msgspec.Struct, frozen=True, array_like=True):
    first: int
    last: int  # Exclusive.
    size: int  # In bytes, estimated.


class SpillWriter(Writer):
    def __init__(
        self, addresses: Addresses, level: int = 0, compression: str | None = None
    ) -> None:
        self._addresses, self._shift = addresses, ADDRESS_BITS - _BITS * (level + 1)
        self._options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
        self._batches: list[pa.RecordBatch] = []

    def write(self, rows: pa.RecordBatch) -> None:
        self._batches.append(rows)

    def close(self) -> list[Content]:
        rows = concatenated(self._batches)
        buckets = (self._addresses(rows) >> self._shift & BUCKETS - 1).astype(np.uint8)
        order = np.argsort(buckets, kind="stable")
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, rows.schema, options=self._options) as file:
            for chosen in np.split(order, np.cumsum(np.bincount(buckets, minlength=BUCKETS))[:-1]):
                file.write_batch(take(rows, chosen))
        return [
            Content(".spill", memoryview(sink.getvalue()), len(rows), unpacked_size=rows.nbytes)
        ]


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


def shares_of(size: int, budget: int) -> list[Share]:
    """Divide the buckets evenly into shares of about `budget` bytes, or of one bucket each."""
    count = min(BUCKETS, -(-size // budget))
    bounds = [BUCKETS * number // count for number in range(count + 1)] if count else []
    return [
        Share(first, last, size * (last - first) // BUCKETS)
        for first, last in itertools.pairwise(bounds)
    ]


@dataclasses.dataclass(frozen=True)
class Gatherer:
    addresses: Addresses
    budget: int
    scratch: str
    advance: Callable[[int], None]

    def gather(
        self, spills: Sequence[str], share: Share, level: int = 0
    ) -> Iterator[Iterator[pa.RecordBatch]]:
        """Yield the share's rows in lots that fit the budget, in the order of their addresses."""
        batches = self._read(spills, share)
        if share.size <= 2 * self.budget or level == _LEVELS - 1:
            yield batches
            return
        folder = storage.join(self.scratch, uuid.uuid4().hex)
        smaller = []
        for number, lot in enumerate(_in_lots(batches, self.budget)):
            writer = SpillWriter(self.addresses, level + 1)
            writer.write(lot)
            smaller.append(storage.join(folder, str(number)))
            storage.write(smaller[-1], writer.close()[0].data)
        for part in shares_of(share.size, self.budget):
            yield from self.gather(smaller, part, level + 1)
        storage.store_for(folder).delete_folder(folder)

    def _read(self, spills: Sequence[str], share: Share) -> Iterator[pa.RecordBatch]:
        for rows in overlapped(functools.partial(_read_share, share), spills, self.scratch):
            self.advance(0)
            if len(rows):
                yield rows


def _read_share(share: Share, path: str) -> pa.RecordBatch:
    with storage.store_for(path).open(path) as source:
        file = pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(use_threads=False))
        return concatenated([file.get_batch(bucket) for bucket in range(share.first, share.last)])


def _in_lots(batches: Iterable[pa.RecordBatch], budget: int) -> Iterator[pa.RecordBatch]:
    lot, size = [], 0
    for batch in batches:
        lot.append(batch)
        size += batch.nbytes
        if size >= budget:
            yield concatenated(lot)
            lot, size = [], 0
    if lot:
        yield concatenated(lot)
