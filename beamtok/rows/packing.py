"""Fitting tokens to `max_length`: splitting long rows into windows, and packing short ones together."""

import dataclasses

import numpy as np
import pyarrow as pa

from beamtok.arrays import Int32s
from beamtok.configs.schema import Pack
from beamtok.kernels import packing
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


def pack(sequences: Rows, length: int, method: Pack) -> Rows:
    """Pack sequences that are already cut to fit. Each label becomes a list, one for each sequence."""
    if method == "best-fit":
        row_of = best_fit(sequences.lengths, length)
        sequences = sequences.take(np.argsort(row_of, kind="stable"))
    else:
        row_of = _in_order(sequences.lengths, length)
    groups = offsets_of(np.bincount(row_of))
    labels = [pa.ListArray.from_arrays(groups, column) for column in sequences.labels.columns]
    columns = {name: column.grouped(groups) for name, column in sequences.columns.items()}
    columns["seq_lengths"] = Ragged(sequences.lengths, groups)
    whole = np.ones(len(groups) - 1, bool)
    return Rows(pa.record_batch(labels, sequences.labels.schema.names), columns, whole, whole)


def _in_order(sizes: Int32s, length: int) -> np.ndarray:
    """Return the row of each item, starting a new one wherever the next does not fit."""
    ends, opens, first = offsets_of(sizes).astype(np.int64), np.zeros(len(sizes), np.int32), 0
    first_too_far = (np.searchsorted(ends, ends[:-1] + length, "right") - 1).tolist()
    while (first := first_too_far[first]) < len(sizes):
        opens[first] = 1
    return opens.cumsum()


def best_fit(sizes: Int32s, length: int) -> Int32s:
    """Return the row of each item, placing the longest first. Rows are in order of first item."""
    open_rows = packing.OpenRows(
        tops=np.full(length + 1, packing.NONE, np.int32),
        below=np.empty_like(sizes),
        rooms=np.zeros(length // 64 + 1, np.int64),
        words=np.zeros(length // 64**2 + 1, np.int64),
    )
    longest_first = np.argsort(-sizes, kind="stable")
    placed, rows = np.empty_like(sizes), np.empty_like(sizes)
    packing.fit_best(sizes[longest_first], open_rows, placed)
    rows[longest_first] = placed
    first_items = np.unique(rows, return_index=True)[1]
    new_numbers = np.argsort(np.argsort(first_items)).astype(np.int32)
    return new_numbers[rows]
