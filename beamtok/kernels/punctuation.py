"""What the sentence splitter knows about characters and words, and how it looks that up.

A character's kind and a word's roles are bit sets, so that one test asks for several of them.
"""

from typing import NamedTuple

from beamtok.arrays import Int32s, Int64s, ReadBytes
from beamtok.kernels.intrinsics import at
from beamtok.kernels.jit import step
from beamtok.kernels.utf8 import character_start, read_character

SPACE = 1 << 0  # White space within a line.
BREAK = 1 << 1
LOWER = 1 << 2
UPPER = 1 << 3
CASELESS = 1 << 4
WIDE = 1 << 5  # Chinese, Japanese and Korean letters, which need no space before them.
MARK = 1 << 6
DIGIT = 1 << 7
PERIOD = 1 << 8
ELLIPSIS = 1 << 9
QUESTION = 1 << 10
EXCLAMATION = 1 << 11
SURE_STOP = 1 << 12  # Has no other use than to end a sentence, like the danda.
OPENER = 1 << 13
CLOSER = 1 << 14  # Most quotation marks are both, as languages disagree on which way they face.
TRAILER = 1 << 15  # Belongs to the sentence before it even across a space, like an emoji.
DASH = 1 << 16
PAUSE = 1 << 17
BULLET = 1 << 18
APOSTROPHE = 1 << 19
ROMAN = 1 << 20
BRACE = 1 << 21
HALF_STOP = 1 << 22  # Two make a sure stop: Ethiopic ። is often typed as ፡፡.

WHITE = SPACE | BREAK
LETTER = LOWER | UPPER | CASELESS | WIDE
ALPHANUMERIC = LETTER | MARK | DIGIT
STOP = PERIOD | ELLIPSIS | QUESTION | EXCLAMATION | SURE_STOP

# The roles of words. The word list explains each.
TITLE = 1 << 0
ABBREVIATION = 1 << 1
BEFORE_NUMBER = 1 << 2
AFTER_ORDINAL = 1 << 3
STARTER = 1 << 4
PLAIN = 1 << 5
LINK = 1 << 6
QUOTATIVE = 1 << 7
BEFORE_ORDINAL = 1 << 8

LAST_CHARACTER = 0x20000  # Stands for all later ones too, which are ideographs.
LONGEST_WORD = 48  # In bytes. No listed word is longer, and no scan for a word goes further.
WORD_SLOTS = 1 << 14
ROLE_BITS = 9
HASH_FACTOR = 1_000_003
HASH_MASK = (1 << 42) - 1  # Leaves room to multiply without overflow.


class Text(NamedTuple):
    """A batch of documents, with the tables by which it is read."""

    bytes: ReadBytes
    kinds: Int32s  # By code point.
    words: Int64s  # Linear probing; an entry is `hash << ROLE_BITS | roles`, or 0.


@step
def kind_at(text: Text, position: int, end: int) -> tuple[int, int]:
    """Return the kind of a character and the position after it. The end reads as a line break."""
    if position >= end:
        return BREAK, position
    character, length = read_character(text.bytes, position)
    index = character if character < LAST_CHARACTER else LAST_CHARACTER
    return text.kinds[at(index)], position + length


@step
def kind_before(text: Text, position: int) -> tuple[int, int]:
    """Return the kind and the start of the character that ends at `position`."""
    start = character_start(text.bytes, position - 1)
    return kind_at(text, start, position)[0], start


@step
def skip(text: Text, position: int, end: int, kinds: int) -> int:
    """Return where the run of characters of these kinds that starts at `position` ends."""
    while position < end:
        kind, after = kind_at(text, position, end)
        if not kind & kinds:
            break
        position = after
    return position


@step
def skip_back(text: Text, position: int, start: int, kinds: int) -> int:
    """Return where the run of characters of these kinds that ends at `position` starts."""
    while position > start:
        kind, before = kind_before(text, position)
        if not kind & kinds:
            break
        position = before
    return position


@step
def roles_of(text: Text, start: int, end: int) -> int:
    """Return the roles of the word `text[start:end]`, or 0 if it is not listed."""
    key = 0
    while start < end:
        key = (key * HASH_FACTOR + text.bytes[at(start)]) & HASH_MASK
        start += 1
    slot = key
    while True:
        entry = int(text.words[at(slot & WORD_SLOTS - 1)])
        if entry == 0 or entry >> ROLE_BITS == key:
            return entry & (1 << ROLE_BITS) - 1
        slot += 1
