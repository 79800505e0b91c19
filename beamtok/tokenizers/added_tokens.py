"""Added tokens: fixed strings, such as special tokens, that are matched before any word is."""

import dataclasses
import functools
from collections.abc import Sequence
from contextlib import AbstractContextManager

import msgspec
import numpy as np
import regex

from beamtok.arrays import Flags, Int32s, allocate
from beamtok.errors import BadRows
from beamtok.kernels import added_tokens
from beamtok.ragged import Ragged, offsets_of, owners, side_by_side

ROW_END = -1
_SPACE_AFTER, _SPACE_BEFORE = regex.compile(r"\s*"), regex.compile(r"(?r)\s*")


class AddedToken(msgspec.Struct, frozen=True):
    """As in `tokenizer.json`."""

    id: int
    content: str
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool = False
    special: bool = True


@dataclasses.dataclass(frozen=True)
class Segments:
    """The text between tokens. A text with n tokens in it has n + 1 segments, empty or not."""

    texts: Ragged
    followers: Int32s  # The id after each segment, or ROW_END if no token follows it.
    rows: Int32s  # Offsets that say which segments belong to each text.

    def faults_by_text(self, chosen: Flags | slice = slice(None)) -> AbstractContextManager[None]:
        """Report a fault in one of the chosen segments as a fault in its text."""
        return BadRows.among(owners(self.rows)[chosen])

    def rejoin(self, encoded: Ragged, filler: int | None = None) -> Ragged:
        """Rejoin the encoded segments, with the tokens' ids, or else `filler`, between them."""
        tokens = Ragged.singles(self.followers).where(self.followers != ROW_END)
        if filler is not None:
            tokens = Ragged(
                np.full(len(tokens.values), filler, encoded.values.dtype), tokens.offsets
            )
        return side_by_side(encoded, tokens).grouped(self.rows)


@dataclasses.dataclass(frozen=True)
class AddedTokenMatcher:
    tokens: Sequence[AddedToken]

    def find(self, texts: Ragged) -> Int32s:
        """Return the row, start, end and number of each match."""
        found = allocate(4 * (len(texts.values) // self._shortest), np.int32)
        count = added_tokens.find_added_tokens(self._trie, texts.values, texts.offsets, found)
        return found[:count].reshape(-1, 4)

    def cut(self, texts: Ragged, allow_special: bool = True) -> Segments:
        """Cut at the tokens. Special ones that are not allowed stay text, as does all within them."""
        found = self.find(texts)
        rows, starts, ends, which = found[self._is_plain[found[:, 3]] | allow_special].T
        groups = offsets_of(np.bincount(rows, minlength=len(texts)) + 1)
        followers = np.full(groups[-1], ROW_END, np.int32)
        if not len(rows):
            return Segments(texts, followers, groups)
        before = np.arange(len(rows)) + rows  # The segment that each match ends.
        followers[before] = np.array([token.id for token in self.tokens])[which]
        begins, finishes = np.empty_like(followers), np.empty_like(followers)
        begins[groups[:-1]], begins[before + 1] = texts.offsets[:-1], ends
        finishes[groups[1:] - 1], finishes[before] = texts.offsets[1:], starts
        strips = np.array([token.lstrip or token.rstrip for token in self.tokens])[which]
        stripped = -1  # The last segment whose leading whitespace went to the token before it.
        for left, number in zip(before[strips], which[strips], strict=True):
            token, right = self.tokens[number], left + 1
            follows_strip = left == stripped and begins[left] == finishes[left]
            # As in Hugging Face, `lstrip` leaves nothing of a token that `rstrip` has already taken.
            is_taken = follows_strip and token.lstrip and _SPACE_AFTER.fullmatch(token.content)
            if is_taken:
                followers[left] = ROW_END
            if token.lstrip:
                finishes[left] -= _spaces(_SPACE_BEFORE, texts, begins[left], finishes[left])
            if token.rstrip or is_taken:
                begins[right] += _spaces(_SPACE_AFTER, texts, begins[right], finishes[right])
                stripped = right
        return Segments(texts.spans(begins, finishes), followers, groups)

    def may_match(self, text: bytes, allow_special: bool) -> bool:
        """Tell quickly whether one text has to be cut."""
        return self.applies(allow_special) and any(each in text for each in self._openings)

    def applies(self, allow_special: bool) -> bool:
        return self._has_plain_tokens or (allow_special and bool(self.tokens))

    @functools.cached_property
    def _openings(self) -> set[bytes]:
        return {token.content.encode()[:2] for token in self.tokens}

    @functools.cached_property
    def _has_plain_tokens(self) -> bool:
        return bool(self._is_plain.any())

    @functools.cached_property
    def _is_plain(self) -> Flags:
        return np.array([not token.special for token in self.tokens], bool)

    @functools.cached_property
    def _shortest(self) -> int:
        return min(len(token.content.encode()) for token in self.tokens)

    @functools.cached_property
    def _trie(self) -> added_tokens.Trie:
        nodes = {b"": 0}
        spellings = [token.content.encode() for token in self.tokens]
        for spelling in spellings:
            for length in range(1, len(spelling) + 1):
                nodes.setdefault(spelling[:length], len(nodes))
        children = np.zeros((len(nodes), 256), np.int32)
        for prefix, node in list(nodes.items())[1:]:
            children[nodes[prefix[:-1]], prefix[-1]] = node
        endings = np.full(len(nodes), -1, np.int32)
        endings[[nodes[spelling] for spelling in spellings]] = np.arange(len(spellings))
        return added_tokens.Trie(
            children.ravel(), endings, np.flatnonzero(children[0]).astype(np.int32)
        )


def can_overlap(tokens: Sequence[AddedToken]) -> bool:
    """Tell whether two tokens can share a part of a text, or a special one holds a plain one."""
    openers: dict[str, set[int]] = {}
    for token in tokens:
        for length in range(1, len(token.content)):
            openers.setdefault(token.content[:length], set()).add(token.id)
    plain = [token.content for token in tokens if not token.special]
    return any(
        openers.get(token.content[start:], {token.id}) != {token.id}
        for token in tokens
        for start in range(1, len(token.content))
    ) or any(each in token.content for token in tokens if token.special for each in plain)


def _spaces(side: regex.Pattern[str], texts: Ragged, start: int, end: int) -> int:
    match = side.match(texts.values[start:end].tobytes().decode())
    return len(match[0].encode()) if match else 0
