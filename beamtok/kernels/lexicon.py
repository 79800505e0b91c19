"""A hash table that numbers distinct words in the order of their first appearance.

A slot is two 64-bit integers, and is empty if the second is 0:

                    head             tail (32 bits)              32 bits
    short word    | bytes 0 to 7   | bytes 8 to 10, length + 1 | number |
    longer word   | its hash       | LONG                      | number |

So a short word is recognized in its slot, and only a longer one is compared with the stored
spelling. Probing is linear, and the table is never more than half full.
"""

from typing import NamedTuple

import numpy as np

from beamtok.arrays import Bytes, Int32s, Int64s, ReadBytes, ReadInt32s, ReadInt64s
from beamtok.kernels.gather import copy_items
from beamtok.kernels.intrinsics import at, load_8, mix, prefetch
from beamtok.kernels.jit import kernel, step

BLOCK = 256  # Words whose slots are fetched from memory together.
KEY_ITEMS = 4 * BLOCK
MISSING = -1

_SHORT = 11
_LONG = 0x7F << 24
_TAIL = 0xFFFFFFFF
# By length, which of the next 8 and 3 bytes are the word's own.
_HEAD_MASKS = np.array([(1 << 8 * min(size, 8)) - 1 for size in range(13)], np.uint64).view(
    np.int64
)
_TAIL_MASKS = np.array([(1 << 8 * max(size - 8, 0)) - 1 & 0xFFFFFF for size in range(13)], np.int64)
# Each has bytes that UTF-8 never holds, so no text cancels it and zeroes a product.
_SALT, _OTHER_SALT = 0x2DFF8D72C1A7F9E5, 0x5BC0E995F6D1FA37


class Table(NamedTuple):
    slots: Int64s
    spellings: Bytes  # Word i is spellings[offsets[i]:offsets[i + 1]].
    offsets: Int32s
    size: Int64s  # One item: the number of words.
    keys: Int64s  # Scratch, of KEY_ITEMS: head, tail, home slot and word, for each word of a block.


@kernel
def number_words(
    table: Table, text: ReadBytes, offsets: ReadInt32s, first: int, add: bool, numbers: Int32s
) -> int:
    """Number the words from `first` on. Return the word at which room ran out, or their count."""
    count = len(offsets) - 1
    for block in range(first, count, BLOCK):
        if add and table.size[0] + BLOCK > len(table.slots) // 4:
            return block
        end = min(block + BLOCK, count)
        left = end - block
        if offsets[end] + 16 <= len(text):
            left = _number_at_home(table, text, offsets, block, end, numbers)
        else:
            for index in range(left):
                table.keys[4 * index + 3] = block + index
        _number_the_rest(table, text, offsets, left, add, numbers)
    return count


@step
def _number_at_home(
    table: Table, text: ReadBytes, offsets: ReadInt32s, first: int, end: int, numbers: Int32s
) -> int:
    """Number the short words that are in their home slot, without a branch. List the others."""
    slots, keys = table.slots, table.keys
    for word in range(first, end):
        start = offsets[at(word)]
        length = min(offsets[at(word + 1)] - start, _SHORT + 1)  # No slot has that length.
        head = load_8(text, start) & _HEAD_MASKS[at(length)]
        tail = load_8(text, start + 8) & _TAIL_MASKS[at(length)] | (length + 1) << 24
        _note_key(table, word - first, head, tail)
    left = 0
    for word in range(first, end):
        key = 4 * (word - first)
        home = keys[at(key + 2)]
        found = slots[at(home + 1)]
        numbers[at(word)] = found >> 32
        keys[at(4 * left + 3)] = word
        left += (slots[at(home)] ^ keys[at(key)]) | (found & _TAIL ^ keys[at(key + 1)]) != 0
    return left


@step
def _number_the_rest(
    table: Table, text: ReadBytes, offsets: ReadInt32s, count: int, add: bool, numbers: Int32s
) -> None:
    slots, keys = table.slots, table.keys
    for index in range(count):
        word = keys[at(4 * index + 3)]
        head, tail = _key(text, offsets[at(word)], offsets[at(word + 1)] - offsets[at(word)])
        _note_key(table, index, head, tail)
    for key in range(0, 4 * count, 4):
        head, tail, slot, word = (
            keys[at(key)],
            keys[at(key + 1)],
            keys[at(key + 2)],
            keys[at(key + 3)],
        )
        while True:
            found = slots[at(slot + 1)]
            number = found >> 32
            if (slots[at(slot)] ^ head) | (found & _TAIL ^ tail) == 0:
                if tail != _LONG or _is_spelled(table, number, text, offsets, word):
                    break
            elif found == 0:
                number = _store(table, text, offsets, word) if add else MISSING
                if add:
                    slots[at(slot)], slots[at(slot + 1)] = head, number << 32 | tail
                break
            slot = (slot + 2) & len(slots) - 2
        numbers[at(word)] = number


@step
def _note_key(table: Table, index: int, head: int, tail: int) -> None:
    home = _hash(head, tail) & len(table.slots) - 2
    prefetch(table.slots, home)
    keys = table.keys
    keys[at(4 * index)], keys[at(4 * index + 1)], keys[at(4 * index + 2)] = head, tail, home


@kernel
def move_slots(old: Int64s, new: Int64s) -> None:
    """Enter the words of a full table into a larger, empty one."""
    wrap = len(new) - 2
    for source in range(0, len(old), 2):
        if old[source + 1]:
            slot = _hash(old[source], old[source + 1] & _TAIL) & wrap
            while new[at(slot + 1)]:
                slot = (slot + 2) & wrap
            new[at(slot)], new[at(slot + 1)] = old[source], old[source + 1]


@kernel
def hash_words(text: ReadBytes, offsets: ReadInt32s, hashes: Int64s) -> None:
    """Hash each word to 31 bits that are unrelated to its slot."""
    for word in range(len(offsets) - 1):
        head, tail = _key(text, offsets[word], offsets[word + 1] - offsets[word])
        hashes[word] = mix(_hash(head, tail), _SALT) >> 32 & 0x7FFFFFFF


@kernel
def tally(numbers: ReadInt32s, weights: ReadInt64s, counts: Int64s) -> None:
    """Add each weight, or 1 if there are no weights, to the count of its number."""
    for index in range(len(numbers)):
        counts[at(numbers[at(index)])] += weights[at(index)] if len(weights) else 1


@step
def _hash(head: int, tail: int) -> int:
    return mix(head ^ _SALT, tail ^ _OTHER_SALT)


@step
def _key(text: ReadBytes, start: int, length: int) -> tuple[int, int]:
    if length > _SHORT:
        last = start + length - 8
        digest = length
        for position in range(start, last - 8, 16):
            digest = _hash(load_8(text, position), load_8(text, position + 8) ^ digest)
        return _hash(load_8(text, max(start, last - 8)), load_8(text, last) ^ digest), _LONG
    head = tail = 0
    if start + 16 <= len(text):
        head = load_8(text, start) & _HEAD_MASKS[at(length)]
        tail = load_8(text, start + 8) & _TAIL_MASKS[at(length)]
    else:
        for offset in range(min(length, 8)):
            head |= (text[start + offset] & 0xFF) << 8 * offset
        for offset in range(length - 8):
            tail |= (text[start + 8 + offset] & 0xFF) << 8 * offset
    return head, tail | (length + 1) << 24


@step
def _is_spelled(table: Table, number: int, text: ReadBytes, offsets: ReadInt32s, word: int) -> bool:
    start, stored = offsets[at(word)], table.offsets[at(number)]
    length = offsets[at(word + 1)] - start
    if table.offsets[at(number + 1)] - stored != length:
        return False
    difference = load_8(text, start + length - 8) ^ load_8(table.spellings, stored + length - 8)
    offset = 0
    while offset < length - 8:
        difference |= load_8(text, start + offset) ^ load_8(table.spellings, stored + offset)
        offset += 8
    return difference == 0


@step
def _store(table: Table, text: ReadBytes, offsets: ReadInt32s, word: int) -> int:
    number: int = table.size[0]
    length = offsets[at(word + 1)] - offsets[at(word)]
    copy_items(text, offsets[at(word)], length, table.spellings, table.offsets[at(number)])
    table.offsets[at(number + 1)] = table.offsets[at(number)] + length
    table.size[0] += 1
    return number
