"""Normalizers that replace characters: by a table of code points, or by SentencePiece's trie."""

from typing import NamedTuple

from beamtok.arrays import Bytes, Flags, Int32s, ReadBytes, ReadInt32s
from beamtok.kernels.gather import copy_items
from beamtok.kernels.intrinsics import at, widen
from beamtok.kernels.jit import kernel, step
from beamtok.kernels.utf8 import character_length, is_continuation, read_character

KEEP, PAD, DOUBTFUL = -1, -2, -3  # Any other action is the number of a replacement.
NOT_ONE_BYTE = 0xFF
_SPACE, _CR = b" \r"
_LONGEST_GRAPHEME = 5  # Bytes. Hugging Face looks a longer one up character by character.


class CharacterTable(NamedTuple):
    actions: Int32s  # By code point.
    replacements: Bytes
    offsets: Int32s


class Charsmap(NamedTuple):
    units: ReadInt32s  # A double-array trie, in the layout of darts-clone.
    replacements: ReadBytes  # Each ends in a zero.
    ascii: Bytes  # What a byte becomes if ASCII follows it, or NOT_ONE_BYTE.


@kernel
def replace_characters(
    table: CharacterTable,
    text: ReadBytes,
    rows: ReadInt32s,
    out: Bytes,
    ends: Int32s,
    doubtful: Flags,
) -> None:
    """Also flag the rows that hold a DOUBTFUL character."""
    position = size = 0
    for row in range(len(rows) - 1):
        while position < rows[at(row + 1)]:
            code_point, length = read_character(text, position)
            action = widen(table.actions[at(code_point)])
            if action >= 0:
                start = table.offsets[at(action)]
                copy_items(
                    table.replacements, start, table.offsets[at(action + 1)] - start, out, size
                )
                size += table.offsets[at(action + 1)] - start
            else:
                out[at(size)] = _SPACE
                size += action == PAD
                copy_items(text, position, length, out, size)
                out[at(size + length)] = _SPACE
                size += length + (action == PAD)
                if action == DOUBTFUL:
                    doubtful[at(row)] = True
            position += length
        ends[at(row)] = size


@kernel
def apply_charsmap(
    charsmap: Charsmap,
    text: ReadBytes,
    rows: ReadInt32s,
    are_graphemes: bool,
    out: Bytes,
    ends: Int32s,
    key_ends: Int32s,
) -> bool:
    """Tell whether `out` had room. Unless `key_ends` is empty, note there where each key ends.

    SentencePiece replaces the longest key at each place. Hugging Face goes by graphemes: if a key
    starts a short one, the shortest such key's replacement stands for all of it.
    """
    position = size = 0
    for row in range(len(rows) - 1):
        end = widen(rows[at(row + 1)])
        is_whole = are_graphemes and end - position <= _LONGEST_GRAPHEME
        is_whole = is_whole and (text[at(end - 1)] >= 0x80 or text[at(position)] == _CR)
        while position < end:
            if size + end - position + 64 > len(out):
                return False
            byte = text[at(position)]
            if byte < 0x80 and charsmap.ascii[at(byte)] != NOT_ONE_BYTE and not is_whole:  # noqa: SIM102
                if are_graphemes or position + 1 == end or text[at(position + 1)] < 0x80:
                    out[at(size)] = charsmap.ascii[at(byte)]
                    position, size = position + 1, size + 1
                    continue
            length = character_length(byte)
            limit = position + length if are_graphemes and not is_whole else end
            after, start = _match(charsmap.units, text, position, limit, are_graphemes)
            if after == position or not _is_whole(charsmap.replacements, start, text, after):
                copy_items(text, position, length, out, size)
                position, size = position + length, size + length
            else:
                if len(key_ends):
                    key_ends[at(position)] = limit if are_graphemes else after
                position = limit if are_graphemes else after
                while start < len(charsmap.replacements) and charsmap.replacements[at(start)]:
                    if size == len(out):
                        return False
                    out[at(size)] = charsmap.replacements[at(start)]
                    start, size = start + 1, size + 1
            is_whole = False
        ends[at(row)] = size
    return True


@step
def _match(
    units: ReadInt32s, text: ReadBytes, start: int, limit: int, shortest: bool
) -> tuple[int, int]:
    """Return where a key ends, or `start` if there is none, and where its replacement starts."""
    node, end, value = _children(units[0]), start, 0
    for position in range(start, limit):
        node ^= text[at(position)]
        if node >= len(units) or units[at(node)] & 0x800000FF != text[at(position)]:
            break
        unit = widen(units[at(node)])
        node ^= _children(unit)
        if unit & 0x100 and node < len(units) and text[at(position)]:
            end, value = position + 1, units[at(node)] & 0x7FFFFFFF
            if shortest:
                break
    return end, value


@step
def _is_whole(replacements: ReadBytes, start: int, text: ReadBytes, end: int) -> bool:
    """A damaged trie must not cut a character in two, since kernels rely on valid UTF-8."""
    if end < len(text) and is_continuation(text[at(end)]):
        return False
    return start < len(replacements) and not is_continuation(replacements[at(start)])


@step
def _children(unit: int) -> int:
    return (unit & 0xFFFFFFFF) >> 10 << ((unit & 0x200) >> 6)
