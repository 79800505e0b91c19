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
_HEADS, _TAILS, _HOMES, _WORDS = range(0, KEY_ITEMS, BLOCK)
MISSING = -1

_SHORT = 11
_LONG = 0x7F << 24
_TAIL = 0xFFFFFFFF
# By length: which of the next 8 bytes are the word's own, which of the 3 after, and its length + 1.
_HEAD, _TAIL_BYTES, _LENGTH = 0, 16, 32
_BY_LENGTH = np.array(
    [(1 << 8 * min(size, 8)) - 1 for size in range(16)]
    + [(1 << 8 * max(size - 8, 0)) - 1 & 0xFFFFFF for size in range(16)]
    + [size + 1 << 24 for size in range(16)],
    np.uint64,
).view(np.int64)
# Each has bytes that UTF-8 never holds, so no text cancels it and zeroes a product.
_SALT, _OTHER_SALT = 0x2DFF8D72C1A7F9E5, 0x5BC0E995F6D1FA37


class Table(NamedTuple):
    slots: Int64s
    spellings: Bytes  # Word i is spellings[offsets[i]:offsets[i + 1]].
    offsets: Int32s
    size: Int64s  # One item: the number of words.
    keys: Int64s  # Scratch, of KEY_ITEMS: the heads, tails, home slots and places of a block.


@kernel
def number_words(
    table: Table, text: ReadBytes, offsets: ReadInt32s, first: int, add: bool, numbers: Int32s
) -> int:
    """Number the words from `first` on. Return the word at which room ran out, or their count."""
    for start in range(first, len(offsets) - 1, BLOCK):
        if add and table.size[0] + BLOCK > len(table.slots) // 4:
            return start
        block = offsets[start : start + BLOCK + 1]
        left = len(block) - 1
        if block[-1] + 16 <= len(text):
            left = _number_at_home(table.slots, table.keys, text, block, numbers[start:])
        else:
            for word in range(left):
                table.keys[at(_WORDS + word)] = word
        _number_the_rest(table, text, block, left, add, numbers[start:])
    return len(offsets) - 1


@step
def _number_at_home(
    slots: Int64s, keys: Int64s, text: ReadBytes, offsets: ReadInt32s, numbers: Int32s
) -> int:
    """Number the short words that are in their home slot, without a branch. List the others."""
    end = offsets[0]
    for word in range(len(offsets) - 1):
        start, end = end, offsets[at(word + 1)]
        length = min(end - start, _SHORT + 1)  # No slot has that length.
        head, tail = _short_key(text, start, length)
        _note_key(slots, keys, word, head, tail)
    left = 0
    for word in range(len(offsets) - 1):
        home = keys[at(_HOMES + word)]
        found = slots[at(home + 1)]
        wrong_head = slots[at(home)] ^ keys[at(_HEADS + word)]
        wrong_tail = found & _TAIL ^ keys[at(_TAILS + word)]
        numbers[at(word)], keys[at(_WORDS + left)] = found >> 32, word
        left += wrong_head | wrong_tail != 0
    return left


@step
def _number_the_rest(
    table: Table, text: ReadBytes, offsets: ReadInt32s, count: int, add: bool, numbers: Int32s
) -> None:
    slots, keys = table.slots, table.keys
    for index in range(count):
        word = keys[at(_WORDS + index)]
        head, tail = _key(text, offsets[at(word)], offsets[at(word + 1)] - offsets[at(word)])
        _note_key(slots, keys, index, head, tail)
    for index in range(count):
        head, tail = keys[at(_HEADS + index)], keys[at(_TAILS + index)]
        slot, word = keys[at(_HOMES + index)], keys[at(_WORDS + index)]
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
def _note_key(slots: Int64s, keys: Int64s, index: int, head: int, tail: int) -> None:
    keys[at(_HOMES + index)] = home = _hash(head, tail) & len(slots) - 2
    keys[at(_HEADS + index)], keys[at(_TAILS + index)] = head, tail
    prefetch(slots, home)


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
    if start + 16 <= len(text):
        return _short_key(text, start, length)
    head = tail = 0
    for offset in range(min(length, 8)):
        head |= (text[start + offset] & 0xFF) << 8 * offset
    for offset in range(length - 8):
        tail |= (text[start + 8 + offset] & 0xFF) << 8 * offset
    return head, tail | _BY_LENGTH[_LENGTH + length]


@step
def _short_key(text: ReadBytes, start: int, length: int) -> tuple[int, int]:
    head = load_8(text, start) & _BY_LENGTH[at(_HEAD + length)]
    tail = load_8(text, start + 8) & _BY_LENGTH[at(_TAIL_BYTES + length)]
    return head, tail | _BY_LENGTH[at(_LENGTH + length)]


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
