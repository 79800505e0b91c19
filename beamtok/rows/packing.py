"""Putting several sequences into each row."""

import numpy as np
import pyarrow as pa

from beamtok.arrays import Int32s
from beamtok.configs.schema import Pack
from beamtok.kernels import packing
from beamtok.ragged import Ragged, offsets_of
from beamtok.rows.table import Rows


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
