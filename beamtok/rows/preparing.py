"""Documents as rows of text, with the account of what became of each document."""

from collections import Counter
from collections.abc import Callable

import msgspec
import numpy as np
import pyarrow as pa

from beamtok.configs.schema import Config, Prepare
from beamtok.errors import BadRows
from beamtok.readers.documents import CONTINUES, PAIR, PARAGRAPH, POSITION, Reject
from beamtok.rows.table import Rows
from beamtok.tokenizers.preparation import into_rows
from beamtok.tokenizers.ragged import Ragged, owners


def row_settings(config: Config) -> Prepare:
    """Sentences are not split where rows must be whole records or form one stream of tokens."""
    whole = (
        config.input.pair_field
        or config.input.chat
        or config.output.pack
        or config.output.format == "megatron"
    )
    return msgspec.structs.replace(config.prepare, sentences=False) if whole else config.prepare


def with_rows(
    documents: pa.RecordBatch, settings: Prepare, use: Callable[[Rows], None], totals: Counter[str]
) -> list[Reject]:
    """Pass the documents' rows to `use`. If it raises BadRows, try again without those documents."""
    rejects = []
    while True:
        rows, groups = _text_rows(documents, settings)
        try:
            with BadRows.among(owners(groups)):
                use(rows)
            break
        except BadRows as error:
            reasons = error.reasons
        for row, reason in reasons.items():
            source, position, text = (
                documents[name][row].as_py() for name in ("source", POSITION, "text")
            )
            rejects.append(Reject.of(source, position, reason, text.encode()))
        documents = documents.take(np.delete(np.arange(len(documents)), [*reasons]))
    is_first = documents["index"].to_numpy() == 0
    empty = np.count_nonzero(is_first & (np.diff(groups) == 0) & ~_flags(documents, CONTINUES))
    totals.update(
        written=int(np.count_nonzero(is_first) - empty),
        empty=int(empty),
        bytes=sum(len(column.values) for column in rows.columns.values()),
    )
    return rejects


def _text_rows(documents: pa.RecordBatch, settings: Prepare) -> tuple[Rows, np.ndarray]:
    names = documents.schema.names
    labels = documents.drop_columns(
        [name for name in ("text", PAIR, POSITION, CONTINUES, PARAGRAPH) if name in names]
    )
    rows = Rows(labels, {}, documents["index"].to_numpy() == 0, ~_flags(documents, CONTINUES))
    rows.opens[1:] |= rows.closes[:-1]  # A document's first chunk may have been rejected.
    texts, groups = into_rows(Ragged.from_arrow(documents["text"]), settings, _layouts(documents))
    pairs = {PAIR: Ragged.from_arrow(documents[PAIR]).take(owners(groups))} if PAIR in names else {}
    return rows.divided(groups, {"text": texts, **pairs}), groups


def _layouts(documents: pa.RecordBatch) -> np.ndarray | None:
    is_paragraph = _flags(documents, PARAGRAPH)
    if not is_paragraph.any():
        return None
    files = documents["source"].dictionary_encode().indices.to_numpy()
    starts = np.flatnonzero(~is_paragraph | (np.diff(files, prepend=-1) != 0))
    return np.append(starts, len(documents)).astype(np.int32)


def _flags(documents: pa.RecordBatch, name: str) -> np.ndarray:
    flags: np.ndarray = documents[name].to_numpy(zero_copy_only=False)
    return flags
