"""The encoder's kernels chained in one call, for texts so short that calls would be the cost."""

from typing import NamedTuple

from beamtok.arrays import Bytes, Int32s, Int64s, ReadBytes
from beamtok.kernels import gather, lexicon, merge, normalize, split
from beamtok.kernels.jit import as_step, frequent_kernel, step

LONGEST = 2000  # Bytes.
ROOM = 2 * LONGEST + 64  # Items in each scratch array, and to spare in the cache.
NEEDS_BATCH_PATH, HAS_NEW_WORDS = -1, -2

_find_doubtful = as_step(normalize.find_doubtful)
_tidy_spaces = as_step(normalize.tidy_spaces)
_find_words = as_step(split.find_words)
_number_words = as_step(lexicon.number_words)
_merge_words = as_step(merge.merge_words)


class Encoder(NamedTuple):
    orders: Bytes  # Empty without Unicode normalization.
    collapses: Bytes
    prefix_space: bool
    scanner: split.Scanner
    byte_ids: Int32s  # Empty if the alphabet is anything but all 256 bytes.
    merges: merge.MergeTable
    cells: Int32s  # The merge workspace, in two arrays, since each argument adds to a call's cost.
    wide_cells: Int64s
    words: lexicon.Table
    word_ids: Int32s
    word_id_offsets: Int32s
    scratch_bytes: Bytes  # 2 * ROOM.
    scratch: Int32s  # 2 * ROOM.


@frequent_kernel
def encode_short(encoder: Encoder, text: ReadBytes, ids: Int32s) -> int:
    """Write the ids of one text and return their number, or else NEEDS_BATCH_PATH.

    Without `byte_ids`, it only enters new words and returns HAS_NEW_WORDS, for the caller to encode.
    """
    rows, first_words = encoder.scratch[:2], encoder.scratch[2:4]
    offsets, numbers = encoder.scratch[4:ROOM], encoder.scratch[ROOM:]
    rows[0], rows[1] = 0, len(text)
    if len(encoder.orders) and _find_doubtful(encoder.orders, text, rows, numbers):
        return NEEDS_BATCH_PATH
    tidy, scratch = encoder.scratch_bytes[:ROOM], encoder.scratch_bytes[ROOM:]
    rows[1] = _tidy_spaces(encoder.collapses, encoder.prefix_space, text, rows, tidy, first_words)
    count = _find_words(encoder.scanner, tidy[: rows[1]], rows, scratch, offsets, first_words)
    known = encoder.words.size[0]
    _number_words(encoder.words, tidy, offsets[: count + 1], 0, _has_room(encoder, known), numbers)
    if known < encoder.words.size[0] and not len(encoder.byte_ids):
        return HAS_NEW_WORDS
    for number in range(known, encoder.words.size[0]):
        _encode_new_word(encoder, number, rows)
    written = 0
    for number in numbers[:count]:
        if number == lexicon.MISSING:
            return NEEDS_BATCH_PATH
        for index in range(encoder.word_id_offsets[number], encoder.word_id_offsets[number + 1]):
            if written == len(ids):
                return NEEDS_BATCH_PATH
            ids[written] = encoder.word_ids[index]
            written += 1
    return written


@step
def _has_room(encoder: Encoder, known: int) -> bool:
    words = encoder.words
    fits: bool = (
        known + ROOM <= min(len(words.slots) // 4, len(encoder.word_id_offsets))
        and words.offsets[known] + ROOM + gather.SLACK <= len(words.spellings)
        and encoder.word_id_offsets[known] + ROOM <= len(encoder.word_ids)
    )
    return fits


@step
def _encode_new_word(encoder: Encoder, number: int, span: Int32s) -> None:
    words, start = encoder.words, encoder.word_id_offsets[number]
    spelling = words.spellings[words.offsets[number] : words.offsets[number + 1]]
    symbols = encoder.word_ids[start:]
    for index in range(len(spelling)):
        symbols[index] = encoder.byte_ids[spelling[index]]
    span[0], span[1] = 0, len(spelling)
    _merge_words(encoder.merges, symbols, span, 1, encoder.cells, encoder.wide_cells, span[1:])
    encoder.word_id_offsets[number + 1] = start + span[1]
