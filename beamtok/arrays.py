"""The array types that all layers share. Kernels are compiled for exactly these annotations."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Int8s = NDArray[np.int8]
Uint16s = NDArray[np.uint16]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]
Flags = NDArray[np.bool_]
AnyArray = NDArray[Any]

# Arrow's buffers may be read-only, which is a type of its own to Numba.
ReadBytes = Annotated[Bytes, "read-only"]
ReadInt32s = Annotated[Int32s, "read-only"]
ReadInt64s = Annotated[Int64s, "read-only"]
