"""Keeping some documents and dropping others, each as a whole: by `--where`, or by a survey."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beamtok.arrays import Bytes, Flags, Int32s
from beamtok.configs.conditions import Condition, Period
from beamtok.errors import InputError, UsageError
from beamtok.ragged import Ragged
from beamtok.readers.documents import COMPARED, CONTINUES, MAX_RECORD_BYTES, Batch, ReadOptions
from beamtok.rows.preparing import as_plain_text, with_texts
from beamtok.tokenizers.models.dna import CLOSE, OPEN

KEPT, DUPLICATE, NOT_SAMPLED = range(3)  # What a survey decides for each document.

_OPERATORS = {
    "<": pc.less,
    "<=": pc.less_equal,
    ">": pc.greater,
    ">=": pc.greater_equal,
    "contains": pc.match_substring,
    "matches": pc.match_substring_regex,
}


class Whole(NamedTuple):
    """Batches that end where a document ends. As a rule that is a single batch."""

    batches: list[Batch]
    rows: pa.RecordBatch  # Those of all the batches. A long document has several.
    bounds: Int32s  # The first row of each document, and then the end.

    @property
    def size(self) -> int:
        return len(self.bounds) - 1

    def joined(self) -> pa.RecordBatch:
        """Return a row for each document."""
        if self.size == len(self.rows):
            return self.rows
        texts = Ragged.from_arrow(self.rows["text"]).grouped(self.bounds).to_strings()
        firsts = self.rows.drop_columns("text").take(self.bounds[:-1])
        return firsts.append_column("text", texts)

    def by_row(self, by_document: Flags) -> Flags:
        return np.repeat(by_document, np.diff(self.bounds))

    def keep(self, chosen: Flags) -> Iterator[Batch]:
        by_row = self.by_row(chosen)
        for batch in self.batches:
            own, by_row = np.split(by_row, [len(batch.documents)])
            documents = batch.documents if own.all() else batch.documents.filter(own)
            yield Batch(batch.part, documents, batch.rejects)


def completed(
    batches: Iterable[Batch], stands_alone: Callable[[pa.RecordBatch], bool] = lambda _: False
) -> Iterator[list[Batch]]:
    """Hold batches back until one ends with a document's last row, or a row that `stands_alone`."""
    pending: list[Batch] = []
    size, is_open = 0, False
    for batch in batches:
        pending.append(batch)
        if len(last := batch.documents[-1:]):
            is_open = last[CONTINUES][0].as_py() and not stands_alone(last)
        if not is_open:
            yield pending
            pending, size = [], 0
        elif (size := size + batch.documents["text"].nbytes) > MAX_RECORD_BYTES:
            raise InputError(
                f"{last['source'][0]} holds a document of over {MAX_RECORD_BYTES >> 20} MiB, which "
                "is too long to be filtered, compared or sampled. Break it up, or for a text file "
                "give --documents paragraph or line."
            )
    if pending:
        yield pending


def whole_documents(batches: Iterable[Batch]) -> Iterator[Whole]:
    for some in completed(batches):
        tables = [batch.documents for batch in some]
        rows = tables[0] if len(tables) == 1 else pa.concat_batches(tables)
        ends = ~rows[CONTINUES].to_numpy(False)
        ends[-1:] = True
        yield Whole(some, rows, np.r_[0, np.flatnonzero(ends) + 1].astype(np.int32))


def filtered(
    batches: Iterable[Batch], options: ReadOptions, totals: Counter[str]
) -> Iterator[Batch]:
    """Keep the documents that meet every condition, without the columns that were read for those."""
    for whole in whole_documents(batches):
        chosen = meets_conditions(documents := whole.joined(), options)
        lacking = (
            pc.is_null(documents[options.column_for(each)]).to_numpy(False)
            for each in options.field_conditions
            if not each.keeps_missing
        )
        totals["filtered_for_missing_field"] += int(np.count_nonzero(sum(lacking)))
        totals["filtered"] += whole.size - int(np.count_nonzero(chosen))
        for batch in whole.keep(chosen):
            names = [name for name in batch.documents.schema.names if not name.startswith(COMPARED)]
            yield Batch(batch.part, batch.documents.select(names), batch.rejects)


def with_fates(batches: Iterable[Batch], fates: Bytes, totals: Counter[str]) -> Iterator[Batch]:
    """`fates` has KEPT, DUPLICATE or NOT_SAMPLED for each document of one part."""
    counts, seen = np.bincount(fates, minlength=3).tolist(), 0
    totals.update(duplicate=counts[DUPLICATE], not_sampled=counts[NOT_SAMPLED])
    for whole in whole_documents(batches):
        if (seen := seen + whole.size) > len(fates):
            break
        yield from whole.keep(fates[seen - whole.size : seen] == KEPT)
    if seen != len(fates):
        raise UsageError(
            "The same input gave other documents when it was read again. With --dedup or --tokens, "
            "a function of yours must give the same result each time."
        )


def meets_conditions(documents: pa.RecordBatch, options: ReadOptions) -> Flags:
    """Take a row for each document."""
    conditions = options.config.input.conditions
    if any(options.column_for(each) == "text" for each in conditions):
        documents = as_plain_text(documents, options.config)
        if "start" in documents.schema.names:  # The tags round FASTA's windows are ours.
            bases = pc.replace_substring_regex(documents["text"], f"{OPEN}|{CLOSE}", "")
            documents = with_texts(documents, bases)
    tests = (_test(each, documents[options.column_for(each)]) for each in conditions)
    chosen: Flags = functools.reduce(pc.and_, tests).to_numpy(False)
    return chosen


def check_conditions(conditions: Sequence[Condition]) -> None:
    for condition in (each for each in conditions if each.operator == "matches"):
        try:
            _test(condition, pa.array([""]))
        except pa.ArrowInvalid as error:
            raise UsageError(f"Cannot use --where {condition.given!r}: {error}.") from None


def _test(condition: Condition, column: pa.Array) -> pa.Array:
    values: Any = condition.values
    if condition.kind == "length" and column.type == pa.string():
        column = pc.utf8_length(column).cast(pa.float64())
    elif condition.kind == "number":
        column = functools.reduce(_as_written, values, column)
    elif condition.kind == "text" and condition.operator == "in":  # Cells are often padded.
        column, values = pc.utf8_trim(column, " "), [each.strip(" ") for each in values]
    if condition.kind == "time":
        results = functools.reduce(
            pc.or_, (_in_time(column, condition.operator, each) for each in values)
        )
    elif condition.operator == "in":
        results = pc.is_in(column, pa.array(values))
    else:
        results = _OPERATORS[condition.operator](column, values[0])
    results = pc.invert(results) if condition.negated else results
    return pc.if_else(pc.is_null(column, nan_is_null=True), condition.keeps_missing, results)


def _in_time(column: pa.Array, operator: str, period: Period) -> pa.Array:
    """`<= 2023-06` takes in all of June."""
    first, last = period
    if operator == "in":
        return pc.and_(pc.greater_equal(column, first), pc.less_equal(column, last))
    return _OPERATORS[operator](column, last if operator in ("<=", ">") else first)


def _as_written(column: pa.Array, value: float) -> pa.Array:
    """A score of 0.7 that was once stored in 32 bits is 0.69999999, and would fail `>= 0.7`."""
    if value.is_integer():
        return column
    return pc.if_else(pc.equal(column, float(np.float32(value))), value, column)
