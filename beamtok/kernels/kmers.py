"""Turning nucleotide letters into the numbers of non-overlapping k-mers."""

from beamtok.arrays import Bytes, Int8s, Int32s, ReadBytes, ReadInt32s
from beamtok.kernels.intrinsics import at, widen
from beamtok.kernels.jit import kernel, step

# A byte's code is its base, 0 to 3, or one of these:
AMBIGUOUS, IGNORED, FOREIGN = 4, 8, 16
OUT_OF_VOCABULARY = -1  # Its id comes just before the first k-mer's.


@kernel
def encode_kmers(
    codes: Bytes,
    k: int,
    first_id: int,
    text: ReadBytes,
    rows: ReadInt32s,
    ids: Int32s,
    mask: Int8s,
    ends: Int32s,
    seen: Bytes,
) -> int:
    """Write each k-mer's id and count of real bases, and the union of each row's codes.

    Return the number of bases that fell out of the vocabulary.
    """
    written = lost = 0
    for row in range(len(rows) - 1):
        position, end = rows[row], rows[row + 1]
        seen[row] = 0
        while position < end:
            number, kinds, bases = 0, AMBIGUOUS, k
            if position + k <= end:
                number, kinds = _read_plain(codes, text, position, k)
            if kinds < AMBIGUOUS:
                position += k
            else:
                number, kinds, bases, position = _read_carefully(codes, text, position, end, k)
                seen[row] |= kinds
                if not bases:
                    break
                if kinds & AMBIGUOUS:
                    number, lost, bases = OUT_OF_VOCABULARY, lost + bases, 0
            ids[at(written)], mask[at(written)] = first_id + number, bases
            written += 1
        ends[row] = written
    return lost


@step
def _read_plain(codes: Bytes, text: ReadBytes, start: int, k: int) -> tuple[int, int]:
    number = kinds = 0
    position = start
    while position + 3 <= start + k:  # Three at a time, as the loop costs more than a base does.
        first, second = widen(codes[text[at(position)]]), widen(codes[text[at(position + 1)]])
        third = widen(codes[text[at(position + 2)]])
        number = number << 6 | first << 4 | second << 2 | third
        kinds |= first | second | third
        position += 3
    while position < start + k:
        number = number << 2 | codes[text[at(position)]]
        kinds |= codes[text[at(position)]]
        position += 1
    return number, kinds


@step
def _read_carefully(
    codes: Bytes, text: ReadBytes, position: int, end: int, k: int
) -> tuple[int, int, int, int]:
    """Read up to k bases across whitespace, and pad them on the right with base 0."""
    number = kinds = bases = 0
    while position < end and bases < k:
        code = widen(codes[text[at(position)]])
        kinds |= code
        if code != IGNORED:
            number, bases = number << 2 | code & 3, bases + 1
        position += 1
    return number << 2 * (k - bases), kinds, bases, position
