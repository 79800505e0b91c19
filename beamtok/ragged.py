"""Rows of unequal length in one flat array, laid out as Arrow lays out strings and lists."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from beamtok.arrays import MAX_ITEMS, Bytes, Flags, Int32s, allocate, check_size, with_room
from beamtok.kernels import gather

# Of text: enough to hide Python's overhead, and to take a reader's block whole.
BATCH_BYTES = 5 << 20


def offsets_of(lengths: NDArray[Any]) -> Int32s:
    """Return 0 and the running totals of `lengths`."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    check_size(offsets[-1])
    return offsets.astype(np.int32)


def positions_within(offsets: Int32s) -> Int32s:
    """Number the items of every row from 0."""
    positions = allocate(offsets[-1], np.int32)
    gather.count_up(np.diff(offsets), positions)
    return positions


def starts_character(text: Bytes) -> Flags:
    """Flag the bytes of UTF-8 that do not continue a character."""
    starts: Flags = text & 0xC0 != 0x80
    return starts


def owners(offsets: Int32s) -> Int32s:
    """Return the row of every item."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


@dataclasses.dataclass(frozen=True, slots=True)
class Ragged:
    """Row i is `values[offsets[i]:offsets[i + 1]]`, and the rows cover `values` exactly.

    Texts are rows of UTF-8 bytes; encoded texts are rows of int32 ids.
    """

    values: NDArray[Any]
    offsets: Int32s

    @classmethod
    def from_arrow(cls, array: pa.Array) -> Self:
        """View a string, binary or list array that has no nulls."""
        if not len(array):
            array = pa.array([], array.type)
        offsets = np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, 4 * array.offset)
        if pa.types.is_list(array.type):
            values = array.values.to_numpy()
        else:
            values = np.frombuffer(array.buffers()[2] or b"", np.uint8)
        return cls(values[offsets[0] : offsets[-1]], offsets - offsets[0])

    @classmethod
    def from_texts(cls, texts: Sequence[str] | Sequence[bytes]) -> Self:
        return cls.from_arrow(pa.array(texts, pa.binary()))

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[int]]) -> Self:
        return cls.from_arrow(pa.array(rows, pa.list_(pa.int32())))

    @classmethod
    def singles(cls, values: NDArray[Any]) -> Self:
        """Make a row of each value."""
        return cls(values, np.arange(len(values) + 1, dtype=np.int32))

    @classmethod
    def one_row(cls, values: NDArray[Any]) -> Self:
        return cls(values, np.array([0, len(values)], np.int32))

    @classmethod
    def concatenate(cls, parts: Sequence[Ragged]) -> Ragged:
        """Put the rows of several parts one after another."""
        with_values = [part for part in parts if len(part.values)]
        if len(with_values) == 1:
            lengths = np.concatenate([part.lengths for part in parts])
            return Ragged(with_values[0].values, offsets_of(lengths))
        builder = RaggedBuilder(sum(len(part.values) for part in parts))
        for part in parts:
            builder.add(part)
        return builder.build()

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Int32s:
        return self.offsets[1:] - self.offsets[:-1]

    def to_strings(self) -> pa.Array:
        return self.to_binary().view(pa.string())

    def to_binary(self) -> pa.Array:
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.values)]
        return pa.Array.from_buffers(pa.binary(), len(self), buffers)

    def to_lists(self) -> pa.Array:
        item = pa.field("element", pa.from_numpy_dtype(self.values.dtype), nullable=False)
        return pa.ListArray.from_arrays(self.offsets, self.values, pa.list_(item))

    def slice(self, start: int, stop: int) -> Ragged:
        offsets = self.offsets[start : stop + 1]
        return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def batches(self, size: int) -> Iterator[Ragged]:
        """Yield runs of whole rows of about `size` values each, and always at least one."""
        cuts = np.searchsorted(self.offsets, np.arange(size, len(self.values), size))
        for start, stop in itertools.pairwise([0, *sorted({*cuts.tolist(), len(self)})]):
            yield self.slice(start, stop)

    def grouped(self, groups: Int32s) -> Ragged:
        """Make one row of the rows `groups[i]` to `groups[i + 1]`."""
        return Ragged(self.values, self.offsets[groups])

    def cut(self, starts: Flags) -> tuple[Ragged, Int32s]:
        """Start a new row at each flagged value. Also return the offsets that undo this."""
        bounds = np.append(starts, True)
        bounds[self.offsets] = True
        offsets = np.flatnonzero(bounds).astype(np.int32)
        return Ragged(self.values, offsets), np.searchsorted(offsets, self.offsets).astype(np.int32)

    def where(self, kept: Flags) -> Ragged:
        """Keep only the flagged values, in their rows."""
        return Ragged(self.values[kept], offsets_of(kept)[self.offsets])

    def holds(self, places: NDArray[Any], wanted: Sequence[int]) -> Flags:
        """Tell for each row whether it has a wanted value at its place. An empty row has none."""
        found = self.lengths > 0
        found[found] = np.isin(self.values[places[found]], wanted)
        return found

    def starts(self, most: ArrayLike) -> Ragged:
        """Keep the first `most[i]` values of row i."""
        return self.spans(self.offsets[:-1], self.offsets[:-1] + np.minimum(self.lengths, most))

    def spans(self, starts: ArrayLike, ends: ArrayLike) -> Ragged:
        """Make a row of each `values[start:end]`. If they adjoin, the values are not copied."""
        starts, ends = np.ascontiguousarray(starts, np.int32), np.ascontiguousarray(ends, np.int32)
        offsets = offsets_of(ends - starts)
        shifts = (starts - offsets[:-1])[ends > starts]
        if len(shifts) and (shifts == shifts[0]).all():
            return Ragged(self.values[shifts[0] : shifts[0] + offsets[-1]], offsets)
        out = self._room_for(offsets[-1])
        width = self.values.itemsize
        gather.copy_spans(self.values.view(np.uint8), starts, ends, width, out.view(np.uint8))
        return Ragged(out[: offsets[-1]], offsets)

    def take(self, rows: NDArray[Any]) -> Ragged:
        """Select rows by number or by a boolean mask."""
        return self.spans(self.offsets[:-1][rows], self.offsets[1:][rows])

    def join(self, keys: Ragged, most: int | None = None) -> Ragged:
        """Replace each key by the row that it numbers. This turns words into ids, and ids into text.

        Knowing the `most` values that this can give saves a pass.
        """
        out = self._room_for(most or gather.measure_joined(self.offsets, keys.values))
        entries = with_room(self.values, self.offsets[-1] + gather.SLACK)
        offsets = np.zeros_like(keys.offsets)
        join = gather.join_bytes if self.values.dtype == np.uint8 else gather.join_ids
        join(entries, self.offsets, keys.values, keys.offsets, out, offsets[1:])
        return Ragged(out[: offsets[-1]], offsets)

    def surrounded(self, head: Sequence[int], tail: Sequence[int]) -> Ragged:
        """Put `head` before and `tail` after every row."""
        if not head and not tail:
            return self
        before, after = (np.array([*end], self.values.dtype).view(np.uint8) for end in (head, tail))
        offsets = offsets_of(self.lengths + (len(head) + len(tail)))
        out, source = self._room_for(offsets[-1]), self.values.view(np.uint8)
        gather.copy_surrounded(
            source, self.offsets, self.values.itemsize, before, after, out.view(np.uint8)
        )
        return Ragged(out[: offsets[-1]], offsets)

    def replaced(self, starts: Int32s, ends: Int32s, replacements: Ragged) -> Ragged:
        """Replace ascending spans of values, none empty or across rows, each by a row."""
        kept = np.column_stack([np.append(0, ends), np.append(starts, len(self.values))])
        new = len(self.values) + replacements.offsets
        spans = np.empty((2 * len(starts) + 1, 2), np.int32)
        spans[::2], spans[1::2, 0], spans[1::2, 1] = kept, new[:-1], new[1:]
        pool = Ragged(np.concatenate([self.values, replacements.values]), self.offsets)
        growth = offsets_of(replacements.lengths - (ends - starts))
        offsets = self.offsets + growth[np.searchsorted(starts, self.offsets)]
        return Ragged(pool.spans(spans[:, 0], spans[:, 1]).values, offsets)

    def _room_for(self, count: int) -> NDArray[Any]:
        check_size(count)
        return allocate(int(count) + gather.SLACK, self.values.dtype)


class RaggedBuilder:
    """Collects rows as they come, so that each part can be freed while it is still in cache."""

    def __init__(self, expected: int) -> None:
        self._expected, self._size = min(expected, MAX_ITEMS), 0
        self._values: NDArray[Any] = np.zeros(0)
        self._offsets = [np.zeros(1, np.int32)]

    def add(self, part: Ragged) -> None:
        start, self._size = self._size, self._size + len(part.values)
        check_size(self._size)
        if len(self._offsets) == 1:  # An only part need not be copied.
            self._values = part.values
        else:
            if len(self._offsets) == 2:  # Pages that are never written take no memory.
                first = self._values
                self._values = allocate(max(self._expected, start), part.values.dtype)
                self._values[:start] = first
            self._values = with_room(self._values, self._size)
            self._values[start : self._size] = part.values
        self._offsets.append(part.offsets[1:] + np.int32(start))

    def build(self) -> Ragged:
        return Ragged(self._values[: self._size], np.concatenate(self._offsets))


def interleaved(chosen: Flags, first: Ragged, second: Ragged) -> Ragged:
    """Take the next row of `first` wherever `chosen` is set, and else the next row of `second`."""
    order = np.empty(len(chosen), np.int32)
    order[chosen], order[~chosen] = np.arange(len(first)), np.arange(len(first), len(chosen))
    return Ragged.concatenate([first, second]).take(order)


def side_by_side(*columns: Ragged) -> Ragged:
    """Make row i of the i-th rows of all the columns."""
    count, width = len(columns[0]), len(columns)
    order = np.arange(count * width).reshape(width, count).T.ravel()
    rows = Ragged.concatenate(columns).take(order)
    return Ragged(rows.values, rows.offsets[::width].copy())
