"""Finding fixed strings, such as special tokens, in text: leftmost first, then longest."""

from typing import NamedTuple

from beamtok.arrays import Int32s, ReadBytes, ReadInt32s
from beamtok.kernels.intrinsics import at, lowest_bit, without_lowest_bit
from beamtok.kernels.jit import kernel, step
from beamtok.kernels.utf8 import find_equal


class Trie(NamedTuple):
    children: Int32s  # [256 * node + byte]; the root is node 0, and 0 also means "no child".
    tokens: Int32s  # By node: which token ends there, or -1.
    first_bytes: Int32s


@kernel
def find_added_tokens(trie: Trie, text: ReadBytes, rows: ReadInt32s, found: Int32s) -> int:
    """Write the row, start, end and number of each match. Return how many integers that makes."""
    written = row = resume = 0
    for block in range(0, len(text), 64):
        candidates = 0
        for byte in trie.first_bytes:
            candidates |= find_equal(text, block, len(text), byte)
        while candidates:
            start = block + lowest_bit(candidates)
            candidates = without_lowest_bit(candidates)
            while rows[row + 1] <= start:
                row += 1
            if start >= resume:
                end, token = _longest_at(trie, text, start, rows[row + 1])
                if token >= 0:
                    found[written], found[written + 1] = row, start
                    found[written + 2], found[written + 3] = end, token
                    written, resume = written + 4, end
    return written


@step
def _longest_at(trie: Trie, text: ReadBytes, start: int, limit: int) -> tuple[int, int]:
    node, end, token = 0, start, -1
    for position in range(start, limit):
        node = trie.children[at(256 * node + text[at(position)])]
        if not node:
            break
        if trie.tokens[at(node)] >= 0:
            end, token = position + 1, trie.tokens[at(node)]
    return end, token
