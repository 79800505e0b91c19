"""Rows of unequal length in one flat array, laid out as Arrow lays out strings and lists."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, DTypeLike, NDArray

from beamtok.arrays import Int32s
from beamtok.errors import InputError
from beamtok.kernels import gather

_MAX_ITEMS = 2**31 - 1


def allocate(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """Like `np.empty`, but from Arrow's pool, which reuses pages instead of faulting in new ones."""
    return np.frombuffer(pa.allocate_buffer(count * np.dtype(dtype).itemsize), dtype)


def offsets_of(lengths: NDArray[Any]) -> Int32s:
    """Return 0 and the running totals of `lengths`."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    _check_size(offsets[-1])
    return offsets.astype(np.int32)


def positions_within(offsets: Int32s) -> Int32s:
    """Number the items of every row from 0."""
    return np.arange(offsets[-1], dtype=np.int32) - np.repeat(offsets[:-1], np.diff(offsets))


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
    def concatenate(cls, parts: Sequence["Ragged"]) -> Self:
        """Put the rows of several parts one after another."""
        offsets = offsets_of(np.concatenate([part.lengths for part in parts]))
        return cls(np.concatenate([part.values for part in parts]), offsets)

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

    def slice(self, start: int, stop: int) -> "Ragged":
        offsets = self.offsets[start : stop + 1]
        return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def batches(self, size: int) -> Iterator["Ragged"]:
        """Yield runs of whole rows of about `size` values each, and always at least one."""
        cuts = np.searchsorted(self.offsets, np.arange(size, len(self.values), size))
        for start, stop in itertools.pairwise([0, *sorted({*cuts.tolist(), len(self)})]):
            yield self.slice(start, stop)

    def grouped(self, groups: Int32s) -> "Ragged":
        """Make one row of the rows `groups[i]` to `groups[i + 1]`."""
        return Ragged(self.values, self.offsets[groups])

    def spans(self, starts: ArrayLike, ends: ArrayLike) -> "Ragged":
        """Make a row of each `values[start:end]`."""
        starts, ends = np.ascontiguousarray(starts, np.int32), np.ascontiguousarray(ends, np.int32)
        offsets = offsets_of(ends - starts)
        out = self._room_for(offsets[-1])
        width = self.values.itemsize
        gather.copy_spans(self.values.view(np.uint8), starts, ends, width, out.view(np.uint8))
        return Ragged(out[: offsets[-1]], offsets)

    def take(self, rows: NDArray[Any]) -> "Ragged":
        """Select rows by number or by a boolean mask."""
        return self.spans(self.offsets[:-1][rows], self.offsets[1:][rows])

    def join(self, keys: "Ragged", head: ArrayLike = (), tail: ArrayLike = ()) -> "Ragged":
        """Replace each key by the row that it numbers, and put `head` and `tail` around each row.

        Words become ids this way, and ids become text.
        """
        head, tail = np.asarray(head, self.values.dtype), np.asarray(tail, self.values.dtype)
        offsets = np.empty(len(keys) + 1, np.int32)
        margin = len(head) + len(tail)
        total = gather.measure_joined(self.offsets, keys.values, keys.offsets, margin, offsets)
        out = self._room_for(total)
        gather.copy_joined(
            self.values.view(np.uint8),
            self.offsets,
            self.values.itemsize,
            keys.values,
            keys.offsets,
            head.view(np.uint8),
            tail.view(np.uint8),
            out.view(np.uint8),
        )
        return Ragged(out[:total], offsets)

    def _room_for(self, count: int) -> NDArray[Any]:
        _check_size(count)
        return allocate(int(count) + gather.SPILL, self.values.dtype)


def side_by_side(*columns: Ragged) -> Ragged:
    """Make row i of the i-th rows of all the columns."""
    count, width = len(columns[0]), len(columns)
    order = np.arange(count * width).reshape(width, count).T.ravel()
    rows = Ragged.concatenate(columns).take(order)
    return Ragged(rows.values, rows.offsets[::width].copy())


def _check_size(count: int) -> None:
    if count > _MAX_ITEMS:
        raise InputError("A batch holds over 2 billion bytes or tokens. Pass fewer rows at a time.")
