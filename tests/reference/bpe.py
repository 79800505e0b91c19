"""BPE by its definition: recount or rescan everything at every step."""

import itertools
from collections import Counter

from tests.reference.words import normalize, split


def apply_merges(symbols, merges, fewest=1):
    """`merges` maps a pair to its rank and result. The lowest rank goes first, then the leftmost."""
    symbols = list(symbols)
    while len(symbols) > fewest:
        pairs = list(itertools.pairwise(symbols))
        ranked = [(merges[pair][0], index) for index, pair in enumerate(pairs) if pair in merges]
        if not ranked:
            break
        _, index = min(ranked)
        symbols[index : index + 2] = [merges[pairs[index]][1]]
    return symbols


def learn(
    words,
    counts,
    alphabet_size,
    most,
    floor=1,
    length_limit=None,
    barred=(),
    *,
    occurrences=None,
    fewest=1,
    most_for_one=1,
    lengths=None,
):
    """Return each merged pair, and how many tokens the corpus has after that merge."""
    lengths, steps = list(lengths or [1] * alphabet_size), []
    while len(steps) < most:
        pairs, seen = Counter(), Counter()
        for word, count, times in zip(words, counts, occurrences or counts, strict=True):
            for left, right in itertools.pairwise(word):
                length = lengths[left] + lengths[right]
                fits = not length_limit or length < length_limit or length == 2
                if fits and left not in barred and right not in barred:
                    pairs[left, right] += count
                    seen[left, right] += times
        if occurrences:
            pairs = {
                pair: min(n, most_for_one) if seen[pair] == 1 else n for pair, n in pairs.items()
            }
        allowed = [pair for pair in pairs if seen[pair] >= fewest]
        best = min(allowed, key=lambda pair: (-pairs[pair], pair), default=None)
        if best is None or pairs[best] < floor:
            break
        words = [_replace(word, best, len(lengths)) for word in words]
        lengths.append(lengths[best[0]] + lengths[best[1]])
        steps.append((best, sum(len(w) * count for w, count in zip(words, counts, strict=True))))
    return steps


def _replace(word, pair, token):
    merged = []
    for symbol in word:
        if merged and (merged[-1], symbol) == pair:
            merged[-1] = token
        else:
            merged.append(symbol)
    return merged


def ranks_of(merges):
    triples = zip(
        merges.lefts.tolist(), merges.rights.tolist(), merges.results.tolist(), strict=True
    )
    return {(left, right): (rank, result) for rank, (left, right, result) in enumerate(triples)}


def words_of(text, model):
    normalizer = model.normalizer
    text = normalize(text, normalizer.unicode, normalizer.whitespace, model.prefix_space)
    return split(text, *model.pre_tokenizer.patterns)


def encode_bytes(texts, model):
    """Encode texts with a model whose alphabet is the bytes."""
    merges, byte_ids = ranks_of(model.merges), model.byte_ids.tolist()
    return [
        [
            token
            for word in words_of(text, model)
            for token in apply_merges([byte_ids[byte] for byte in word.encode()], merges)
        ]
        for text in texts
    ]
