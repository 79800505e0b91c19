"""Tables in which kernels find tokens, and running those kernels on words."""

from collections.abc import Callable

import numpy as np

from beamtok.arrays import Int32s, Int64s, allocate
from beamtok.kernels import merge
from beamtok.kernels.subwords import Trie
from beamtok.ragged import Ragged, owners, starts_character
from beamtok.tokenizers.lexicon import Lexicon
from beamtok.tokenizers.patterns.unicode import CODE_POINTS


def enter_pairs(lefts: Int32s, rights: Int32s, values: Int32s) -> Int64s:
    slots = np.full(2 << (3 * len(values) // 2).bit_length(), merge.EMPTY, np.int64)
    merge.enter_merges(slots, lefts, rights, values)
    return slots


def single_characters(tokens: Ragged) -> Int32s:
    """Give each code point 1 more than its token's id, or else 0."""
    known, firsts = np.zeros(CODE_POINTS, np.int32), starts_character(tokens.values)
    singles = np.flatnonzero(tokens.where(firsts).lengths == 1)
    known[_code_points(tokens.take(singles))] = singles + 1
    return known


def build_trie(tokens: Ragged, prefix: str = "") -> tuple[Trie, int]:
    """Also return the node that `prefix` leads to."""
    used = np.flatnonzero(tokens.lengths > 0)
    nodes, starts = Lexicon(tokens.take(used)), np.flatnonzero(starts_character(tokens.values))
    token_starts = tokens.offsets[owners(tokens.offsets)[starts]]
    children = nodes.add(tokens.spans(token_starts, np.append(starts, len(tokens.values))[1:]))
    roots = nodes.add(Ragged.from_texts(["", prefix]))
    parents = np.where(starts == token_starts, roots[0], np.roll(children, 1))
    numbers = np.append(used, len(tokens) + np.arange(len(nodes) - len(used))).astype(np.int32)
    edges = np.full(len(nodes), -1)
    edges[children] = np.arange(len(children))  # One for each child.
    edges = edges[edges >= 0]
    table = enter_pairs(
        numbers[parents[edges]], _code_points(tokens)[edges], numbers[children[edges]]
    )
    return Trie(table, int(numbers[roots[0]]), len(tokens)), int(numbers[roots[1]])


def run_on_words(kernel: Callable[..., None], words: Ragged, *model: object) -> Ragged:
    """No model gives more ids than a word has bytes."""
    out, offsets = allocate(len(words.values), np.int32), np.zeros_like(words.offsets)
    kernel(*model, words.values, words.offsets, out, offsets[1:])
    return Ragged(out[: offsets[-1]], offsets)


def _code_points(texts: Ragged) -> Int32s:
    return np.frombuffer(texts.values.tobytes().decode().encode("utf-32-le"), np.int32)
