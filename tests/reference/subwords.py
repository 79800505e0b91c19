"""WordPiece and Unigram by their definitions."""

import math


def word_pieces(word, vocabulary):
    """Return None if some part of the word has no token."""
    pieces, prefix = [], ""
    while word:
        lengths = [size for size in range(1, len(word) + 1) if prefix + word[:size] in vocabulary]
        if not lengths:
            return None
        pieces.append(prefix + word[: max(lengths)])
        word, prefix = word[max(lengths) :], "##"
    return pieces


def best_score(word, scores):
    """Try every way to cut the word."""
    cuts = (size for size in range(1, len(word) + 1) if word[:size] in scores)
    totals = (scores[word[:size]] + best_score(word[size:], scores) for size in cuts)
    return max(totals, default=-math.inf) if word else 0


def replace_longest(text, rules):
    out = ""
    while text:
        key = max((key for key in rules if text.startswith(key)), key=len, default=text[0])
        out, text = out + rules.get(key, key), text[len(key) :]
    return out
