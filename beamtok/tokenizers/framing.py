"""Putting encoded texts into rows: start and end tokens, pairs, padding, and the masks."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from beamtok.arrays import Flags, Int32s
from beamtok.tokenizers.engine import PADDING_MASK, TEXT_MASK
from beamtok.tokenizers.ragged import Ragged, offsets_of

Columns = dict[str, Ragged]  # `input_ids`, and masks with the same offsets.
FIRST, SECOND, _PADDING = -1, -2, -3

# What each column that comes with a text holds for the template's tokens, and for padding.
_FILLERS = {"token_mask": (TEXT_MASK, PADDING_MASK), "loss_mask": (0, 0)}


class Slot(NamedTuple):
    token: int  # An id, or FIRST or SECOND for a text.
    type_id: int = 0


@dataclasses.dataclass(frozen=True)
class Padding:
    token: int
    length: int | None = None  # Otherwise that of the longest row.
    side: Literal["left", "right"] = "right"


@dataclasses.dataclass(frozen=True)
class Template:
    slots: tuple[Slot, ...]

    @classmethod
    def bare(cls, texts: int) -> "Template":
        return cls((Slot(FIRST), Slot(SECOND, 1))[:texts])

    @property
    def tokens(self) -> list[int]:
        return [slot.token for slot in self.slots if slot.token >= 0]

    @property
    def head(self) -> list[int]:
        return [slot.token for slot in self.slots[: self._texts[0]]]

    @property
    def tail(self) -> list[int]:
        return [slot.token for slot in self.slots[self._texts[-1] + 1 :]]

    def with_ends(self, head: Sequence[int], tail: Sequence[int]) -> "Template":
        body = self.slots[self._texts[0] : self._texts[-1] + 1]
        closing = (Slot(token, body[-1].type_id) for token in tail)
        return Template((*map(Slot, head), *body, *closing))

    def without_tokens(self) -> "Template":
        return Template(tuple(slot for slot in self.slots if slot.token < 0))

    def fill(
        self,
        texts: Sequence[Mapping[str, Ragged]],
        masks: Collection[str] = (),
        padding: Padding | None = None,
        opens: Flags | None = None,
        closes: Flags | None = None,
    ) -> Columns:
        """Make a row of the i-th rows of `texts`, with their columns and the other `masks`.

        Only rows flagged in `opens` get the head, and only those in `closes` the tail.
        """
        slots, lengths = self._lay_out(
            [text["input_ids"] for text in texts], padding, opens, closes
        )
        offsets = offsets_of(lengths.sum(axis=1))
        plain = len(texts) == 1 and offsets[-1] == len(texts[0]["input_ids"].values) + len(
            lengths
        ) * len(self.tokens)

        def fill_column(name: str, fillers: list[int]) -> Ragged:
            if plain and not padding:  # The usual case, with one copy fewer.
                return texts[0][name].framed(
                    fillers[: len(self.head)], fillers[len(self.head) + 1 :]
                )
            sources = [
                texts[-1 - slot.token][name] if slot.token in (FIRST, SECOND) else filler
                for slot, filler in zip(slots, fillers, strict=True)
            ]
            return Ragged(_assemble(sources, lengths, texts[0][name].values.dtype), offsets)

        def by_slot(values: ArrayLike) -> Ragged:
            return Ragged(
                np.repeat(np.tile(np.array(values, np.int8), len(lengths)), lengths.ravel()),
                offsets,
            )

        pad = padding.token if padding else 0
        ids = [pad if slot.token == _PADDING else slot.token for slot in slots]
        columns = {"input_ids": fill_column("input_ids", ids)}
        for name, values in (
            ("attention_mask", [slot.token != _PADDING for slot in slots]),
            ("special_tokens_mask", [slot.token not in (FIRST, SECOND) for slot in slots]),
            ("token_type_ids", [slot.type_id for slot in slots]),
        ):
            if name in masks:
                uniform = len(set(values)) == 1
                columns[name] = (
                    Ragged(np.full(offsets[-1], values[0], np.int8), offsets)
                    if uniform
                    else by_slot(values)
                )
        for name, fillers in _FILLERS.items():
            if name in texts[0]:
                columns[name] = fill_column(
                    name, [fillers[slot.token == _PADDING] for slot in slots]
                )
        return columns

    @property
    def _texts(self) -> list[int]:
        return [index for index, slot in enumerate(self.slots) if slot.token < 0]

    def _lay_out(
        self,
        texts: list[Ragged],
        padding: Padding | None,
        opens: Flags | None,
        closes: Flags | None,
    ) -> tuple[list[Slot], Int32s]:
        """Return the slots, padding included, and how many tokens each takes in each row."""
        slots, lengths = list(self.slots), np.ones((len(texts[0]), len(self.slots)), np.int32)
        for index in self._texts:
            lengths[:, index] = texts[-1 - slots[index].token].lengths
        if opens is not None:
            lengths[~opens, : self._texts[0]] = 0
        if closes is not None:
            lengths[~closes, self._texts[-1] + 1 :] = 0
        if padding:
            used, index = lengths.sum(axis=1), len(slots) if padding.side == "right" else 0
            missing = np.maximum((padding.length or used.max(initial=0)) - used, 0)
            slots.insert(index, Slot(_PADDING))
            lengths = np.insert(lengths, index, missing, axis=1)
        return slots, lengths


def truncated(texts: Sequence[Columns], room: int) -> list[Columns]:
    """Shorten texts to `room` tokens a row. Of a pair, the longer one gives way first."""
    lengths = [text["input_ids"].lengths for text in texts]
    kept = [np.minimum(lengths[0], room)]
    if len(texts) == 2:
        shorter = np.minimum(np.minimum(*lengths), room // 2)
        longer = np.minimum(np.maximum(*lengths), room - shorter)
        in_order = lengths[0] <= lengths[1]
        kept = [np.where(in_order, shorter, longer), np.where(in_order, longer, shorter)]
    return [
        {
            name: rows.spans(rows.offsets[:-1], rows.offsets[:-1] + keep)
            for name, rows in text.items()
        }
        for text, keep in zip(texts, kept, strict=True)
    ]


def _assemble(sources: list[Ragged | int], lengths: Int32s, dtype: np.dtype) -> np.ndarray:
    """Fill each slot of each row from that row of its source, or with its one value repeated."""
    pools, starts, size = [], np.empty_like(lengths), 0
    for index, source in enumerate(sources):
        if isinstance(source, Ragged):
            starts[:, index] = size + source.offsets[:-1]
            pools.append(source.values)
        else:
            starts[:, index] = size
            pools.append(np.full(lengths[:, index].max(initial=0), source, dtype))
        size += len(pools[-1])
    pool = Ragged(np.concatenate(pools), np.array([0, size], np.int32))
    return pool.spans(starts.ravel(), (starts + lengths).ravel()).values
