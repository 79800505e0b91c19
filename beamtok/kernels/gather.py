"""Copying many short stretches of bytes. Ids are copied as their bytes too."""

from beamtok.arrays import Bytes, Int32s, ReadBytes, ReadInt32s
from beamtok.kernels.intrinsics import at, copy_32
from beamtok.kernels.jit import kernel, step

SPILL = 32  # A copy may write this many bytes past its end, so every target has room for them.


@step
def copy_bytes(source: ReadBytes, start: int, length: int, out: Bytes, position: int) -> None:
    """Copy in whole blocks, as one wide move beats a loop of the exact length."""
    if start + length + SPILL <= len(source):
        copy_32(source, start, out, position)
        done = 32
        while done < length:
            copy_32(source, start + done, out, position + done)
            done += 32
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
        copy_bytes(source, starts[span] * width, length, out, position)
        position += length


@kernel
def measure_joined(
    entry_offsets: ReadInt32s, keys: ReadInt32s, rows: ReadInt32s, margin: int, out_offsets: Int32s
) -> int:
    """Find the offsets of rows that each join the entries of their keys, plus `margin` items."""
    total = 0
    out_offsets[0] = 0
    for row in range(len(rows) - 1):
        total += margin
        for index in range(rows[row], rows[row + 1]):
            key = keys[at(index)]
            total += entry_offsets[at(key + 1)] - entry_offsets[at(key)]
        out_offsets[row + 1] = total
    return total


@kernel
def copy_joined(
    entries: ReadBytes,
    entry_offsets: ReadInt32s,
    width: int,
    keys: ReadInt32s,
    rows: ReadInt32s,
    head: ReadBytes,
    tail: ReadBytes,
    out: Bytes,
) -> int:
    """Write each row as `head`, the entries of its keys, `tail`. Return the number of items."""
    position = 0
    for row in range(len(rows) - 1):
        copy_bytes(head, 0, len(head), out, position)
        position += len(head)
        for index in range(rows[row], rows[row + 1]):
            key = keys[at(index)]
            start = entry_offsets[at(key)] * width
            length = entry_offsets[at(key + 1)] * width - start
            copy_bytes(entries, start, length, out, position)
            position += length
        copy_bytes(tail, 0, len(tail), out, position)
        position += len(tail)
    return position // width
