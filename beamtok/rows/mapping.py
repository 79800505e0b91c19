"""Putting documents through a filter or a cleaner of the user's."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beamtok.errors import UsageError
from beamtok.ragged import Ragged
from beamtok.readers.chunks import cut_long_records
from beamtok.readers.documents import (
    CONTINUES,
    NO_FILE,
    PAIR,
    Batch,
    ReadOptions,
)
from beamtok.rows.preparing import document_ends, with_texts
from beamtok.rows.selection import completed
from beamtok.rows.splits import SPLIT, choose_splits

_ROW = "_row"  # Leads from what a function returns to the columns that it is not shown.


class DocumentFunction(NamedTuple):
    """Its version stands for all that decides its results."""

    apply: Callable[[pa.RecordBatch], Any]
    version: str


def mapped(
    batches: Iterable[Batch],
    functions: Sequence[DocumentFunction],
    options: ReadOptions,
    totals: Counter[str],
) -> Iterator[Batch]:
    """The functions see each document whole, and have no say in its split."""
    config = options.config
    rejoined = map(_joined, completed(batches, lambda last: bool(_are_windows(last)[0])))
    for batch in rejoined if functions else batches:
        documents = batch.documents
        if functions and len(documents):
            if config.output.splits and not _are_windows(documents).any():
                splits = choose_splits(documents, config, None)
                documents = documents.append_column(SPLIT, pa.array(splits))
            for function in functions:
                documents = _apply(function, documents) if len(documents) else documents
            opens = (document_ends(each)[0].sum() for each in (batch.documents, documents))
            totals["filtered"] += int(next(opens) - next(opens))
            if not (config.input.chat or config.input.pair_field):
                documents = cut_long_records(documents, NO_FILE, options)
        yield Batch(batch.part, documents, batch.rejects)


def _apply(function: DocumentFunction, documents: pa.RecordBatch) -> pa.RecordBatch:
    names = documents.schema.names
    shown = [name for name in names if name == PAIR or not (name[0] == "_" or name == "index")]
    given = documents.select(shown).append_column(_ROW, pa.array(np.arange(len(documents))))
    result = function.apply(given)
    if problem := _problem(result, given):
        raise UsageError(
            f"Your function {problem}. It must return an Arrow batch with the columns that it got, "
            "and some or all of the rows. Use `filter` and `set_column`."
        )
    result = pa.table(result).select(given.schema.names).cast(given.schema).sort_by(_ROW)
    kept = documents.take(result[_ROW].combine_chunks())
    columns = (result[name].combine_chunks() if name in shown else kept[name] for name in names)
    return pa.record_batch(list(columns), documents.schema)


def _problem(result: Any, given: pa.RecordBatch) -> str | None:
    if not isinstance(result, pa.RecordBatch | pa.Table):
        return f"returned {type(result).__name__}"
    if changed := {*result.schema.names} ^ {*given.schema.names}:
        return f"added or dropped the column {min(changed)}"
    if result["text"].type not in (pa.string(), pa.large_string()) or result["text"].null_count:
        return "returned a text that is not a string"
    if len(pc.unique(result[_ROW])) < len(result):
        return "returned a document twice, or in pieces"
    return None


def _are_windows(documents: pa.RecordBatch) -> np.ndarray:
    """FASTA's windows stand alone, and a whole record of them may be a chromosome."""
    has_column = "start" in documents.schema.names
    return (
        documents["start"].is_valid().to_numpy(False)
        if has_column
        else np.zeros(len(documents), bool)
    )


def _joined(batches: list[Batch]) -> Batch:
    documents = pa.concat_batches([batch.documents for batch in batches])
    opens, closes = document_ends(documents)
    windows = _are_windows(documents)
    if not (opens & closes | windows).all():
        firsts = np.flatnonzero(opens | windows | np.r_[True, closes[:-1]])
        texts = Ragged.from_arrow(documents["text"]).grouped(np.r_[firsts, len(documents)])
        documents = with_texts(documents.take(firsts), texts.to_strings())
        continues = pa.array(~closes[firsts] & windows[firsts])
        documents = with_texts(documents, continues, CONTINUES)
    return Batch(batches[0].part, documents, [each for batch in batches for each in batch.rejects])
