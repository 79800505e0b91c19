"""The array types that all layers share, and getting and growing the arrays that kernels fill.

Kernels are compiled for exactly these annotations.
"""

from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from beamtok.errors import InputError

Bytes = NDArray[np.uint8]
Int8s = NDArray[np.int8]
Uint16s = NDArray[np.uint16]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]
Float64s = NDArray[np.float64]
Flags = NDArray[np.bool_]
AnyArray = NDArray[Any]

# Arrow's buffers may be read-only, which is a type of its own to Numba.
ReadBytes = Annotated[Bytes, "read-only"]
ReadInt8s = Annotated[Int8s, "read-only"]
ReadInt32s = Annotated[Int32s, "read-only"]
ReadInt64s = Annotated[Int64s, "read-only"]

MAX_ITEMS = 2**31 - 1
_LARGEST_POOLED = 1 << 25


def allocate(count: int, dtype: DTypeLike) -> AnyArray:
    """Like `np.empty`, but from Arrow's pool, which reuses pages instead of faulting in new ones."""
    size = int(count) * np.dtype(dtype).itemsize
    if size > _LARGEST_POOLED:  # NumPy asks for huge pages, and frees them at once.
        return np.empty(count, dtype)
    return np.frombuffer(pa.allocate_buffer(size), dtype)


def with_room(array: AnyArray, size: int) -> AnyArray:
    """Return the array if it holds `size` items, else a longer copy that ends in zeros."""
    if size <= len(array):
        return array
    longer = np.zeros(max(size, min(2 * len(array), MAX_ITEMS)), array.dtype)
    longer[: len(array)] = array
    return longer


def check_size(count: int) -> None:
    if count > MAX_ITEMS:
        raise InputError("A batch holds over 2 billion bytes or tokens. Pass fewer rows at a time.")
