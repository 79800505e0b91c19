"""Copying many short spans of bytes. Ids are copied as their bytes too."""

from beamtok.arrays import AnyArray, Bytes, Int32s, ReadBytes, ReadInt32s
from beamtok.kernels.intrinsics import at, copy_32, prefetch
from beamtok.kernels.jit import kernel, step

SLACK = 32  # A copy may write this many bytes past its end, so every target has room for them.
_WRITE_AHEAD = 256  # Items.


@step
def copy_items(source: AnyArray, start: int, length: int, out: AnyArray, position: int) -> None:
    """Copy in whole blocks, as one wide move beats a loop of the exact length."""
    if start + length + SLACK <= len(source):
        done = copy_32(source, start, out, position)
        while done < length:
            done += copy_32(source, start + done, out, position + done)
    else:
        for offset in range(length):
            out[at(position + offset)] = source[at(start + offset)]


@kernel
def copy_spans(
    source: ReadBytes, starts: ReadInt32s, ends: ReadInt32s, width: int, out: Bytes
) -> None:
    """Write `source[start:end]` for each span, one after another. Items are `width` bytes wide."""
    position = 0
    for span in range(len(starts)):
        length = (ends[span] - starts[span]) * width
        copy_items(source, starts[span] * width, length, out, position)
        position += length


@kernel
def copy_surrounded(
    source: ReadBytes, rows: ReadInt32s, width: int, head: ReadBytes, tail: ReadBytes, out: Bytes
) -> None:
    """Write each row between `head` and `tail`."""
    position = 0
    for row in range(len(rows) - 1):
        length = (rows[row + 1] - rows[row]) * width
        copy_items(head, 0, len(head), out, position)
        copy_items(source, rows[row] * width, length, out, position + len(head))
        copy_items(tail, 0, len(tail), out, position + len(head) + length)
        position += len(head) + length + len(tail)


@kernel
def translate(ids_by_byte: ReadInt32s, text: ReadBytes, ids: Int32s) -> None:
    """NumPy's `take` would first widen every byte to eight."""
    for position in range(len(text)):
        ids[at(position)] = ids_by_byte[at(text[at(position)])]


@kernel
def measure_joined(entry_offsets: ReadInt32s, keys: ReadInt32s) -> int:
    """Count the items in the entries of all the keys."""
    total = 0
    for index in range(len(keys)):
        total += entry_offsets[at(keys[index] + 1)] - entry_offsets[at(keys[index])]
    return total


@kernel
def join_bytes(
    entries: ReadBytes,
    offsets: ReadInt32s,
    keys: ReadInt32s,
    rows: ReadInt32s,
    out: Bytes,
    ends: Int32s,
) -> None:
    _join(entries, offsets, keys, rows, out, ends)


@kernel
def join_ids(
    entries: ReadInt32s,
    offsets: ReadInt32s,
    keys: ReadInt32s,
    rows: ReadInt32s,
    out: Int32s,
    ends: Int32s,
) -> None:
    _join(entries, offsets, keys, rows, out, ends)


@step
def _join(
    entries: AnyArray,
    offsets: ReadInt32s,
    keys: ReadInt32s,
    rows: ReadInt32s,
    out: AnyArray,
    ends: Int32s,
) -> None:
    """Write the entries of each row's keys. `entries` end in SLACK spare items."""
    position = 0
    for row in range(len(rows) - 1):
        for key in keys[rows[at(row)] : rows[at(row + 1)]]:
            prefetch(out, position + _WRITE_AHEAD)
            start = offsets[at(key)]
            length = offsets[at(key + 1)] - start
            done = copy_32(entries, start, out, position)
            while done < length:
                done += copy_32(entries, start + done, out, position + done)
            position += length
        ends[at(row)] = position


@kernel
def count_up(lengths: ReadInt32s, positions: Int32s) -> None:
    """Write 0, 1, 2 and so on for each sequence in turn."""
    start = 0
    for length in lengths:
        for position in range(length):
            positions[at(start + position)] = position
        start += length
