"""Finding where words start, by running the two automata that a split pattern compiles to.

Every pass writes one byte per byte of text:

    text       h  i  ␣  é  ·      (· continues a character)
    symbols    R+letter  i  ␣  C+letter  SKIP
    backward   which parts of the pattern can still reach a match from here, found right to left
    forward    where in the pattern the match is, left to right; WORD_START set on its first byte

A symbol is an ASCII byte itself, CHARACTER + class for another character, ROW_START + class for
the first character of a row, or SKIP. No pass branches on the text or looks at a byte thrice.

A model without a pattern is cut by a table of pairs of bytes instead, in one pass.
"""

from typing import NamedTuple

from beamtok.arrays import Bytes, Int32s, ReadBytes, ReadInt32s, Uint16s
from beamtok.kernels.intrinsics import (
    at,
    copy_capped,
    count_bits,
    load_2,
    lowest_bit,
    prefetch,
    store_2,
    widen,
    without_lowest_bit,
)
from beamtok.kernels.jit import kernel, step
from beamtok.kernels.utf8 import FIRST_LEAD_BYTE, find_at_least, read_character

SKIP, CHARACTER, ROW_START = 128, 129, 192
MAX_CLASSES = ROW_START - CHARACTER
WORD_START = 128
# A state is held as the offset of its table row, which is its number << 8.
ROW_LENGTH = 256
SPARE_WORDS = 9  # Word starts are written eight at a time, and the text's end follows them.

_LANE = 1032  # Not a multiple of 1024, which would put all the lanes in the same cache sets.
_BLOCK = 8 * _LANE


class Scanner(NamedTuple):
    classes: Bytes  # By code point.
    backward: Uint16s  # [state + symbol] is the next state. Both automata start in state 0.
    forward: Uint16s  # [state + backward state's number] is the next state.
    # In place of all those: WORD_START at [a + 256 * b] if the byte b starts a word after a.
    cuts: Bytes


@kernel
def find_words(
    scanner: Scanner,
    text: ReadBytes,
    rows: ReadInt32s,
    scratch: Bytes,
    word_offsets: Int32s,
    first_words: Int32s,
) -> int:
    """Write the offsets of all words and the number of each row's first word; count the words.

    `scratch` is twice as long as the text.
    """
    size = len(text)
    symbols, ahead = scratch[:size], scratch[size : 2 * size]
    if len(scanner.cuts):
        _cut_pairs(scanner.cuts, text, rows, symbols)
    else:
        _classify(scanner.classes, text, rows, symbols)
        _run(scanner.backward, symbols, ahead, size - 1, -1)
        _run(scanner.forward, ahead, symbols, 0, 1)
    return _list_starts(symbols, rows, word_offsets, first_words)


@step
def _cut_pairs(cuts: ReadBytes, text: ReadBytes, rows: ReadInt32s, starts: Bytes) -> None:
    for position in range(len(text) - 1):
        starts[at(position + 1)] = cuts[at(load_2(text, position))]
    for position in rows:
        if position < len(text):
            starts[at(position)] = WORD_START


@step
def _classify(classes: Bytes, text: ReadBytes, rows: ReadInt32s, symbols: Bytes) -> None:
    for start in range(0, len(text), 64):
        if start + 64 <= len(text):
            copy_capped(text, symbols, start, SKIP)
        else:
            for position in range(start, len(text)):
                symbols[at(position)] = min(text[at(position)], SKIP)
        leads = find_at_least(text, start, len(text), FIRST_LEAD_BYTE)
        while leads:
            position = start + lowest_bit(leads)
            symbols[at(position)] = CHARACTER + classes[at(read_character(text, position)[0])]
            leads = without_lowest_bit(leads)
    for position in rows:
        if position < len(text):
            symbols[at(position)] = ROW_START + classes[at(read_character(text, position)[0])]


@step
def _advance(table: Uint16s, inputs: Bytes, states: Bytes, position: int, state: int) -> int:
    following = widen(table[at(state + inputs[at(position)])])
    states[at(position)] = following >> 8
    return following


@step
def _advance_2(
    table: Uint16s, inputs: Bytes, states: Bytes, position: int, direction: int, state: int
) -> int:
    """Take two steps with one load and one store, as memory accesses are what limits the speed."""
    is_forward = direction > 0
    both = load_2(inputs, position if is_forward else position - 1)
    first = widen(table[at(state + (both & 0xFF if is_forward else both >> 8))])
    second = widen(table[at(first + (both >> 8 if is_forward else both & 0xFF))])
    if is_forward:
        store_2(states, position, first >> 8 | second)
    else:
        store_2(states, position - 1, second >> 8 | first)
    return second


@step
def _run(table: Uint16s, inputs: Bytes, states: Bytes, start: int, direction: int) -> None:
    """Record the automaton's state after each input.

    Each step waits for the one before, so eight lanes run side by side, seven from a guessed state.
    Automata soon forget where they began: each lane is then redone only until it meets its guess.
    """
    lane = direction * _LANE
    state = 0
    for _ in range(len(inputs) // _BLOCK):
        a, b, c, d, e, f, g, h = state, 0, 0, 0, 0, 0, 0, 0
        for offset in range(0, _LANE, 2):
            # The CPU does not foresee the next block, least of all when going backwards.
            prefetch(inputs, start + 8 * (lane + direction * offset))
            prefetch(states, start + 8 * (lane + direction * offset))
            position = start + direction * offset
            a = _advance_2(table, inputs, states, position, direction, a)
            b = _advance_2(table, inputs, states, position + lane, direction, b)
            c = _advance_2(table, inputs, states, position + 2 * lane, direction, c)
            d = _advance_2(table, inputs, states, position + 3 * lane, direction, d)
            e = _advance_2(table, inputs, states, position + 4 * lane, direction, e)
            f = _advance_2(table, inputs, states, position + 5 * lane, direction, f)
            g = _advance_2(table, inputs, states, position + 6 * lane, direction, g)
            h = _advance_2(table, inputs, states, position + 7 * lane, direction, h)
        for guessed in range(1, 8):
            _correct_lane(table, inputs, states, start + guessed * lane, direction)
        start += 8 * lane
        state = states[start - direction] * ROW_LENGTH
    for offset in range(len(inputs) % _BLOCK):
        state = _advance(table, inputs, states, start + direction * offset, state)


@step
def _correct_lane(table: Uint16s, inputs: Bytes, states: Bytes, start: int, direction: int) -> None:
    state = states[start - direction] * ROW_LENGTH
    for offset in range(_LANE):
        position = start + direction * offset
        guess = states[position] * ROW_LENGTH
        state = _advance(table, inputs, states, position, state)
        if state == guess:
            break


@step
def _list_starts(states: Bytes, rows: ReadInt32s, offsets: Int32s, first_words: Int32s) -> int:
    count = row = 0
    for start in range(0, len(states) + 1, 64):
        starts = find_at_least(states, start, len(states), WORD_START)
        while row < len(rows) and rows[at(row)] < start + 64:
            first_words[at(row)] = count + count_bits(starts & ~(-1 << rows[at(row)] - start))
            row += 1
        slot = count
        count += count_bits(starts)
        while slot < count:  # Eight at a time, so that the loop's end is easier to predict.
            for extra in range(8):
                offsets[at(slot + extra)] = start + lowest_bit(starts)
                starts = without_lowest_bit(starts)
            slot += 8
    offsets[count] = len(states)
    return count
