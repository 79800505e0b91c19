"""Cutting rows of tokens to a greatest length."""

import numpy as np

from beamtok.rows.table import Rows
from beamtok.tokenizers.ragged import Ragged, offsets_of, owners, positions_within


def into_windows(rows: Rows, length: int, stride: int = 0) -> Rows:
    """Split long rows. Each window repeats the last `stride` tokens of the one before."""
    ids, advance = rows.columns["input_ids"], length - stride
    groups = offsets_of(1 - (-np.maximum(ids.lengths - length, 0) // advance))
    parents = owners(groups)
    starts = ids.offsets[parents] + advance * positions_within(groups)
    if stride:
        ends = np.minimum(starts + length, ids.offsets[parents + 1])
        return rows.divided(
            groups, {name: column.spans(starts, ends) for name, column in rows.columns.items()}
        )
    return _with_offsets(rows, groups, np.append(starts, ids.offsets[-1]))


def at_multiples(rows: Rows, length: int, tokens_before: int) -> Rows:
    """Split rows where a stream of all their tokens passes a multiple of `length`."""
    old = rows.columns["input_ids"].offsets
    offsets = np.union1d(old, np.arange(-tokens_before % length, old[-1], length))
    return _with_offsets(rows, np.searchsorted(offsets, old).astype(np.int32), offsets)


def _with_offsets(rows: Rows, groups: np.ndarray, offsets: np.ndarray) -> Rows:
    offsets = offsets.astype(np.int32)
    return rows.divided(
        groups, {name: Ragged(column.values, offsets) for name, column in rows.columns.items()}
    )
