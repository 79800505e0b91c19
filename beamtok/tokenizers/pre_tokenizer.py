"""Splitting texts into the words that merges never cross."""

import dataclasses
import functools

import numpy as np
import regex

from beamtok.arrays import Flags, Int32s, allocate
from beamtok.cache import cached_tables
from beamtok.errors import BadRows
from beamtok.kernels import split
from beamtok.ragged import Ragged, offsets_of, owners, starts_character
from beamtok.tokenizers.patterns import unicode
from beamtok.tokenizers.patterns.automata import compile_pattern, leaves_gaps
from beamtok.tokenizers.patterns.parser import NotCompilable

MAX_WORD_BYTES = 32 << 20


@dataclasses.dataclass(frozen=True)
class PreTokenizer:
    """Each match is a word, and so is any text between matches: nothing is ever dropped.

    Each pattern after the first splits the words of the one before.
    """

    patterns: tuple[str, ...]
    cuts: bytes = dataclasses.field(default=b"", repr=False)  # In place of any pattern.

    @classmethod
    def between(cls, cuts: Flags) -> PreTokenizer:
        """Cut between bytes a and b where `cuts[a, b]` is set, but never inside a character."""
        allowed = cuts & starts_character(np.arange(256, dtype=np.uint8))
        return cls((), (allowed.T.astype(np.uint8) * split.WORD_START).tobytes())

    @functools.cached_property
    def scanners(self) -> list[split.Scanner | None]:
        """None stands for a pattern that only `regex` can run."""
        if not self.cuts:
            return list(map(scanner_for, self.patterns))
        states, cuts = np.zeros(0, np.uint16), np.frombuffer(self.cuts, np.uint8).copy()
        return [split.Scanner(np.zeros(0, np.uint8), states, states, cuts)]

    def split(self, texts: Ragged, *, any_length: bool = False) -> tuple[Ragged, Int32s]:
        """Return all the words, and offsets that say which belong to each text."""
        rows = np.arange(len(texts) + 1, dtype=np.int32)
        for scanner, pattern in zip(self.scanners, self.patterns or [""], strict=False):
            texts, first_words = _scan(scanner, texts) if scanner else _search(pattern, texts)
            rows = first_words[rows]
        if not any_length:
            check_lengths(texts, rows)
        return texts, rows


def check_lengths(words: Ragged, rows: Int32s) -> None:
    if len(words.values) > MAX_WORD_BYTES and (huge := words.lengths > MAX_WORD_BYTES).any():
        reason = f"it has a word of over {MAX_WORD_BYTES >> 20} MiB; break it up with spaces"
        raise BadRows(dict.fromkeys(owners(rows)[huge].tolist(), reason))


@functools.lru_cache(maxsize=32)
def scanner_for(pattern: str) -> split.Scanner | None:
    try:
        return split.Scanner(*cached_tables(f"pattern {pattern}", lambda: compile_pattern(pattern)))
    except NotCompilable, RecursionError:
        return None


def covers_all_text(pattern: str) -> bool:
    """Tell whether a pattern is known to leave no text between its matches."""
    scanner = scanner_for(pattern)
    return scanner is not None and not leaves_gaps(scanner)


def _scan(scanner: split.Scanner, texts: Ragged) -> tuple[Ragged, Int32s]:
    size = len(texts.values)
    offsets = allocate(size + split.SPARE_WORDS, np.int32)
    first_words = np.empty_like(texts.offsets)
    scratch = allocate(2 * size, np.uint8)
    count = split.find_words(scanner, texts.values, texts.offsets, scratch, offsets, first_words)
    return Ragged(texts.values, offsets[: count + 1]), first_words


def _search(pattern: str, texts: Ragged) -> tuple[Ragged, Int32s]:
    compiled = regex.compile(pattern)
    starts, counts, position = [], [], 0
    for text in texts.to_strings().to_pylist():
        matches = compiled.finditer(unicode.as_of_16(text, pattern))
        cuts = {0}.union(*(match.span() for match in matches)) - {len(text)}
        starts += [position + cut for cut in sorted(cuts)]
        counts.append(len(cuts))
        position += len(text)
    character_starts = np.flatnonzero(starts_character(texts.values))
    offsets = np.append(character_starts[starts], len(texts.values)).astype(np.int32)
    return Ragged(texts.values, offsets), offsets_of(np.array(counts, np.int64))
