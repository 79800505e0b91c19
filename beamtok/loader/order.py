"""Which rows each worker of each rank reads in an epoch, and in what order.

An epoch lays all the rows in a line: the shards in a random order, a shard's row groups in a random
order, and a group's rows in a random order. The line is cut into a range for each rank, and that
into a range for each worker. A worker cuts its range into streams, and in each round takes one row
from every stream:

    line      |shard 7     |shard 2   |shard 9       |shard 0   |shard 4     |
    ranks     |0                               |1                            |
    workers   |0              |1               |0             |1             |
    streams   |a  |b  |c  |d  |

So a batch draws on many places of the corpus, while memory holds one row group for each stream.
Where each stream stands after any number of batches is a matter of arithmetic.
"""

import bisect
import dataclasses
import itertools
import weakref
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import xxhash

from beamtok.errors import UsageError
from beamtok.loader.split import Split

STREAMS = 16  # Changing this changes every order, and so breaks runs that resume.


@dataclasses.dataclass(frozen=True)
class Share:
    """One worker's part of an epoch. A rank's workers take turns, a batch each, as in `DataLoader`."""

    batch_size: int
    rank: int = 0
    world_size: int = 1
    worker: int = 0
    num_workers: int = 1

    def __post_init__(self) -> None:
        is_known = 0 <= self.rank < self.world_size and 0 <= self.worker < self.num_workers
        if not (is_known and self.batch_size > 0):
            raise UsageError(
                "`rank` and `worker` must be from 0 to below `world_size` and `num_workers`, and "
                "`batch_size` above 0."
            )

    def batches_of_rank(self, total: int) -> int:
        return -(-len(self._rows_of_rank(total)) // self.batch_size)

    def rows(self, total: int) -> range:
        """Return this worker's range of a line of `total` rows. Only a rank's last batch is short."""
        rows, size, workers = self._rows_of_rank(total), self.batch_size, self.num_workers
        whole, rest = divmod(len(rows), size)
        sizes = [size * len(range(worker, whole, workers)) for worker in range(workers)]
        sizes[whole % workers] += rest
        return rows[sum(sizes[: self.worker]) :][: sizes[self.worker]]

    def after(self, batches: int) -> tuple[Share, int]:
        """Return whose part this worker takes on once its rank has had `batches`, and how many were its.

        A new `DataLoader` asks worker 0 first, so that must be the one whose turn it was.
        """
        worker = (self.worker + batches) % self.num_workers
        taken = len(range(worker, batches, self.num_workers))
        return dataclasses.replace(self, worker=worker), taken

    def _rows_of_rank(self, total: int) -> range:
        first, last = (total * rank // self.world_size for rank in (self.rank, self.rank + 1))
        return range(first, last)


def whole_batches(split: Split, readers: int, batch_size: int) -> int:
    """Return the most rows that give all readers the same number of full batches."""
    if split.rows < readers * batch_size:
        raise UsageError(
            f"The split has {split.rows:,} rows, so `drop_last` leaves no batch of {batch_size:,} "
            f"for each of {readers:,} readers. Lower `batch_size`, or turn off `drop_last`."
        )
    return split.rows - split.rows % (readers * batch_size)


def permutation(count: int, *key: object) -> list[int]:
    """Shuffle by the raw bits of PCG64, the only stream that NumPy promises never to change."""
    bits = np.random.PCG64(xxhash.xxh3_128_intdigest(" ".join(map(str, key)).encode()))
    order: list[int] = np.argsort(bits.random_raw(count), kind="stable").tolist()
    return order


class Epoch:
    """Without a seed, rows come as they are stored."""

    def __init__(self, split: Split, seed: int | None, number: int) -> None:
        self._split, self._key = split, None if seed is None else (seed, number)
        self._shards = self._order(len(split.shards), "shards")
        sizes = (split.shards[shard].file.rows for shard in self._shards)
        self._starts = [0, *itertools.accumulate(sizes)]
        # Streams that are in the same group share it.
        self._groups = weakref.WeakValueDictionary[tuple[int, int], pa.RecordBatch]()

    def batches(self, rows: range, size: int, skip: int) -> Iterator[pa.RecordBatch]:
        """Yield a range of the line in batches, without reading the first `skip` of them."""
        if skip * size >= len(rows):
            return iter(())
        pieces = self._mixed(rows, skip * size) if self._key else self._line(rows[skip * size :])
        return _rebatched(pieces, size)

    def _order(self, count: int, *name: object) -> Sequence[int]:
        return permutation(count, *self._key, *name) if self._key else range(count)

    def _mixed(self, rows: range, done: int) -> Iterator[pa.RecordBatch]:
        rounds, rest = divmod(len(rows), STREAMS)  # The first `rest` streams have one row more.

        def turns(number: int) -> Sequence[int]:
            return self._order(STREAMS if number < rounds else rest, "round", rows.start, number)

        first, within = divmod(done, STREAMS)
        ahead = turns(first)[:within]
        bounds = [stream * rounds + min(stream, rest) for stream in range(STREAMS + 1)]
        streams = [
            self._line(rows[start + first + (stream in ahead) : stop])
            for stream, (start, stop) in enumerate(itertools.pairwise(bounds))
        ]
        order = itertools.chain.from_iterable(map(turns, range(first, rounds + 1)))
        for stream in itertools.islice(order, within, None):
            yield next(streams[stream])

    def _line(self, rows: range) -> Iterator[pa.RecordBatch]:
        """Yield a range of the line: row by row if it is shuffled, and else group by group."""
        place = rows.start
        while place < rows.stop:
            number = bisect.bisect(self._starts, place) - 1
            shard, start = self._shards[number], self._starts[number]
            sizes = np.diff(self._split.group_bounds(shard)).tolist()
            for group in self._order(len(sizes), "groups", shard):
                stop = min(start + sizes[group], rows.stop)
                if place < stop:
                    yield from self._of_group(shard, group, slice(place - start, stop - start))
                    place = stop
                start += sizes[group]

    def _of_group(self, shard: int, group: int, wanted: slice) -> Iterator[pa.RecordBatch]:
        if not self._key:
            yield self._split.read_group(shard, group)[wanted]
            return
        rows = self._groups.get((shard, group)) or self._split.read_group(shard, group)
        self._groups[shard, group] = rows
        for row in self._order(len(rows), "rows", shard, group)[wanted]:
            yield rows.slice(row, 1)


def _rebatched(pieces: Iterator[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    held: list[pa.RecordBatch] = []
    room = size
    for rows in pieces:
        while len(rows) >= room:
            yield pa.concat_batches([*held, rows.slice(0, room)])
            rows, held, room = rows.slice(room), [], size
        if len(rows):
            held.append(rows)
            room -= len(rows)
    if held:
        yield pa.concat_batches(held)
