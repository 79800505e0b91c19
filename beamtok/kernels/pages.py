"""The loops behind a Parquet page: numbering its values, and writing runs."""

from beamtok.arrays import Bytes, Int32s, ReadInt8s, ReadInt32s
from beamtok.kernels.intrinsics import at, store_4
from beamtok.kernels.jit import kernel

INDEX_SLACK = 4  # Each index is stored as four bytes, and the next overwrites the spare ones.
LONGEST_RUN = 6  # Bytes.


@kernel
def index_values(
    values: ReadInt32s, lowest: int, numbers: Int32s, dictionary: Int32s, width: int, out: Bytes
) -> int:
    """List and count the distinct values, and write each value's place in `width` bytes.

    `numbers` has a -1 for each possible value from `lowest` on.
    """
    count = 0
    for position in range(len(values)):
        value = values[at(position)]
        if numbers[at(value - lowest)] < 0:
            numbers[at(value - lowest)], dictionary[at(count)] = count, value
            count += 1
        store_4(out, position * width, numbers[at(value - lowest)])
    return count


@kernel
def write_runs(lengths: ReadInt32s, values: ReadInt8s, out: Bytes) -> int:
    """Write each run that is not empty: twice its length as a varint, then its value. Count bytes."""
    size = 0
    for run in range(len(lengths)):
        header = lengths[at(run)] << 1
        while header > 0x7F:
            out[at(size)] = header & 0x7F | 0x80
            size, header = size + 1, header >> 7
        out[at(size)], out[at(size + 1)] = header, values[at(run)]
        size += 2 * (header != 0)
    return size
