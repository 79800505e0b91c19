"""The columns that follow from the others. They are added last, a few rows at a time."""

from collections.abc import Iterator

import pyarrow as pa

from beamtok.tokenizers.framing import Padding, with_attention_mask
from beamtok.tokenizers.ragged import Ragged, offsets_of, positions_within

_WITH_EACH_TOKEN = ("input_ids", "special_tokens_mask", "token_type_ids", "token_mask", "loss_mask")
_GROUP_TOKENS = 1 << 20  # About what a Parquet row group holds.


def finish(rows: pa.RecordBatch, padding: Padding | None) -> Iterator[pa.RecordBatch]:
    """Add `attention_mask`, `position_ids` if rows are packed, and padding. Text passes through."""
    if "input_ids" not in rows.schema.names:
        yield rows
        return
    longest = padding and padding.length
    tokens = len(rows) * longest if longest else len(Ragged.from_arrow(rows["input_ids"]).values)
    count = -(-len(rows) // max(1, tokens // _GROUP_TOKENS))
    for first in range(0, len(rows), count or 1):
        yield _finish(rows.slice(first, count), padding)


def _finish(rows: pa.RecordBatch, padding: Padding | None) -> pa.RecordBatch:
    names = [name for name in rows.schema.names if name in _WITH_EACH_TOKEN]
    columns = with_attention_mask({name: Ragged.from_arrow(rows[name]) for name in names})
    if "seq_lengths" in rows.schema.names:
        positions = positions_within(offsets_of(Ragged.from_arrow(rows["seq_lengths"]).values))
        columns["position_ids"] = Ragged(positions, columns["input_ids"].offsets)
    columns = padding.apply(columns) if padding else columns
    place, rows = rows.schema.names.index("input_ids"), rows.drop_columns(names)
    for name, column in reversed(columns.items()):
        lists = column.to_lists()
        rows = rows.add_column(place, pa.field(name, lists.type, False), lists)
    return rows
