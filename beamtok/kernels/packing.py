"""Best-fit packing, in which each item goes into the row that it leaves with the least room.

Rows with the same room form a stack. One bit for each amount of room says if it has any rows, and
one bit for each word of those bits says if any is set, so that long rows are searched quickly too.
"""

from typing import NamedTuple

from beamtok.arrays import Int32s, Int64s, ReadInt32s
from beamtok.kernels.intrinsics import lowest_bit
from beamtok.kernels.jit import kernel, step

NONE = -1


class OpenRows(NamedTuple):
    tops: Int32s  # For each room up to a row's length, the last row to be left with it, or NONE.
    below: Int32s  # For each row, the next in its stack.
    rooms: Int64s  # Bits.
    words: Int64s  # Bits.


@kernel
def fit_best(sizes: ReadInt32s, open_rows: OpenRows, rows: Int32s) -> None:
    """Write the row of each item, in turn. No item may be longer than a row."""
    length, opened = len(open_rows.tops) - 1, 0
    for item in range(len(sizes)):
        room = _least_room(open_rows, sizes[item])
        if room == NONE:
            row, room = opened, length
            opened += 1
        else:
            row = _pop(open_rows, room)
        rows[item] = row
        _push(open_rows, room - sizes[item], row)


@step
def _least_room(open_rows: OpenRows, needed: int) -> int:
    word = needed >> 6
    enough = open_rows.rooms[word] & -1 << (needed & 63)
    if not enough:
        word = _next_bit(open_rows.words, word + 1)
        if word == NONE:
            return NONE
        enough = open_rows.rooms[word]
    return 64 * word + lowest_bit(enough)


@step
def _next_bit(bits: Int64s, start: int) -> int:
    wanted = -1 << (start & 63)
    for word in range(start >> 6, len(bits)):
        if bits[word] & wanted:
            return 64 * word + lowest_bit(bits[word] & wanted)
        wanted = -1
    return NONE


@step
def _push(open_rows: OpenRows, room: int, row: int) -> None:
    open_rows.below[row] = open_rows.tops[room]
    open_rows.tops[room] = row
    open_rows.rooms[room >> 6] |= 1 << (room & 63)
    open_rows.words[room >> 12] |= 1 << (room >> 6 & 63)


@step
def _pop(open_rows: OpenRows, room: int) -> int:
    row: int = open_rows.tops[room]
    open_rows.tops[room] = open_rows.below[row]
    if open_rows.tops[room] == NONE:
        open_rows.rooms[room >> 6] &= ~(1 << (room & 63))
        if not open_rows.rooms[room >> 6]:
            open_rows.words[room >> 12] &= ~(1 << (room >> 6 & 63))
    return row
