"""K-mers by slicing strings."""

import itertools


def encode_kmers(sequence, k, oov_id):
    """Return the ids, the token mask, and how many bases fell out of the vocabulary."""
    vocabulary = ["".join(bases) for bases in itertools.product("ATCG", repeat=k)]
    sequence = "".join(sequence.split()).upper()
    ids, mask, lost = [], [], 0
    for start in range(0, len(sequence), k):
        bases = sequence[start : start + k]
        if set(bases) <= set("ATCG"):
            ids.append(oov_id + 1 + vocabulary.index(bases.ljust(k, "A")))
            mask.append(len(bases))
        else:
            ids.append(oov_id)
            mask.append(0)
            lost += len(bases)
    return ids, mask, lost
