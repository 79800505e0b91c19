"""Making any engine treat a text as the middle of a row, by putting a letter before it.

Many engines add a space at the start of a row, or drop one. The letter, called an anchor, takes that
on itself, and its own ids or text are then cut off again.
"""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np

from beamtok.arrays import Flags, Int32s
from beamtok.errors import InputError
from beamtok.ragged import Ragged, interleaved
from beamtok.tokenizers.models.engine import Encoded, Engine

RARE_LETTER = "\U00010000"  # Of Linear B. Hardly any token joins it to anything.
_FIRST_IDEOGRAPH = "\u2e80"  # BERT makes a word of each.
_MOST_ANCHORS = 4


@dataclasses.dataclass(frozen=True)
class Anchors:
    engine: Engine

    @functools.cached_property
    def letters(self) -> list[str]:
        """A few letters that the engine keeps, and that are in the fewest of its tokens."""
        if self.engine.model:  # It has bytes to fall back on.
            return [RARE_LETTER] if self._is_kept(RARE_LETTER) else []
        uses = Counter("".join(self.engine.tokens))
        known = (each for each in uses if each < _FIRST_IDEOGRAPH and each.isalpha())
        candidates = [RARE_LETTER, *sorted(known, key=uses.__getitem__)]
        return list(itertools.islice(filter(self._is_kept, candidates), _MOST_ANCHORS))

    def encode(self, texts: Ragged, inside: Flags, allow_special: bool) -> Encoded:
        """Encode the flagged texts as the middle of a row, and the others as its start."""
        inside = inside & (texts.lengths > 0)
        return self._encode(texts, inside, allow_special, self.letters if inside.any() else [])

    def decode(self, ids: Ragged, inside: Flags) -> Ragged:
        if not inside.any() or not self.letters:
            return self.engine.decode(ids)
        anchor, size = self.for_decoding
        return _without_first(size * inside, self.engine.decode(_behind(anchor, ids, inside)))

    @functools.cached_property
    def for_decoding(self) -> tuple[list[int], int]:
        """An anchor's ids, and its length in bytes."""
        # Best a token of its own: an invalid byte in the row could spoil any bytes before it.
        letter = min(self.letters, key=lambda each: len(self._ids(each)), default="")
        return self._ids(letter).tolist(), len(letter.encode())

    def _encode(
        self, texts: Ragged, inside: Flags, allow_special: bool, letters: Sequence[str]
    ) -> Encoded:
        """Try the next letter on any text that shares a token with this one."""
        if not letters:
            return self.engine.encode(texts, allow_special)
        anchor, anchored = self._ids(letters[0]), _behind(letters[0].encode(), texts, inside)
        encoded = self.engine.encode(anchored, allow_special)
        openings = encoded.ids.starts(len(anchor))
        is_apart = openings.lengths == len(anchor)
        agreeing = openings.take(is_apart).values.reshape(-1, len(anchor)) == anchor
        is_apart[is_apart] = agreeing.all(axis=1)
        ids = _without_first(len(anchor) * (inside & is_apart), encoded.ids)
        if not (joined := inside & ~is_apart).any():
            return Encoded(ids, losses=encoded.losses)
        spoiled = self.engine.encode(anchored.take(joined), allow_special)
        again = self._encode(texts.take(joined), inside[joined], allow_special, letters[1:])
        return Encoded(
            interleaved(joined, again.ids, ids.take(~joined)),
            losses=encoded.losses - spoiled.losses + again.losses,
        )

    def _ids(self, text: str) -> Int32s:
        return np.array(self.engine.encode_one(text.encode(), False), np.int32)

    def _is_kept(self, letter: str) -> bool:
        try:
            ids = self._ids(2 * letter)
        except InputError:  # It has no unknown token to give.
            return False
        return self.engine.decode(Ragged.one_row(ids)).values.tobytes() == 2 * letter.encode()


def _behind(head: Sequence[int], rows: Ragged, chosen: Flags) -> Ragged:
    return interleaved(chosen, rows.take(chosen).surrounded(head, []), rows.take(~chosen))


def _without_first(counts: np.ndarray, rows: Ragged) -> Ragged:
    return rows.spans(rows.offsets[:-1] + np.minimum(counts, rows.lengths), rows.offsets[1:])
