"""Documents as rows of text, with the account of what became of each document."""

from collections import Counter
from collections.abc import Callable

import msgspec
import numpy as np
import pyarrow as pa

from beamtok.arrays import Flags, Int32s
from beamtok.chats import Chat
from beamtok.configs.schema import Config, Prepare
from beamtok.errors import BadRows
from beamtok.ragged import Ragged, offsets_of, owners
from beamtok.readers.documents import CONTINUES, MARGIN, PAIR, POSITION, Reject
from beamtok.rows.table import Rows
from beamtok.tokenizers.sentences import into_rows

# Each document has one.
FATES = ("written", "empty", "rejected", "dropped", "filtered", "duplicate", "not_sampled")


def is_stream(config: Config) -> bool:
    """Tell whether documents will follow one another, with only an end token between them."""
    return bool(config.output.pack) or config.output.format == "megatron"


def row_settings(config: Config) -> Prepare:
    """Sentences are not split where rows must be whole records or form one stream of tokens."""
    # A line break inside a DNA region must not end it.
    whole = config.input.pair_field or config.input.chat or config.dna or is_stream(config)
    return msgspec.structs.replace(config.prepare, sentences=False) if whole else config.prepare


def as_plain_text(documents: pa.RecordBatch, config: Config) -> pa.RecordBatch:
    """Turn chats, which are JSON, into what was said in them."""
    if not config.input.chat:
        return documents
    stored = documents["text"].to_pylist()
    texts = [text and "\n".join(Chat.from_json(text).texts) for text in stored]
    return with_texts(documents, pa.array(texts, pa.string()))


def text_columns(documents: pa.RecordBatch) -> list[str]:
    return [name for name in ("text", PAIR) if name in documents.schema.names]


def with_texts(documents: pa.RecordBatch, texts: pa.Array, name: str = "text") -> pa.RecordBatch:
    return documents.set_column(documents.schema.get_field_index(name), name, texts)


def with_documents(totals: Counter[str]) -> Counter[str]:
    """Complete the account. A chat is only dropped after it has been counted as written."""
    documents = sum(totals[fate] for fate in FATES if fate != "dropped")
    return totals + Counter(documents=documents, written=-totals["dropped"])


def document_ends(documents: pa.RecordBatch) -> tuple[Flags, Flags]:
    """Flag the rows that open a document and those that close one. A long one comes in chunks."""
    return documents["index"].to_numpy() == 0, ~documents[CONTINUES].to_numpy(False)


def with_rows(
    documents: pa.RecordBatch, settings: Prepare, use: Callable[[Rows], None], totals: Counter[str]
) -> list[Reject]:
    """Pass the documents' rows to `use`. If it raises BadRows, try again without those documents."""
    rejects = []
    while True:
        rows, groups = text_rows(documents, settings)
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
    opens, closes = document_ends(documents)
    empty = np.count_nonzero(opens & closes & (np.diff(groups) == 0))
    totals.update(
        written=int(np.count_nonzero(opens) - empty),
        empty=int(empty),
        bytes=sum(len(column.values) for column in rows.columns.values()),
    )
    return rejects


def text_rows(documents: pa.RecordBatch, settings: Prepare) -> tuple[Rows, Int32s]:
    """Return the rows, and offsets that say which belong to each of the documents' rows."""
    opens, closes = document_ends(documents)
    columns = {name: Ragged.from_arrow(documents[name]) for name in text_columns(documents)}
    labels = documents.drop_columns([*columns, POSITION, CONTINUES, MARGIN])
    rows = Rows(labels, columns, opens, closes)
    if PAIR not in columns and (settings.sentences or (opens & closes).all()):
        texts, groups = into_rows(columns["text"], settings, documents[MARGIN].to_numpy())
        return rows.divided(groups, {"text": texts}), groups
    # Half a pair is kept, and so is a blank chunk, which may have to carry the end token.
    kept = ~(opens & closes)
    for texts in columns.values():
        kept |= np.diff(into_rows(texts, settings)[1]) > 0
    return rows if kept.all() else rows.take(np.flatnonzero(kept)), offsets_of(kept)
