"""The columns that follow from the others. They are added last, a few rows at a time."""

import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from beamtok.ragged import Ragged, offsets_of, positions_within
from beamtok.tokenizers.post_processor import Columns, Padding, with_attention_mask

PER_TOKEN = (
    "input_ids",
    "attention_mask",
    "special_tokens_mask",
    "token_type_ids",
    "token_mask",
    "loss_mask",
    "position_ids",
)
PREFERENCE_COLUMNS = ("prompt_ids", "chosen_ids", "rejected_ids")
ID_COLUMNS = ("input_ids", *PREFERENCE_COLUMNS)
_GROUP_TOKENS = 1 << 20  # A Parquet row group holds up to about twice as many.


def per_token_columns(rows: pa.RecordBatch) -> Columns:
    return {name: Ragged.from_arrow(rows[name]) for name in PER_TOKEN if name in rows.schema.names}


def id_columns(rows: pa.RecordBatch) -> list[Ragged]:
    return [Ragged.from_arrow(rows[name]) for name in ID_COLUMNS if name in rows.schema.names]


def count_tokens(rows: pa.RecordBatch) -> int:
    return sum(len(ids.values) for ids in id_columns(rows))


def count_ids(*tables: Columns) -> int:
    return sum(len(each[name].values) for each in tables for name in ID_COLUMNS if name in each)


def count_real_tokens(rows: pa.RecordBatch) -> int:
    """Leave out any padding."""
    if "attention_mask" not in rows.schema.names:
        return count_tokens(rows)
    return int(np.count_nonzero(Ragged.from_arrow(rows["attention_mask"]).values))


def token_faults(rows: pa.RecordBatch, vocab_size: int | None) -> Iterator[str]:
    ids = Ragged.concatenate(id_columns(rows))
    for name, column in per_token_columns(rows).items():
        if not np.array_equal(column.offsets, ids.offsets):
            yield f"a row of {name} of the wrong length"
    if vocab_size and ids.values.view(np.uint32).max(initial=0) >= vocab_size:
        yield f"an id outside 0 to {vocab_size - 1}"


def finish(rows: pa.RecordBatch, padding: Padding | None) -> Iterator[pa.RecordBatch]:
    """Add `attention_mask`, `position_ids` if rows are packed, and padding. Other rows pass."""
    if "input_ids" not in rows.schema.names:
        yield rows
        return
    offsets: np.ndarray
    if padding and padding.length:
        offsets = np.arange(len(rows) + 1) * padding.length
    else:
        offsets = Ragged.from_arrow(rows["input_ids"]).offsets
    even_cuts = np.linspace(0, offsets[-1], offsets[-1] // _GROUP_TOKENS, endpoint=False)
    bounds = sorted({0, *np.searchsorted(offsets, even_cuts).tolist(), len(rows)})
    for start, stop in itertools.pairwise(bounds):
        yield _finish(rows[start:stop], padding)


def _finish(rows: pa.RecordBatch, padding: Padding | None) -> pa.RecordBatch:
    given = per_token_columns(rows)
    columns = with_attention_mask(given)
    if "seq_lengths" in rows.schema.names and "position_ids" not in given:
        positions = positions_within(offsets_of(Ragged.from_arrow(rows["seq_lengths"]).values))
        columns["position_ids"] = Ragged(positions, columns["input_ids"].offsets)
    columns = padding.apply(columns) if padding else columns
    place = rows.schema.names.index("input_ids")
    rows = rows.drop_columns(list(given))
    for name, column in reversed(columns.items()):
        lists = column.to_lists()
        rows = rows.add_column(place, pa.field(name, lists.type, False), lists)
    return rows
