"""Truncating rows or cutting them into windows, and the `transformers` arguments that set their length."""

import dataclasses
import typing
from collections.abc import Sequence
from typing import Literal

import numpy as np

from beamtok.arrays import Int32s
from beamtok.errors import UsageError
from beamtok.ragged import offsets_of, owners, positions_within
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
    stride: int = 0  # The tokens that a window shares with the one before.
    overflows: bool = False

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
        check_counts(stride=self.stride or None)
        if self.overflows and not self.truncates:
            raise UsageError("`return_overflowing_tokens` needs `truncation`.")
        if self.stride and not self.overflows:
            raise UsageError("`stride` needs `return_overflowing_tokens`.")

    @property
    def pads(self) -> bool:
        return self.padding not in (False, "do_not_pad")

    @property
    def truncates(self) -> bool:
        return self.truncation not in (False, "do_not_truncate")

    def fit(
        self, texts: Sequence[Columns], special_tokens: int
    ) -> tuple[Sequence[Columns], Int32s | None]:
        """Truncate, or else make windows. For those, also return the number of each one's text."""
        shortened = self._truncate(texts, special_tokens)
        return _windows(texts, shortened, self.stride) if self.overflows else (shortened, None)

    def _truncate(self, texts: Sequence[Columns], special_tokens: int) -> Sequence[Columns]:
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


def _windows(
    texts: Sequence[Columns], shortened: Sequence[Columns], stride: int
) -> tuple[list[Columns], Int32s]:
    """Cover each text with windows as long as its shortened form. Of a pair, each meets each."""
    lengths, sizes = (
        np.array([text["input_ids"].lengths for text in each]) for each in (texts, shortened)
    )
    if (sizes[sizes < lengths] <= stride).any():
        raise UsageError(
            f"A window has room for only {sizes[sizes < lengths].min()} tokens of a text, which "
            "must be more than `stride`. Raise `max_length`, or lower `stride`."
        )
    steps = np.maximum(sizes - stride, 1)
    counts = 1 - (sizes - lengths) // steps
    groups = offsets_of(counts.prod(axis=0))
    samples, numbers = owners(groups), [positions_within(groups)]
    if len(texts) == 2:  # As in `tokenizers`, the first text's first window comes first and last.
        total, width = np.diff(groups)[samples], counts[1][samples]
        places = np.where(
            numbers[0] > total - width, numbers[0] - total + width, numbers[0] + width - 1
        )
        numbers = list(np.divmod(places * (numbers[0] > 0), width))
    windows = []
    for text, number, size, step in zip(texts, numbers, sizes, steps, strict=True):
        offsets = text["input_ids"].offsets
        starts = offsets[samples] + number * step[samples]
        ends = np.minimum(starts + size[samples], offsets[samples + 1])
        windows.append({name: rows.spans(starts, ends) for name, rows in text.items()})
    return windows, samples


def cut_to(text: Columns, most: Int32s | int) -> Columns:
    """Keep the first `most[i]` tokens of row i."""
    return {name: rows.starts(most) for name, rows in text.items()}
