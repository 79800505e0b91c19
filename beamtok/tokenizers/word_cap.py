"""Cutting rare words so that the learner's input fits its memory.

Words are ranked by count, and equal counts by hash. The cut falls between ranks, so it is the same
however the words are partitioned: each partition reports its bytes by rank, and the sums decide.
"""

from collections import Counter

import numpy as np

from beamtok.arrays import Int64s
from beamtok.tokenizers.counts import WordCounts
from beamtok.tokenizers.lexicon import hash_words

_HASH_BITS = 8


def bytes_by_rank(counts: WordCounts) -> Counter[int]:
    ranks, rank_of_word = np.unique(_ranks(counts), return_inverse=True)
    sizes = np.bincount(rank_of_word, counts.words.lengths + 1, len(ranks)).astype(np.int64)
    return Counter(dict(zip(ranks.tolist(), sizes.tolist(), strict=True)))


def lowest_rank_kept(sizes: Counter[int], max_bytes: int) -> int:
    """Return the lowest rank down to which all words fit, at one byte extra each."""
    for rank in sorted(sizes, reverse=True):
        max_bytes -= sizes[rank]
        if max_bytes < 0:
            return rank + 1
    return 0


def keep_from(counts: WordCounts, lowest_rank: int) -> WordCounts:
    return counts.take(_ranks(counts) >= lowest_rank) if lowest_rank else counts


def cap_words(counts: WordCounts, max_bytes: int) -> WordCounts:
    return keep_from(counts, lowest_rank_kept(bytes_by_rank(counts), max_bytes))


def _ranks(counts: WordCounts) -> Int64s:
    # A count as a 32-bit float's bits keeps its order; its top 16 are enough to rank by.
    magnitudes = counts.counts.astype(np.float32).view(np.int32).astype(np.int64) >> 16
    return magnitudes << _HASH_BITS | hash_words(counts.words) >> (31 - _HASH_BITS)
