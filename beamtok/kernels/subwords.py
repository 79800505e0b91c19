"""From words to ids, for the models whose tokens are made of characters.

A vocabulary's trie is a hash table of edges, in the form of a table of merges: a node and a code
point give the next node. A node that spells a token has that token's id, and the others come after.
"""

from typing import NamedTuple

import numpy as np

from beamtok.arrays import Bytes, Flags, Float64s, Int32s, Int64s, ReadBytes, ReadInt32s
from beamtok.kernels.characters import END_OF_WORD
from beamtok.kernels.intrinsics import at, widen
from beamtok.kernels.jit import kernel, step
from beamtok.kernels.merge import NO_RANK, look_up
from beamtok.kernels.utf8 import read_character

LETTER, SPACE, PUNCTUATION = range(3)
FRAGILE = -1  # As a word's only id: its tokens depend on what comes before it.

_UNKNOWN = _UNREACHED = -1
_RESET_AT = 100_000  # SentencePiece starts again from 0 when a path's score passes this.
_ROUNDING = 2.0**-8  # The most by which a float32 below that is off, after one addition.


class Trie(NamedTuple):
    edges: Int64s
    root: int
    size: int  # Nodes below this are tokens.


class Fallback(NamedTuple):
    byte_ids: Int32s  # If there are none, a character that is not known becomes `unknown`.
    unknown: int
    fuses: bool  # Several in a row become one.


class Alphabet(NamedTuple):
    characters: Int32s  # By code point, its token's id plus 1.
    is_mark: Flags  # Empty if there are no clusters.
    clusters: Trie
    fallback: Fallback


class Unigram(NamedTuple):
    trie: Trie
    scores: Float64s
    unknown_score: float
    fallback: Fallback
    in_float32: bool  # As SentencePiece adds scores. It does so over the whole text.


class Lattice(NamedTuple):
    """By byte of a word, the best path that ends there."""

    scores: Float64s
    leads: Float64s  # Over the second best.
    starts: Int32s  # Of its last token.
    ids: Int32s


@kernel
def spell(
    alphabet: Alphabet, text: ReadBytes, words: ReadInt32s, out: Int32s, ends: Int32s
) -> None:
    """Write the symbols that merging starts from: clusters, or else characters, or else bytes."""
    fallback, position, size, cluster_end = alphabet.fallback, 0, 0, 0
    for word in range(len(words) - 1):
        follows_unknown = False
        while position < words[at(word + 1)]:
            code_point, length = _read_or_marker(text, position)
            token, end = alphabet.characters[at(code_point)] - 1, position + length
            if len(alphabet.is_mark) and position >= cluster_end:
                cluster_end = _end_of_marks(alphabet.is_mark, text, end, words[at(word + 1)])
                if cluster_end > end and text[at(position)] < END_OF_WORD:
                    trie = alphabet.clusters
                    cluster, reach = _longest_token(trie, trie.root, text, position, cluster_end)
                    if reach == cluster_end:
                        token, end = cluster, cluster_end
            if token != _UNKNOWN:
                out[at(size)], size = token, size + 1
            elif len(fallback.byte_ids) or not (follows_unknown and fallback.fuses):
                size = _fall_back(fallback, text, position, end, out, size)
            position, follows_unknown = end, token == _UNKNOWN
        ends[at(word)] = size


@step
def _read_or_marker(text: ReadBytes, position: int) -> tuple[int, int]:
    """A marker passes for NUL, which the alphabets that have markers spell as a byte."""
    if text[at(position)] >= END_OF_WORD:
        return 0, 1
    return read_character(text, position)


@step
def _end_of_marks(is_mark: Flags, text: ReadBytes, position: int, limit: int) -> int:
    while position < limit:
        code_point, length = _read_or_marker(text, position)
        if not is_mark[at(code_point)]:
            break
        position += length
    return position


@step
def _fall_back(
    fallback: Fallback, text: ReadBytes, start: int, end: int, out: Int32s, size: int
) -> int:
    if not len(fallback.byte_ids):
        out[at(size)] = fallback.unknown
        return size + 1
    for offset in range(end - start):
        out[at(size + offset)] = fallback.byte_ids[at(text[at(start + offset)])]
    return size + end - start


@kernel
def match_word_pieces(
    trie: Trie,
    inner_root: int,
    kinds: Bytes,
    unknown: int,
    longest: int,
    text: ReadBytes,
    rows: ReadInt32s,
    out: Int32s,
    ends: Int32s,
) -> None:
    """Split at spaces and punctuation, and spell each word with the longest tokens from the left."""
    start = size = 0
    for row in range(len(rows) - 1):
        while start < rows[at(row + 1)]:
            end, kind, characters = _next_word(kinds, text, start, rows[at(row + 1)])
            first, root = size, trie.root
            while kind != SPACE and start < end:
                token, start = _longest_token(trie, root, text, start, end)
                out[at(size)], size, root = token, size + 1, inner_root
                if token == _UNKNOWN or characters > longest:
                    out[at(first)], size = unknown, first + 1
                    break
            start = end
        ends[at(row)] = size


@step
def _next_word(kinds: Bytes, text: ReadBytes, start: int, limit: int) -> tuple[int, int, int]:
    code_point, length = read_character(text, start)
    kind, end, characters = widen(kinds[at(code_point)]), start + length, 1
    while kind == LETTER and end < limit:
        code_point, length = read_character(text, end)
        if kinds[at(code_point)] != LETTER:
            break
        end, characters = end + length, characters + 1
    return end, kind, characters


@step
def _longest_token(
    trie: Trie, node: int, text: ReadBytes, start: int, limit: int
) -> tuple[int, int]:
    token, end = _UNKNOWN, start
    while start < limit:
        code_point, length = read_character(text, start)
        node, start = look_up(trie.edges, node, code_point), start + length
        if node == NO_RANK:
            break
        if node < trie.size:
            token, end = node, start
    return token, end


@kernel
def best_paths(
    model: Unigram, lattice: Lattice, text: ReadBytes, words: ReadInt32s, out: Int32s, ends: Int32s
) -> None:
    """Write each word's likeliest tokens, or FRAGILE if rounding in float32 could change them."""
    size = 0
    for word in range(len(words) - 1):
        spelling = text[words[at(word)] : words[at(word + 1)]]
        _fill(model, lattice, spelling, 0.0, False)
        if model.in_float32 and _is_fragile(lattice, len(spelling)):
            out[at(size)], size = FRAGILE, size + 1
        else:
            size = _write_path(model, lattice, spelling, out, size)
        ends[at(word)] = size


@kernel
def settle_paths(
    model: Unigram,
    lattice: Lattice,
    text: ReadBytes,
    words: ReadInt32s,
    rows: ReadInt32s,
    ids: ReadInt32s,
    ids_by_word: ReadInt32s,
    out: Int32s,
    ends: Int32s,
) -> None:
    """Add up each row's score as SentencePiece does, and search again wherever that matters."""
    size = 0
    for row in range(len(rows) - 1):
        score = np.float32(0)
        for word in range(rows[at(row)], rows[at(row + 1)]):
            first, length = ids_by_word[at(word)], words[at(word + 1)] - words[at(word)]
            if ids[at(first)] == FRAGILE or score + length * model.unknown_score < 1 - _RESET_AT:
                spelling = text[words[at(word)] : words[at(word + 1)]]
                _fill(model, lattice, spelling, float(score), True)
                score = np.float32(lattice.scores[at(length)])
                size = _write_path(model, lattice, spelling, out, size)
            else:
                for index in range(first, ids_by_word[at(word + 1)]):
                    out[at(size)], size = ids[at(index)], size + 1
                    score += np.float32(model.scores[at(ids[at(index)])])
        ends[at(row)] = size


@step
def _fill(model: Unigram, lattice: Lattice, word: ReadBytes, score: float, rounds: bool) -> None:
    """Viterbi's search. On a tie the longer last token wins, since it is offered first."""
    for position in range(len(word) + 1):
        lattice.starts[at(position)] = _UNREACHED
    lattice.scores[0], start, frontier = score, 0, 0
    while start < len(word):
        score = lattice.scores[at(start)]
        if rounds and score < -_RESET_AT:
            for position in range(start, frontier + 1):
                lattice.scores[at(position)] = np.float32(lattice.scores[at(position)] - score)
            score = 0.0
        following = start + read_character(word, start)[1]
        node, end, is_known = model.trie.root, start, False
        while end < len(word):
            code_point, length = read_character(word, end)
            node, end = look_up(model.trie.edges, node, code_point), end + length
            if node == NO_RANK:
                break
            if node < model.trie.size:
                _offer(lattice, start, end, node, score + model.scores[at(node)], rounds)
                is_known, frontier = is_known or end == following, max(frontier, end)
        if not is_known:
            _offer(lattice, start, following, _UNKNOWN, score + model.unknown_score, rounds)
        start, frontier = following, max(frontier, following)


@step
def _offer(lattice: Lattice, start: int, end: int, token: int, score: float, rounds: bool) -> None:
    score = float(np.float32(score)) if rounds else score
    is_first = lattice.starts[at(end)] == _UNREACHED
    lead = np.inf if is_first else score - lattice.scores[at(end)]
    if lead > 0:
        lattice.scores[at(end)], lattice.leads[at(end)] = score, lead
        lattice.starts[at(end)], lattice.ids[at(end)] = start, token
    else:
        lattice.leads[at(end)] = min(lattice.leads[at(end)], -lead)


@step
def _is_fragile(lattice: Lattice, end: int) -> bool:
    """Each of two rival paths is rounded at most once a byte. Unknowns hide their scores."""
    while end:
        if lattice.leads[at(end)] <= 2 * _ROUNDING * end or lattice.ids[at(end)] == _UNKNOWN:
            return True
        end = widen(lattice.starts[at(end)])
    return False


@step
def _write_path(model: Unigram, lattice: Lattice, word: ReadBytes, out: Int32s, size: int) -> int:
    """The path is found from its end, so it is written at the end of its room and then moved."""
    end, unknown = len(word), model.fallback.unknown
    last = place = size + len(word)
    while end:
        start, token = widen(lattice.starts[at(end)]), widen(lattice.ids[at(end)])
        if _is_unknown(token, unknown):
            while start and _is_unknown(lattice.ids[at(start)], unknown):
                start, token = widen(lattice.starts[at(start)]), _UNKNOWN
        place -= end - start if token == _UNKNOWN and len(model.fallback.byte_ids) else 1
        if token == _UNKNOWN:
            _fall_back(model.fallback, word, start, end, out, place)
        else:
            out[at(place)] = token
        end = start
    for offset in range(last - place):
        out[at(size + offset)] = out[at(place + offset)]
    return size + last - place


@step
def _is_unknown(token: int, unknown: int) -> bool:
    """Hugging Face also finds the unknown token's own name in a text."""
    return (token == _UNKNOWN) | (token == unknown)
