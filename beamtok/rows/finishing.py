"""The columns that follow from the others. They are added last, a few rows at a time."""

import itertools
from collections.abc import Iterator, Mapping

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
GROUP_TOKENS = 1 << 20  # A Parquet row group holds up to about twice as many.
IGNORED = -100  # The label that PyTorch's losses pass over.


def per_token_columns(rows: pa.RecordBatch) -> Columns:
    return {name: Ragged.from_arrow(rows[name]) for name in PER_TOKEN if _has(rows, name)}


def _has(rows: pa.RecordBatch, name: str) -> bool:
    """The `attention_mask` of stored packed rows is null."""
    return name in rows.schema.names and not (name == "attention_mask" and rows[name].null_count)


def completed_columns(rows: pa.RecordBatch) -> Columns:
    """Return the per-token columns, working out any `attention_mask` and `position_ids` not given."""
    given = per_token_columns(rows)
    columns = with_attention_mask(given)
    if "seq_lengths" not in rows.schema.names:
        return columns
    offsets, lengths = given["input_ids"].offsets, Ragged.from_arrow(rows["seq_lengths"])
    starts = offsets_of(lengths.values)
    positions = positions_within(starts)
    if len(positions) < offsets[-1]:  # The rows are padded.
        used = np.repeat(np.diff(starts[lengths.offsets]), np.diff(offsets))
        real = positions_within(offsets) < used
        columns["attention_mask"] = Ragged(real.view(np.int8), offsets)
        positions, unpadded = np.zeros(len(real), np.int32), positions
        positions[real] = unpadded
    return columns | {"position_ids": Ragged(positions, offsets)} | given


def labels_of(row: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return the ids, with IGNORED for padding, for context, and for a packed sequence's first token."""
    labels = row["input_ids"]
    for name in ("attention_mask", "loss_mask", "position_ids"):
        if name in row:
            labels = np.where(row[name] > 0, labels, IGNORED)
    return labels


def id_columns(rows: pa.RecordBatch) -> list[Ragged]:
    return [Ragged.from_arrow(rows[name]) for name in ID_COLUMNS if name in rows.schema.names]


def count_tokens(rows: pa.RecordBatch) -> int:
    return sum(len(ids.values) for ids in id_columns(rows))


def count_ids(*tables: Columns) -> int:
    return sum(len(each[name].values) for each in tables for name in ID_COLUMNS if name in each)


def count_real_tokens(rows: pa.RecordBatch) -> int:
    """Leave out any padding."""
    if _has(rows, "attention_mask"):
        return int(np.count_nonzero(Ragged.from_arrow(rows["attention_mask"]).values))
    if "seq_lengths" in rows.schema.names:
        return int(Ragged.from_arrow(rows["seq_lengths"]).values.sum())
    return count_tokens(rows)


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
    even_cuts = np.linspace(0, offsets[-1], offsets[-1] // GROUP_TOKENS, endpoint=False)
    bounds = sorted({0, *np.searchsorted(offsets, even_cuts).tolist(), len(rows)})
    for start, stop in itertools.pairwise(bounds):
        yield _finish(rows[start:stop], padding)


def _finish(rows: pa.RecordBatch, padding: Padding | None) -> pa.RecordBatch:
    columns = completed_columns(rows)
    columns = padding.apply(columns) if padding else columns
    place = rows.schema.names.index("input_ids")
    rows = rows.drop_columns([name for name in PER_TOKEN if name in rows.schema.names])
    for name, column in reversed(columns.items()):
        lists = column.to_lists()
        rows = rows.add_column(place, pa.field(name, lists.type, False), lists)
    return rows


def for_trainers(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Make finished rows safe for a trainer that passes its model the columns whose names it knows.

    `Trainer` drops `loss_mask` unseen, so rows that have one also get `labels`.

    Given any `attention_mask`, `transformers` lets packed sequences attend to each other. Were the
    column missing, its padding collators would make one up. A null makes those fail, and its
    default collator leave the mask out.
    """
    names = rows.schema.names
    if "input_ids" not in names:
        return rows
    if "loss_mask" in names and "labels" not in names:
        columns = per_token_columns(rows)
        labels = labels_of({name: column.values for name, column in columns.items()})
        lists = Ragged(labels, columns["input_ids"].offsets).to_lists()
        rows = rows.append_column(pa.field("labels", lists.type, False), lists)
    if "seq_lengths" in names:
        mask = rows.field("attention_mask").with_nullable(True)
        rows = rows.set_column(names.index(mask.name), mask, pa.nulls(len(rows), mask.type))
    return rows
