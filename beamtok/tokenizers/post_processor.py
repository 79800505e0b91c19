"""Putting encoded texts into rows: start and end tokens, pairs, padding, and the masks."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import numpy as np

from beamtok.arrays import Flags, Int32s
from beamtok.ragged import Ragged, offsets_of
from beamtok.tokenizers.models.engine import PADDING_MASK, TEXT_MASK

Columns = dict[str, Ragged]  # `input_ids`, and masks with the same offsets.
FIRST, SECOND = -1, -2
OFFSETS, WORD_IDS, SEQUENCE_IDS = "offset_mapping", "word_ids", "sequence_ids"
NOWHERE = -1  # In the last two, for a token that no text gave.

# What the masks hold for the template's tokens and for padding, where that is not 0.
_FOR_BOTH = {"special_tokens_mask": 1, WORD_IDS: NOWHERE, SEQUENCE_IDS: NOWHERE}
_FOR_TEMPLATE = _FOR_BOTH | {"token_mask": TEXT_MASK}
_FOR_PADDING = _FOR_BOTH | {"token_mask": PADDING_MASK}


class Slot(NamedTuple):
    token: int  # An id, or FIRST or SECOND for a text.
    type_id: int = 0


@dataclasses.dataclass(frozen=True)
class Padding:
    token: int
    length: int | None = None  # Otherwise that of the longest row.
    side: Literal["left", "right"] = "right"

    def apply(self, columns: Columns) -> Columns:
        used = columns["input_ids"].lengths
        missing = np.maximum((self.length or used.max(initial=0)) - used, 0)
        on_right, fillers = self.side == "right", _FOR_PADDING | {"input_ids": self.token}
        lengths = np.column_stack([used, missing] if on_right else [missing, used])

        def padded(rows: Ragged, filler: int) -> Ragged:
            return _assemble([rows, filler] if on_right else [filler, rows], lengths)

        return {name: padded(rows, fillers.get(name, 0)) for name, rows in columns.items()}


@dataclasses.dataclass(frozen=True)
class Template:
    slots: tuple[Slot, ...]

    @classmethod
    def bare(cls, texts: int) -> Template:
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

    def with_ends(self, head: Sequence[int], tail: Sequence[int]) -> Template:
        body = self.slots[self._texts[0] : self._texts[-1] + 1]
        closing = (Slot(token, body[-1].type_id) for token in tail)
        return Template((*map(Slot, head), *body, *closing))

    def without_tokens(self) -> Template:
        return Template(tuple(slot for slot in self.slots if slot.token < 0))

    def fill(
        self,
        texts: Sequence[Columns],
        masks: Collection[str] = (),
        opens: Flags | None = None,
        closes: Flags | None = None,
    ) -> Columns:
        """Make a row of the i-th rows of `texts`, with their columns and the template's `masks`.

        Only rows flagged in `opens` get the head, and only those in `closes` the tail.
        """
        lengths = np.ones((len(texts[0]["input_ids"]), len(self.slots)), np.int32)
        first, last = self._texts[0], self._texts[-1]
        if opens is not None:
            lengths[~opens, :first] = 0
        if closes is not None:
            lengths[~closes, last + 1 :] = 0
        is_plain = len(texts) == 1 and lengths.all()
        text_at = {index: texts[-1 - self.slots[index].token] for index in self._texts}
        for index, text in text_at.items():
            lengths[:, index] = text["input_ids"].lengths
        columns = {}
        for name in texts[0]:
            fillers = [
                slot.token if name == "input_ids" else _FOR_TEMPLATE.get(name, 0)
                for slot in self.slots
            ]
            if is_plain:  # The usual case needs one copy fewer.
                columns[name] = texts[0][name].surrounded(fillers[:first], fillers[last + 1 :])
            else:
                sources = [
                    text_at[index][name] if index in text_at else filler
                    for index, filler in enumerate(fillers)
                ]
                columns[name] = _assemble(sources, lengths)
        for name, by_slot in (
            ("special_tokens_mask", [slot.token >= 0 for slot in self.slots]),
            ("token_type_ids", [slot.type_id for slot in self.slots]),
            (SEQUENCE_IDS, [max(-1 - slot.token, NOWHERE) for slot in self.slots]),
        ):
            if name in masks:
                values = np.tile(np.array(by_slot, np.int8), len(lengths)).repeat(lengths.ravel())
                columns[name] = Ragged(values, columns["input_ids"].offsets)
        return columns

    @property
    def _texts(self) -> list[int]:
        return [index for index, slot in enumerate(self.slots) if slot.token < 0]


def with_attention_mask(columns: Columns) -> Columns:
    ids = columns["input_ids"]
    return {
        "input_ids": ids,
        "attention_mask": Ragged(np.ones(len(ids.values), np.int8), ids.offsets),
    } | columns


def _assemble(sources: Sequence[Ragged | int], lengths: Int32s) -> Ragged:
    """Fill each slot of each row from that row of its source, or with its one value repeated."""
    dtype = next(each.values.dtype for each in sources if isinstance(each, Ragged))
    pools, starts, size = [], np.empty_like(lengths), 0
    for index, source in enumerate(sources):
        if isinstance(source, Ragged):
            starts[:, index] = size + source.offsets[:-1]
            pools.append(source.values)
        else:
            starts[:, index] = size
            pools.append(np.full(lengths[:, index].max(initial=0), source, dtype))
        size += len(pools[-1])
    pool = Ragged.one_row(np.concatenate(pools))
    values = pool.spans(starts.ravel(), (starts + lengths).ravel()).values
    return Ragged(values, offsets_of(lengths.sum(axis=1)))
