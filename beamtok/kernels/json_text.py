"""Finding JSON records, and taking out their text, which leaves Arrow's slower parser little to read.

    records    {"id": 7, "text": "One\\ntwo"}
    rest       {"id": 7, "text": ""}
    texts      One⏎two

Only strings and what lies between records are checked here. The rest is for that parser.
"""

import numpy as np

from beamtok.arrays import Bytes, Int32s, ReadBytes
from beamtok.kernels.gather import copy_items
from beamtok.kernels.intrinsics import at, lowest_bit, widen, without_lowest_bit
from beamtok.kernels.jit import kernel, step
from beamtok.kernels.utf8 import find_at_least, find_equal, holds_at, write_character

INVALID = -1
OUTSIDE, _BEFORE_FIRST, AFTER_ITEM, _BEFORE_NEXT = range(4)  # Places, as seen from an array.

_QUOTE, _BACKSLASH, _COLON, _COMMA, _OPENER, _CLOSER, _SPACE, _U = b'"\\:,[] u'
_IS_SPACE = np.isin(range(256), list(b" \t\r\n"))
_ENDS_WORD = np.isin(range(256), list(b' \t\r\n,"[]{}'))  # Such as a number, or `null`.
_UNESCAPED = np.zeros(256, np.uint8)
_UNESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.array(["0123456789abcdef".find(chr(byte).lower()) for byte in range(256)], np.int8)
_DEPTH_CHANGE = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)


@kernel
def find_records(
    text: ReadBytes, limit: int, is_last: bool, place: int, starts: Int32s, ends: Int32s
) -> tuple[int, int, int]:
    """Find the whole values that start before `limit`, in a series of them or of arrays of them.

    Count them, and return the position and the place that were reached.
    """
    count = position = 0
    while position < min(limit, len(text)):
        byte, end = text[at(position)], position + 1
        if _IS_SPACE[at(byte)]:
            pass
        elif place == OUTSIDE and byte == _OPENER:
            place = _BEFORE_FIRST
        elif byte == _CLOSER and (place == _BEFORE_FIRST or place == AFTER_ITEM):  # noqa: SIM109
            place = OUTSIDE
        elif place == AFTER_ITEM:
            if byte != _COMMA:
                break
            place = _BEFORE_NEXT
        else:
            end = _end_of_value(text, position)
            if end >= len(text) and not is_last:
                break
            starts[at(count)], ends[at(count)] = position, min(end, len(text))
            count, place = count + 1, OUTSIDE if place == OUTSIDE else AFTER_ITEM
        position = min(end, len(text))
    return count, position, place


@step
def _end_of_value(text: ReadBytes, position: int) -> int:
    depth = 0
    while position < len(text):
        byte = text[at(position)]
        depth += _DEPTH_CHANGE[at(byte)]
        position = _end_of_string(text, position + 1) if byte == _QUOTE else position + 1
        if depth <= 0 and (_ENDS_WORD[at(byte)] or position == len(text)):
            break
        if depth <= 0 and _ENDS_WORD[at(text[at(position)])]:
            break
    return position


@step
def _end_of_string(text: ReadBytes, position: int) -> int:
    for block in range(position, len(text), 64):
        quotes = find_equal(text, block, len(text), _QUOTE)
        while quotes:
            quote = escapes = block + lowest_bit(quotes)
            while text[at(escapes - 1)] == _BACKSLASH:
                escapes -= 1
            if not (quote - escapes) & 1:
                return quote + 1
            quotes = without_lowest_bit(quotes)
    return len(text)


@kernel
def lift_texts(
    records: ReadBytes, key: ReadBytes, rest: Bytes, texts: Bytes, offsets: Int32s
) -> int:
    """Move out the strings that outermost objects have under `key`, which comes with its quotes.

    Return the size of the rest, or INVALID unless there are just as many as `offsets` are for.
    """
    position = kept = depth = count = offsets[0] = 0
    while position < len(records):
        byte = rest[at(kept)] = records[at(position)]
        depth += _DEPTH_CHANGE[at(byte)]
        position, kept = position + 1, kept + 1
        if byte != _QUOTE:
            continue
        value = _string_under(records, position - 1, key) if depth == 1 else INVALID
        end, size = _read_string(records, max(position, value), texts, offsets[at(count)])
        if end == INVALID or (value != INVALID and count + 1 == len(offsets)):
            return INVALID
        length = (end - 1 if value == INVALID else value) - position
        copy_items(records, position, length, rest, kept)
        rest[at(kept + length)] = _QUOTE
        position, kept = end, kept + length + 1
        if value != INVALID:
            count += 1
            offsets[at(count)] = size
    return kept if count + 1 == len(offsets) else INVALID


@step
def _string_under(records: ReadBytes, position: int, key: ReadBytes) -> int:
    """If `key` stands here and its value is a string, return where that string's content starts."""
    if not holds_at(records, position, key):
        return INVALID
    position += len(key)
    for mark in (_COLON, _QUOTE):
        while position < len(records) and records[at(position)] == _SPACE:
            position += 1
        if position == len(records) or records[at(position)] != mark:
            return INVALID
        position += 1
    return position


@step
def _read_string(records: ReadBytes, position: int, out: Bytes, size: int) -> tuple[int, int]:
    """Append a string's content to `out`. Return the position after its end, and the new size."""
    end = len(records)
    for block in range(position, end, 64):
        marks = find_equal(records, block, end, _QUOTE) | ~find_at_least(
            records, block, end, _SPACE
        )
        marks |= find_equal(records, block, end, _BACKSLASH)
        while marks:
            mark, marks = block + lowest_bit(marks), without_lowest_bit(marks)
            if mark < position:  # It was part of an escape.
                continue
            if mark >= end:
                return INVALID, size
            copy_items(records, position, mark - position, out, size)
            size += mark - position
            if records[at(mark)] == _QUOTE:
                return mark + 1, size
            if records[at(mark)] != _BACKSLASH or mark + 1 == end:
                return INVALID, size
            out[at(size)] = _UNESCAPED[at(records[at(mark + 1)])]
            if out[at(size)]:
                position, size = mark + 2, size + 1
            else:
                code_point, position = _escaped_character(records, mark)
                if code_point < 0:
                    return INVALID, size
                size = write_character(code_point, out, size)
    return INVALID, size


@step
def _escaped_character(records: ReadBytes, position: int) -> tuple[int, int]:
    """Read one UTF-16 escape, or a pair of surrogates. Anything else gives a negative number."""
    first = _code_unit(records, position)
    if not 0xD800 <= first < 0xE000:
        return first, position + 6
    second = _code_unit(records, position + 6)
    if first >= 0xDC00 or not 0xDC00 <= second < 0xE000:
        return INVALID, position
    return 0x10000 + (first - 0xD800 << 10 | second - 0xDC00), position + 12


@step
def _code_unit(records: ReadBytes, position: int) -> int:
    if position + 6 > len(records):
        return INVALID
    unit = 0 if records[at(position)] == _BACKSLASH and records[at(position + 1)] == _U else INVALID
    for offset in range(2, 6):
        unit = unit << 4 | widen(_HEX[at(records[at(position + offset)])])
    return unit
