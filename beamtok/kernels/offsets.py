"""Finding each token in the text that its model saw, by walking along both."""

from typing import NamedTuple

from beamtok.arrays import Bytes, Flags, Int32s, ReadBytes, ReadInt32s
from beamtok.kernels.intrinsics import at, widen
from beamtok.kernels.jit import kernel, step
from beamtok.kernels.utf8 import character_length

ADDED, ADDED_LENGTH = 0xF8, 2  # Bytes that UTF-8 never holds stand in for an added token.
_SPACE = 0x20


class Spellings(NamedTuple):
    values: Bytes
    offsets: Int32s
    other_lengths: Int32s  # For where a token is not spelled out, as ##ing and <0x0A> are not.
    unknown: int
    fuses: bool  # Then an unknown token also ends where the next token's spelling starts.


@kernel
def find_tokens(
    spellings: Spellings,
    text: ReadBytes,
    rows: ReadInt32s,
    stops: Flags,
    ids: ReadInt32s,
    id_rows: ReadInt32s,
    starts: Int32s,
    ends: Int32s,
) -> None:
    """Write each token's range of bytes. An unknown one ends at the next of `stops`, or sooner.

    A space that no token accounts for is passed over.
    """
    for row in range(len(rows) - 1):
        position, limit, last = widen(rows[at(row)]), rows[at(row + 1)], id_rows[at(row + 1)]
        for index in range(id_rows[at(row)], last):
            token = ids[at(index)]
            length = _spelled(spellings, token, text, position, limit)
            while not length and position < limit and text[at(position)] == _SPACE:
                position += 1
                length = _spelled(spellings, token, text, position, limit)
            if position < limit and text[at(position)] == ADDED:
                length = ADDED_LENGTH
            elif token == spellings.unknown:
                follower = ids[at(index + 1)] if index + 1 < last else token
                length = _end_of_unknown(spellings, follower, text, stops, position, limit)
                length -= position
            elif not length:
                length = spellings.other_lengths[at(token)]
            starts[at(index)] = position
            ends[at(index)] = position = min(position + length, limit)


@step
def _spelled(spellings: Spellings, token: int, text: ReadBytes, position: int, limit: int) -> int:
    """Return the token's length if it is spelled at `position`, and else 0."""
    start = spellings.offsets[at(token)]
    length: int = spellings.offsets[at(token + 1)] - start
    if position + length > limit:
        return 0
    for offset in range(length):
        if text[at(position + offset)] != spellings.values[at(start + offset)]:
            return 0
    return length


@step
def _end_of_unknown(
    spellings: Spellings, follower: int, text: ReadBytes, stops: Flags, position: int, limit: int
) -> int:
    while position < limit:
        # Hugging Face's Unigram also finds the unknown token's own name in a text.
        own = _spelled(spellings, spellings.unknown, text, position, limit)
        position += max(own, character_length(text[at(position)]))
        if position >= limit or stops[at(position)]:
            break
        may_end = spellings.fuses and follower != spellings.unknown
        if may_end and _spelled(spellings, follower, text, position, limit):
            break
    return position
