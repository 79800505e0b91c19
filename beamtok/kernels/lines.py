"""Finding line breaks."""

from beamtok.arrays import Int32s, ReadBytes
from beamtok.kernels.intrinsics import at, lowest_bit, without_lowest_bit
from beamtok.kernels.jit import kernel
from beamtok.kernels.utf8 import find_equal

_NEWLINE = 0x0A


@kernel
def find_breaks(text: ReadBytes, breaks: Int32s) -> int:
    """Write the position of each line feed, and count them."""
    count = 0
    for start in range(0, len(text), 64):
        found = find_equal(text, start, len(text), _NEWLINE)
        while found:
            breaks[at(count)] = start + lowest_bit(found)
            count, found = count + 1, without_lowest_bit(found)
    return count
