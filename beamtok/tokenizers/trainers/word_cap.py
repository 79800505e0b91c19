"""Making the learner's input fit its memory, by cutting rare words and by sampling phrases.

Words are ranked by count, to 8 significant bits, and then by hash. The cut falls between ranks, so
it is the same however the words are partitioned: each partition reports its bytes by rank.

Most phrases occur once, and the merges that join words are in those too. So a phrase is ranked by
its count divided by its hash, taken as a fraction. If the cut is at T, a phrase of a lower count
is kept with the chance count / T, and then counts T. Each pair keeps its count, on average.

Where the counts have languages, each has a cut of its own, so that a small one is not lost.
"""

import dataclasses
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from beamtok.arrays import Int64s
from beamtok.tokenizers.lexicon import hash_words
from beamtok.tokenizers.trainers.word_counts import WordCounts

_HASH_BITS = 8
_RANK_BITS = 24  # A language's number is above these.
_DROPPED_BITS = 15  # Of a phrase's priority as a 32-bit float.


@dataclasses.dataclass(frozen=True)
class Sizes:
    """The bytes that the words of each rank take, at one byte extra each."""

    ranks: Int64s  # Ascending.
    sizes: Int64s


def bytes_by_rank(counts: WordCounts, sample: bool = False) -> Sizes:
    ranks = _ranks(counts, hash_words(counts.words), sample)
    if counts.languages is not None:
        ranks |= counts.languages.astype(np.int64) << _RANK_BITS
    return _summed(ranks, counts.words.lengths + 1)


def added_up(parts: Iterable[Sizes]) -> Sizes:
    nothing = np.zeros(0, np.int64)
    listed = [Sizes(nothing, nothing), *parts]
    return _summed(
        np.concatenate([part.ranks for part in listed]),
        np.concatenate([part.sizes for part in listed]),
    )


def lowest_ranks_kept(by_rank: Sizes, max_bytes: int) -> Int64s:
    """Return for each language the lowest rank down to which its words fit in an equal share.

    What a small language leaves of its share goes to the others.
    """
    languages, ranks = np.divmod(by_rank.ranks, 1 << _RANK_BITS)
    bounds = np.searchsorted(languages, np.arange(languages.max(initial=0) + 2))
    lowest = np.zeros(len(bounds) - 1, np.int64)
    totals = np.bincount(languages, by_rank.sizes, len(lowest))
    for done, language in enumerate(np.argsort(totals, kind="stable")):
        own = slice(*bounds[language : language + 2])
        from_top = np.cumsum(by_rank.sizes[own][::-1])[::-1]
        fits = from_top <= max_bytes // (len(lowest) - done)
        lowest[language] = ranks[own][~fits].max(initial=-1) + 1
        max_bytes -= int(from_top[fits].max(initial=0))
    return lowest


def keep_from(counts: WordCounts, lowest_ranks: Int64s, sample: bool = False) -> WordCounts:
    if not lowest_ranks.any():
        return counts
    hashes = hash_words(counts.words)
    lowest = lowest_ranks[
        np.zeros(len(hashes), np.int8) if counts.languages is None else counts.languages
    ]
    rows = np.flatnonzero(_ranks(counts, hashes, sample) >= lowest)
    kept = counts.take(rows)
    if not sample:
        return kept
    cuts = (lowest[rows] << _DROPPED_BITS).astype(np.int32).view(np.float32)
    # Counts are whole numbers, so the hash's lowest bits decide whether T rounds up.
    least = (np.minimum(cuts, 2.0**60) + (hashes[rows] & 0xFF) / 256).astype(np.int64)
    counted = np.maximum(kept.counts, least)
    return dataclasses.replace(kept, counts=counted, occurrences=kept.unweighted)


def cap_words(counts: WordCounts, max_bytes: int, sample: bool = False) -> WordCounts:
    return keep_from(counts, lowest_ranks_kept(bytes_by_rank(counts, sample), max_bytes), sample)


def _summed(ranks: Int64s, sizes: np.ndarray) -> Sizes:
    numbered = pa.array(ranks).dictionary_encode()
    distinct = numbered.dictionary.to_numpy()
    sums, order = np.bincount(numbered.indices.to_numpy(), sizes, len(distinct)), distinct.argsort()
    return Sizes(distinct[order], sums[order].astype(np.int64))


def _ranks(counts: WordCounts, hashes: Int64s, sample: bool) -> Int64s:
    # A 32-bit float's bits keep its order; the top 16 of a count's are enough to rank by.
    if sample:
        return _float_bits(counts.counts / (hashes + 1) * 2.0**31) >> _DROPPED_BITS
    return _float_bits(counts.counts) >> 16 << _HASH_BITS | hashes >> (31 - _HASH_BITS)


def _float_bits(values: np.ndarray) -> Int64s:
    return values.astype(np.float32).view(np.int32).astype(np.int64)
