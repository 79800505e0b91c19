"""Cutting rare words so that the learner's input fits its memory.

Words are ranked by count, to 8 significant bits, and then by hash. The cut falls between ranks, so
it is the same however the words are partitioned: each partition reports its bytes by rank.
"""

import dataclasses
from collections.abc import Iterable

import numpy as np

from beamtok.arrays import Int64s
from beamtok.tokenizers.lexicon import hash_words
from beamtok.tokenizers.trainers.word_counts import WordCounts

_HASH_BITS = 8


@dataclasses.dataclass(frozen=True)
class Sizes:
    """The bytes that the words of each rank take, at one byte extra each."""

    ranks: Int64s  # Ascending.
    sizes: Int64s


def bytes_by_rank(counts: WordCounts) -> Sizes:
    return _summed(_ranks(counts), counts.words.lengths + 1)


def added_up(parts: Iterable[Sizes]) -> Sizes:
    nothing = np.zeros(0, np.int64)
    listed = [Sizes(nothing, nothing), *parts]
    return _summed(
        np.concatenate([part.ranks for part in listed]),
        np.concatenate([part.sizes for part in listed]),
    )


def lowest_rank_kept(by_rank: Sizes, max_bytes: int) -> int:
    """Return the lowest rank down to which all words fit."""
    from_top = np.cumsum(by_rank.sizes[::-1])[::-1]
    cut = by_rank.ranks[from_top > max_bytes]
    return int(cut[-1]) + 1 if len(cut) else 0


def keep_from(counts: WordCounts, lowest_rank: int) -> WordCounts:
    return counts.take(_ranks(counts) >= lowest_rank) if lowest_rank else counts


def cap_words(counts: WordCounts, max_bytes: int) -> WordCounts:
    return keep_from(counts, lowest_rank_kept(bytes_by_rank(counts), max_bytes))


def _summed(ranks: Int64s, sizes: np.ndarray) -> Sizes:
    distinct, places = np.unique(ranks, return_inverse=True)
    return Sizes(distinct, np.bincount(places, sizes, len(distinct)).astype(np.int64))


def _ranks(counts: WordCounts) -> Int64s:
    # A count as a 32-bit float's bits keeps its order; its top 16 are enough to rank by.
    magnitudes = counts.counts.astype(np.float32).view(np.int32).astype(np.int64) >> 16
    return magnitudes << _HASH_BITS | hash_words(counts.words) >> (31 - _HASH_BITS)
