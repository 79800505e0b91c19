"""Truncating rows, and the `transformers` arguments that set their length."""

import dataclasses
import typing
from collections.abc import Sequence
from typing import Literal

import numpy as np

from beamtok.arrays import Int32s
from beamtok.errors import UsageError
from beamtok.tokenizers.batches import check_counts
from beamtok.tokenizers.post_processor import Columns

PaddingRule = Literal[False, True, "do_not_pad", "longest", "max_length"]
TruncationRule = Literal[
    False, True, "do_not_truncate", "longest_first", "only_first", "only_second"
]
Side = Literal["left", "right"]


@dataclasses.dataclass(frozen=True)
class LengthOptions:
    padding: PaddingRule
    padding_side: Side
    truncation: TruncationRule
    max_length: int | None
    pad_to_multiple_of: int | None

    def __post_init__(self) -> None:
        for name, rule in (
            ("padding", PaddingRule),
            ("padding_side", Side),
            ("truncation", TruncationRule),
        ):
            value, choices = getattr(self, name), typing.get_args(rule)
            if value not in choices:
                raise UsageError(f"`{name}` must be one of {choices}, not {value!r}.")
        if (self.truncates or self.padding == "max_length") != (self.max_length is not None):
            raise UsageError(
                '`max_length` goes together with `truncation` or padding="max_length".'
            )
        check_counts(max_length=self.max_length, pad_to_multiple_of=self.pad_to_multiple_of)
        if not self.pads and (self.pad_to_multiple_of or self.padding_side == "left"):
            raise UsageError("`pad_to_multiple_of` and `padding_side` need `padding`.")

    @property
    def pads(self) -> bool:
        return self.padding not in (False, "do_not_pad")

    @property
    def truncates(self) -> bool:
        return self.truncation not in (False, "do_not_truncate")

    def truncate(self, texts: Sequence[Columns], special_tokens: int) -> Sequence[Columns]:
        """Shorten one text or a pair a row, leaving room for the template's `special_tokens`."""
        if not self.truncates or self.max_length is None:
            return texts
        room = self.max_length - special_tokens
        if room < 1:
            raise UsageError(
                f"`max_length` must be above {special_tokens}, for the special tokens."
            )
        if len(texts) == 1 and self.truncation == "only_second":
            raise UsageError('truncation="only_second" needs a `text_pair`.')
        if len(texts) == 1 or self.truncation in (True, "longest_first"):
            return truncated(texts, room)
        shortened, whole = texts if self.truncation == "only_first" else texts[::-1]
        left_over = room - whole["input_ids"].lengths
        if (left_over < shortened["input_ids"].lengths.clip(max=1)).any():
            raise UsageError(
                f'With truncation="{self.truncation}", the other text of a pair fills the row. '
                'Raise `max_length`, or use "longest_first".'
            )
        return [cut_to(text, left_over) if text is shortened else text for text in texts]

    def padded_length(self, rows: Columns) -> int:
        length = int(rows["input_ids"].lengths.max(initial=0))
        if self.padding == "max_length" and self.max_length:
            length = self.max_length
        return length + -length % (self.pad_to_multiple_of or 1)


def truncated(texts: Sequence[Columns], room: int) -> list[Columns]:
    """Shorten texts to `room` tokens a row. Of a pair, the longer one is shortened first."""
    lengths = [text["input_ids"].lengths for text in texts]
    room = min(room, np.iinfo(np.int32).max)  # `transformers` writes "no limit" as 10**30.
    kept = [np.minimum(lengths[0], room)]
    if len(texts) == 2:
        shorter = np.minimum(np.minimum(*lengths), room // 2)
        longer = np.minimum(np.maximum(*lengths), room - shorter)
        in_order = lengths[0] <= lengths[1]
        kept = [np.where(in_order, shorter, longer), np.where(in_order, longer, shorter)]
    return [cut_to(text, most) for text, most in zip(texts, kept, strict=True)]


def cut_to(text: Columns, most: Int32s | int) -> Columns:
    """Keep the first `most[i]` tokens of row i."""
    return {name: rows.starts(most) for name, rows in text.items()}
