"""The check that a tokenizer must pass after training, and what it shows about first tokens."""

from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np

from beamtok.errors import BeamtokError
from beamtok.ragged import Ragged
from beamtok.tokenizers.batches import as_strings
from beamtok.tokenizers.models.engine import Engine
from beamtok.tokenizers.tokenizer import Tokenizer

_HARD_CASES = [
    " A space first.",
    ". A stop first",
    "One.Two  NASA's\tiPhone\r\n",
    "हिन्दी\u200c 日本語 İß 🙂",
]
_FIRST_TOKENS_SHOWN = 5


class Check(msgspec.Struct, frozen=True):
    round_trips: int
    sampled_rows: int
    first_tokens: list[tuple[str, float]]  # The commonest, with their shares of the sample.
    period_first_share: float


def check_tokenizer(
    tokenizer: Tokenizer, sample: Sequence[str], base: Tokenizer | None = None
) -> Check:
    """Raise unless every text comes back as it was after normalization, or as from the `base`."""
    engine = tokenizer.engine.text_engine
    texts = Ragged.from_texts([*sample, *_HARD_CASES])
    encoded = engine.encode(texts, allow_special=False)
    expected = as_strings(engine.normalizer.apply(texts))
    if not engine.model:  # SentencePiece reads this character as a space.
        expected = [text.replace("▁", " ") for text in expected]
    loses_text = False
    if base is not None:  # It may lack bytes or characters, and training cannot fix that.
        before = base.engine.encode(texts, allow_special=False)
        loses_text = bool(before.losses["dropped_bytes"] or before.losses["unknown_tokens"])
        if not engine.model:  # It may have normalizers of its own.
            expected = as_strings(base.engine.decode(before.ids))
    for wanted, decoded in zip(expected, as_strings(engine.decode(encoded.ids)), strict=True):
        if not is_round_trip(wanted, decoded) and not loses_text:
            raise BeamtokError(
                f"The new tokenizer turns {wanted[:80]!r} into {decoded[:80]!r}, so it was not "
                "saved."
            )
    firsts = first_tokens(engine, encoded.ids.slice(0, len(sample)))
    return Check(len(expected), len(sample), *firsts)


def is_round_trip(normalized: str, decoded: str) -> bool:
    """Decoding drops a leading space, as it cannot tell it from one that the tokenizer added."""
    return normalized in (decoded, f" {decoded}")


def first_tokens(engine: Engine, ids: Ragged) -> tuple[list[tuple[str, float]], float]:
    """Return the tokens that most rows start with, with their shares, and the share of "."."""
    firsts = ids.values[ids.offsets[:-1][ids.lengths > 0]]
    rows_by_piece: Counter[str] = Counter()
    for token_id, rows in zip(*np.unique(firsts, return_counts=True), strict=True):
        rows_by_piece[engine.piece(int(token_id))] += int(rows)
    periods = sum(rows for piece, rows in rows_by_piece.items() if _is_period(piece))
    total = rows_by_piece.total() or 1
    commonest = rows_by_piece.most_common(_FIRST_TOKENS_SHOWN)
    return [(piece, rows / total) for piece, rows in commonest], periods / total


def _is_period(piece: str) -> bool:
    return piece.strip(" ▁").removesuffix("</w>") == "."
