"""Code points in valid UTF-8, and scanning text 64 bytes at a time, as for line breaks."""

from beamtok.arrays import Bytes, Int32s, ReadBytes
from beamtok.kernels.intrinsics import (
    at,
    bits_at_least,
    bits_equal,
    count_bits,
    lowest_bit,
    without_lowest_bit,
)
from beamtok.kernels.jit import kernel, step

FIRST_LEAD_BYTE = 0xC0
_NEWLINE = 0x0A


@step
def is_continuation(byte: int) -> bool:
    return byte & 0xC0 == 0x80


@step
def character_length(lead: int) -> int:
    return 1 + (lead >= FIRST_LEAD_BYTE) + (lead >= 0xE0) + (lead >= 0xF0)


@step
def read_character(text: ReadBytes, position: int) -> tuple[int, int]:
    """Return the code point that starts at `position`, and its length in bytes."""
    lead = text[at(position)] & 0xFF
    if lead < 0x80:
        return lead, 1
    second = text[at(position + 1)] & 0x3F
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | second, 2
    third = text[at(position + 2)] & 0x3F
    if lead < 0xF0:
        return (lead & 0x0F) << 12 | second << 6 | third, 3
    return (lead & 0x07) << 18 | second << 12 | third << 6 | text[at(position + 3)] & 0x3F, 4


@step
def write_character(code_point: int, out: Bytes, position: int) -> int:
    """Write a code point at `position` and return the position after it."""
    if code_point < 0x80:
        out[position] = code_point
        return position + 1
    length = 2 + (code_point >= 0x800) + (code_point >= 0x10000)
    for offset in range(length - 1, 0, -1):
        out[position + offset] = 0x80 | code_point & 0x3F
        code_point >>= 6
    out[position] = 0xF00 >> length | code_point
    return position + length


@step
def character_start(text: ReadBytes, position: int) -> int:
    """Return where the character that holds the byte at `position` starts."""
    while is_continuation(text[position]):
        position -= 1
    return position


@step
def holds_at(text: ReadBytes, position: int, wanted: ReadBytes) -> bool:
    if position + len(wanted) > len(text):
        return False
    offset = 0
    while offset < len(wanted) and text[at(position + offset)] == wanted[at(offset)]:
        offset += 1
    return offset == len(wanted)


@step
def find_at_least(text: ReadBytes, start: int, end: int, byte: int) -> int:
    """Set bit i where `text[start + i] >= byte`, for up to 64 bytes before `end`."""
    if start + 64 <= end:
        return bits_at_least(text, start, byte)
    bits = 0
    for position in range(start, end):
        bits |= (text[at(position)] >= byte) << (position - start)
    return bits


@step
def find_equal(text: ReadBytes, start: int, end: int, byte: int) -> int:
    """Set bit i where `text[start + i] == byte`, for up to 64 bytes before `end`."""
    if start + 64 <= end:
        return bits_equal(text, start, byte)
    bits = 0
    for position in range(start, end):
        bits |= (text[at(position)] == byte) << (position - start)
    return bits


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


@kernel
def count_breaks(text: ReadBytes) -> int:
    count = 0
    for start in range(0, len(text), 64):
        count += count_bits(find_equal(text, start, len(text), _NEWLINE))
    return count
