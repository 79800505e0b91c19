"""Normalizing a text and cutting it into words or at tokens, one text at a time."""

import itertools
import unicodedata

import regex

COLLAPSED = {"all": r"\p{White_Space}+", "horizontal": r"[\t\p{Zs}]+"}


def normalize(text, form="none", whitespace="none", prefix_space=False):
    if form != "none":
        text = unicodedata.normalize(form.upper(), text)
    if whitespace != "none":
        text = regex.sub(COLLAPSED[whitespace], " ", text)
    return f" {text}" if prefix_space and text and text[0] != " " else text


def split(text, *patterns):
    words = [text] if text else []
    for pattern in patterns:
        words = [part for word in words for part in _split(word, pattern)]
    return words


def _split(text, pattern):
    cuts = {0, len(text)}
    for match in regex.finditer(pattern, text):
        cuts.update(match.span())
    return [text[start:end] for start, end in itertools.pairwise(sorted(cuts))]


def cut_at_added_tokens(text, tokens):
    """Return text, token, text, ..., text. The leftmost token wins, and then the longest."""
    longest_first = sorted(tokens, key=len, reverse=True)
    return regex.split(f"({'|'.join(map(regex.escape, longest_first))})", text)
