"""How a tokenizer cuts numbers, found by encoding many."""

import itertools
from typing import Literal

import numpy as np
import pyarrow as pa

from beamtok.errors import InputError
from beamtok.ragged import Ragged, offsets_of, owners, positions_within
from beamtok.report.figures import Digits
from beamtok.report.vocabulary import Vocabulary

_EXAMPLES = ("2024", "1234567", "1000000", "3.14159")
_SHORT, _LONG = 4, 9  # Digits. Every short number is tried, and some of each greater length.
_OF_EACH_LENGTH = 100
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


def digits(vocabulary: Vocabulary) -> Digits | None:
    random = np.random.RandomState(0)  # Unlike its successor, it gives the same in every version.
    longer = [
        random.randint(10 ** (length - 1), 10**length, _OF_EACH_LENGTH, np.int64)
        for length in range(_SHORT + 1, _LONG + 1)
    ]
    numbers = pa.array(np.concatenate([np.arange(10**_SHORT), *longer])).cast(pa.string())
    texts = Ragged.from_arrow(numbers)
    try:
        cuts, examples = _cut(vocabulary, texts), _examples(vocabulary)
    except InputError:
        return None
    lengths, rows = texts.lengths, owners(texts.offsets)
    if cuts.values.sum() != len(texts.values):  # Some digit is unknown to it.
        return None
    starts = np.zeros(len(texts.values), bool)
    starts[offsets_of(cuts.values)[:-1]] = True
    from_left = positions_within(texts.offsets)
    places = {"left": from_left, "right": (lengths[rows] - from_left) * (from_left > 0)}
    rules = (
        (group, side if group > 1 else None)
        for group, side in itertools.product(range(1, _SHORT + 1), _SIDES)
        if np.array_equal(starts, places[side] % group == 0)
    )
    group, side = next(rules, (None, None))
    misses = np.bincount(rows, (places["right"] % 3 == 0) & ~starts)
    return Digits(
        group=group,
        side=side,
        single_tokens=[
            float((cuts.lengths[lengths == length] == 1).mean()) for length in range(1, _SHORT + 1)
        ],
        aligned_share=float((misses[lengths > _SHORT] == 0).mean()),
        examples=examples,
    )


def _encode(vocabulary: Vocabulary, numbers: Ragged) -> Ragged:
    ids = vocabulary.engine.text_engine.encode(numbers.surrounded(b" ", b""), False).ids
    return ids.where(vocabulary.is_ordinary[ids.values])


def _cut(vocabulary: Vocabulary, numbers: Ragged) -> Ragged:
    """Return how many digits each of a number's tokens has. A lone space is left out."""
    ids, tokens = _encode(vocabulary, numbers), vocabulary.texts
    is_digit = (tokens.values >= ord("0")) & (tokens.values <= ord("9"))
    counts = tokens.where(is_digit).lengths[ids.values]
    return Ragged(counts, ids.offsets).where(counts > 0)


def _examples(vocabulary: Vocabulary) -> list[list[str]]:
    def pieces(ids: list[int]) -> list[str]:
        texts = vocabulary.texts.take(np.array(ids, int)).to_binary().to_pylist()
        return [text.strip().decode(errors="replace") for text in texts if text.strip()]

    return list(
        map(pieces, _encode(vocabulary, Ragged.from_texts(_EXAMPLES)).to_lists().to_pylist())
    )
