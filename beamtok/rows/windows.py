"""Splitting rows of tokens into windows of at most `max_length`."""

import dataclasses

import numpy as np

from beamtok.ragged import Ragged, offsets_of, owners, positions_within
from beamtok.rows.table import Rows
from beamtok.tokenizers.post_processor import Template

Overlap = dict[str, list[int]]  # The end of each column of a chunk, for the next chunk to repeat.


@dataclasses.dataclass(frozen=True)
class Windows:
    length: int  # With the template's tokens.
    stride: int  # How many tokens of the window before it each window repeats.
    template: Template
    of_sentences: bool

    def cut(self, rows: Rows, overlap: Overlap) -> tuple[Rows, Overlap]:
        """Split long rows. Take the overlap that the batch before left, and return the next."""
        if self.of_sentences or rows.has_coordinates:
            return self._windows_in_template(rows), {}
        rows = rows.with_chunks_joined()
        if overlap and not rows.opens[0]:
            rows = _starting_with(overlap, rows)
        return self._windows_in_template(rows), self._overlap_after(rows)

    def _windows_in_template(self, rows: Rows) -> Rows:
        windows = _into_windows(rows, self.length - len(self.template.tokens), self.stride)
        return windows.with_columns(self.template.fill([windows.columns]))

    def _overlap_after(self, rows: Rows) -> Overlap:
        count = 0 if rows.closes[-1] else min(self.stride, rows.lengths[-1])
        if not count:
            return {}
        return {name: column.values[-count:].tolist() for name, column in rows.columns.items()}


def at_multiples(rows: Rows, length: int, tokens_before: int) -> Rows:
    """Split rows where a stream of all their tokens passes a multiple of `length`."""
    rows = rows if rows.has_coordinates else rows.with_chunks_joined()
    old = rows.columns["input_ids"].offsets
    multiples = np.arange(-tokens_before % length, old[-1], length)
    places = np.searchsorted(old, multiples)
    inside = old[places] != multiples
    offsets = np.insert(old, places[inside], multiples[inside])
    return _with_offsets(rows, np.searchsorted(offsets, old).astype(np.int32), offsets)


def _into_windows(rows: Rows, length: int, stride: int) -> Rows:
    offsets, advance = rows.columns["input_ids"].offsets, length - stride
    excess = np.maximum(rows.lengths - length, 0)
    groups = offsets_of(1 + (excess + advance - 1) // advance)
    parents = owners(groups)
    starts = offsets[parents] + advance * positions_within(groups)
    if not stride:  # Then no token needs copying.
        return _with_offsets(rows, groups, np.append(starts, offsets[-1]))
    ends = np.minimum(starts + length, offsets[parents + 1])
    columns = {name: column.spans(starts, ends) for name, column in rows.columns.items()}
    return rows.divided(groups, columns)


def _with_offsets(rows: Rows, groups: np.ndarray, offsets: np.ndarray) -> Rows:
    offsets = offsets.astype(np.int32)
    columns = {name: Ragged(column.values, offsets) for name, column in rows.columns.items()}
    return rows.divided(groups, columns)


def _starting_with(overlap: Overlap, rows: Rows) -> Rows:
    offsets = rows.columns["input_ids"].offsets + len(overlap["input_ids"])
    offsets[0] = 0
    return rows.with_columns(
        {
            name: Ragged(np.insert(column.values, 0, overlap[name]), offsets)
            for name, column in rows.columns.items()
        }
    )
