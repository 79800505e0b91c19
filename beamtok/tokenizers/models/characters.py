"""Alphabets of characters or clusters, which fall back to bytes and so never meet an unknown."""

import functools
from collections.abc import Callable

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beamtok.arrays import Flags, Int32s, allocate
from beamtok.kernels import characters, subwords
from beamtok.kernels.characters import END_OF_WORD, SPACE, UPPER
from beamtok.ragged import Ragged, interleaved, starts_character
from beamtok.tokenizers.lexicon import Lexicon
from beamtok.tokenizers.models.token_tables import build_trie, single_characters
from beamtok.tokenizers.patterns import unicode


class Spelling(msgspec.Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """How a word is rewritten and divided before any merge."""

    clusters: bool
    space_token: str | None = None
    upper_token: str | None = None
    end_of_word: str | None = None
    # Pairs of letters, stored so that decoding does not depend on Python's Unicode version.
    capitals: str = ""
    small_letters: str = ""

    @property
    def markers(self) -> dict[int, str]:
        """The bytes that have a name of their own, in the order of their ids."""
        names = {SPACE: self.space_token, UPPER: self.upper_token, END_OF_WORD: self.end_of_word}
        return {byte: name for byte, name in names.items() if name}

    def pieces(self, words: Ragged) -> tuple[Ragged, Int32s]:
        """Mark the words, and cut them around the markers that merge with nothing."""
        if self.end_of_word:
            words = self._rewrite(characters.mark_words, words)
        alone = words.values == UPPER
        if self.space_token:
            alone |= words.values == SPACE
        return words.cut(alone | np.roll(alone, 1))

    def units(self, pieces: Ragged) -> tuple[Ragged, Int32s]:
        """Cut pieces into clusters, or into characters."""
        if not self.clusters:
            return into_characters(pieces)
        starts = np.zeros(len(pieces.values), bool)
        characters.flag_clusters(_marks(), pieces.values, starts)
        return pieces.cut(starts)

    def alphabet(
        self, tokens: Ragged, units: tuple[int, ...], byte_ids: Int32s
    ) -> subwords.Alphabet:
        """Every ASCII character and marker is a unit of one byte, which `byte_ids` covers."""
        lengths, longer = np.zeros(len(tokens), np.int32), [*units]
        lengths[longer] = np.where(tokens.lengths[longer] > 1, tokens.lengths[longer], 0)
        known, fallback = tokens.starts(lengths), subwords.Fallback(byte_ids, -1, False)
        marks = _marks() if self.clusters else np.zeros(0, bool)
        return subwords.Alphabet(single_characters(known), marks, build_trie(known)[0], fallback)

    def unmark(self, rows: Ragged) -> Ragged:
        return self._rewrite(characters.unmark_rows, rows) if self.end_of_word else rows

    def _rewrite(self, rewrite: Callable[..., int], rows: Ragged) -> Ragged:
        out = allocate(characters.GROWTH * len(rows.values), np.uint8)
        offsets = np.zeros_like(rows.offsets)
        size = rewrite(self._cases, rows.values, rows.offsets, out, offsets[1:])
        return Ragged(out[:size], offsets)

    @functools.cached_property
    def _cases(self) -> characters.Cases:
        capitals, small = list(map(ord, self.capitals)), list(map(ord, self.small_letters))
        cases = characters.Cases(*np.zeros((2, unicode.CODE_POINTS), np.int32))
        cases.lower[capitals], cases.upper[small] = small, capitals
        return cases


class Entries:
    """Some of a vocabulary's tokens, to be looked up by their bytes."""

    def __init__(self, tokens: Ragged, ids: tuple[int, ...]) -> None:
        self._ids = np.array(ids, np.int32)
        self._lexicon = Lexicon(tokens.take(self._ids))

    def ids_of(self, items: Ragged, otherwise: Callable[[Ragged], Ragged]) -> Ragged:
        """Give each item its one id if it is here, and else the ids that `otherwise` gives it."""
        numbers = self._lexicon.find(items)
        found = numbers >= 0
        if found.all():
            return Ragged.singles(self._ids[numbers])
        known = Ragged.singles(self._ids[numbers[found]])
        return interleaved(found, known, otherwise(items.take(~found)))


def into_characters(texts: Ragged) -> tuple[Ragged, Int32s]:
    return texts.cut(starts_character(texts.values))


def case_pairs() -> tuple[str, str]:
    """Return the capitals and small letters that map to each other, one to one."""
    # Arrow's tables and not Python's, whose Unicode version changes with each release.
    candidates = np.flatnonzero(unicode.members(r"[\p{Lu}\p{Nl}\p{So}]"))
    letters = pa.array(map(chr, candidates))
    small = pc.utf8_lower(letters)
    paired = pc.and_(pc.not_equal(small, letters), pc.equal(pc.utf8_upper(small), letters))
    return "".join(letters.filter(paired).to_pylist()), "".join(small.filter(paired).to_pylist())


@functools.cache
def _marks() -> Flags:
    return unicode.members(r"[\p{M}\u200c\u200d]")
