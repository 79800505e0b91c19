"""Best-fit packing: each item goes into the row that it leaves with the least room.

Rows with the same room form a stack, and one bit for each amount of room says if it has any.
"""

from beamtok.arrays import Int32s, Int64s
from beamtok.kernels.intrinsics import lowest_bit
from beamtok.kernels.jit import kernel, step

EMPTY = -1


@kernel
def fit_best(sizes: Int32s, tops: Int32s, below: Int32s, available: Int64s, rows: Int32s) -> None:
    """Write the row of each item. `tops` is all EMPTY, for every room up to a row's length."""
    length, opened = len(tops) - 1, 0
    for item in range(len(sizes)):
        room = _least_room(available, sizes[item] + 0)
        if room == EMPTY:
            row, room, opened = opened, length, opened + 1
        else:
            row = tops[room]
            tops[room] = below[row]
            if tops[room] == EMPTY:
                available[room >> 6] &= ~(1 << (room & 63))
        rows[item] = row
        room -= sizes[item]
        below[row], tops[room] = tops[room], row
        available[room >> 6] |= 1 << (room & 63)


@step
def _least_room(available: Int64s, needed: int) -> int:
    enough = -1 << (needed & 63)
    for word in range(needed >> 6, len(available)):
        if available[word] & enough:
            return 64 * word + lowest_bit(available[word] & enough)
        enough = -1
    return EMPTY
