"""Taking strings, dicts or Arrow batches from a user's pipeline as batches of documents."""

import itertools
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from beamtok.configs.schema import Config
from beamtok.errors import InputError, UsageError
from beamtok.ragged import BATCH_BYTES
from beamtok.readers.documents import POSITION, ReadOptions, Reject
from beamtok.readers.listing.sources import Source
from beamtok.readers.preflight import declared_types
from beamtok.readers.records import Record, one_by_one, records_of, whole_columns

_NO_FILE = Source("", "", 0, "", "jsonl", None, "")
_Arrow = pa.RecordBatch | pa.Table


def refuse(rejects: list[Reject]) -> None:
    for reject in rejects:
        place = f"{reject.source}:{reject.position}" if reject.source else "An element"
        raise InputError(f"{place} is bad: {reject.reason}.")


def require_global_window(elements: beam.PCollection, user: str) -> None:
    if not elements.windowing.is_default():
        raise UsageError(
            f"{user} needs the global window. Apply WindowInto(GlobalWindows()) first."
        )


class AsDocuments(beam.PTransform):  # type: ignore[misc]
    """Pass on what ReadDocuments gives, and convert anything else."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        # There is no file to infer a kept column's type from.
        kept = {path: given or "string" for path, given in declared_types(config.input).items()}
        self._reading = ReadOptions(config, kept)

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        gather = beam.BatchElements(
            BATCH_BYTES, BATCH_BYTES, element_size_fn=_size, record_metrics=False
        )
        return elements | "Gather" >> gather | "Convert" >> beam.FlatMap(_convert, self._reading)


def _size(element: Any) -> int:
    if isinstance(element, str):
        return len(element) + 1
    if isinstance(element, dict):
        return sum(len(value) if isinstance(value, str) else 256 for value in element.values()) + 1
    return BATCH_BYTES


def _convert(elements: list[Any], reading: ReadOptions) -> Iterator[pa.RecordBatch]:
    for kind, alike in itertools.groupby(elements, type):
        if issubclass(kind, _Arrow):
            batches = (batch for each in alike for batch in pa.table(each).to_batches())
            yield from (_from_batch(batch, reading) for batch in batches)
        elif issubclass(kind, str):
            yield _from_strings(list(alike), reading)
        elif issubclass(kind, dict):
            yield _from_records(list(alike), reading)
        else:
            raise InputError(
                f"An element is of type {kind.__name__}. Give strings, dicts or Arrow batches."
            )


def _from_strings(texts: list[str], reading: ReadOptions) -> pa.RecordBatch:
    try:
        column = pa.array(texts, pa.string())
    except UnicodeEncodeError:
        raise InputError("An element is bad: it holds a lone surrogate.") from None
    return _from_batch(pa.record_batch({reading.config.input.text_field: column}), reading)


def _from_batch(batch: pa.RecordBatch, reading: ReadOptions) -> pa.RecordBatch:
    if POSITION in batch.schema.names:
        return batch
    if columns := whole_columns(batch, reading):
        return reading.batch(_NO_FILE, 0, np.zeros(len(batch), np.int64), columns, []).documents
    return _from_records(records_of(batch, reading), reading)


def _from_records(records: list[Any], reading: ReadOptions) -> pa.RecordBatch:
    batch = one_by_one((Record(0, record) for record in records), _NO_FILE, 0, reading)
    refuse(batch.rejects)
    return batch.documents
