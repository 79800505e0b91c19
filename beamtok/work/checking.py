"""The check that a tokenizer must pass after training, and what it shows about first tokens."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from beamtok.errors import BeamtokError
from beamtok.tokenizers.batches import as_strings
from beamtok.tokenizers.bpe_engine import BpeEngine
from beamtok.tokenizers.dna import DnaEngine
from beamtok.tokenizers.ragged import Ragged
from beamtok.tokenizers.tokenizer import Tokenizer

_HARD_CASES = [
    " A space first.",
    ". A stop first",
    "One.Two  NASA's\tiPhone\r\n",
    "हिन्दी\u200c 日本語 İß 🙂",
]


class Check(msgspec.Struct, frozen=True):
    round_trips: int
    sampled_rows: int
    first_tokens: list[tuple[str, float]]  # The commonest, with their shares of the sample.
    period_first_share: float


def check_tokenizer(tokenizer: Tokenizer, sample: Sequence[str]) -> Check:
    """Raise unless every text comes back as it was after normalization, less a leading space."""
    engine = tokenizer.engine.base if isinstance(tokenizer.engine, DnaEngine) else tokenizer.engine
    texts = Ragged.from_texts([*sample, *_HARD_CASES])
    encoded = engine.encode(texts, allow_special=False)
    expected = as_strings(engine.normalizer.apply(texts))
    if not isinstance(engine, BpeEngine):  # SentencePiece reads this character as a space.
        expected = [text.replace("▁", " ") for text in expected]
    for wanted, decoded in zip(expected, as_strings(engine.decode(encoded.ids)), strict=True):
        if wanted not in (decoded, f" {decoded}") and not encoded.losses["dropped_bytes"]:
            raise BeamtokError(
                f"The new tokenizer turns {wanted[:80]!r} into {decoded[:80]!r}, so it was not "
                "saved."
            )
    ids = encoded.ids.slice(0, len(sample))
    firsts = Counter(map(engine.piece, ids.values[ids.offsets[:-1][ids.lengths > 0]].tolist()))
    shares = {piece: count / firsts.total() for piece, count in firsts.most_common()}
    periods = sum(
        share for piece, share in shares.items() if piece.strip(" ▁").removesuffix("</w>") == "."
    )
    return Check(len(expected), firsts.total(), list(shares.items())[:5], periods)
