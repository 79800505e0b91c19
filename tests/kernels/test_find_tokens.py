"""The kernel finds the places at which a text was put together from tokens."""

import random

import numpy as np

from beamtok.kernels import offsets
from beamtok.ragged import Ragged

UNKNOWN, INNER, ADDED = 0, 1, 2
SPELLINGS = [b"", b"##ab", b"<s>", b"a", b"ab", "é".encode(), b"\xc3"]
OTHER_TEXTS = {UNKNOWN: "ж中".encode(), INNER: b"ab", ADDED: bytes([offsets.ADDED] * 2)}


def written_out(rows, rng):
    """Return the text of each row, with stray spaces, and each token's start and end."""
    text, bounds, places = b"", [0], []
    for row in rows:
        for token in row:
            text += b" " * rng.randrange(2)
            places.append((len(text), len(text := text + OTHER_TEXTS.get(token, SPELLINGS[token]))))
        bounds.append(len(text))
    return Ragged(np.frombuffer(text, np.uint8), np.array(bounds, np.int32)), places


def test_tokens_are_found_where_they_were_written():
    rng, table = random.Random(0), Ragged.from_texts(SPELLINGS)
    rows = [rng.choices(range(len(SPELLINGS)), k=rng.randrange(9)) for _ in range(500)]
    (texts, places), ids = written_out(rows, rng), Ragged.from_lists(rows)
    stops = np.isin(np.arange(len(texts.values)), [end for _, end in places])
    others = np.full(len(table), 2, np.int32)
    spellings = offsets.Spellings(table.values.copy(), table.offsets, others, UNKNOWN, False)
    starts, ends = np.zeros((2, len(places)), np.int32)
    offsets.find_tokens(
        spellings, texts.values, texts.offsets, stops, ids.values, ids.offsets, starts, ends
    )
    assert list(zip(starts.tolist(), ends.tolist(), strict=True)) == places
