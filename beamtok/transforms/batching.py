"""Taking strings, dicts or Arrow batches from a user's pipeline as batches of documents."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import msgspec
import numpy as np
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows

from beamtok.configs.schema import Config
from beamtok.errors import InputError
from beamtok.readers.documents import POSITION, Reading, Reject
from beamtok.readers.records import Record, one_by_one, whole_columns
from beamtok.readers.sources import Source
from beamtok.tokenizers.ragged import BATCH_BYTES

_NO_FILE = Source("", "", 0, "", "jsonl", None, "")


def refuse(rejects: list[Reject]) -> None:
    if rejects:
        source, position, reason, _ = msgspec.structs.astuple(rejects[0])
        raise InputError(f"{f'{source}:{position}' if source else 'An element'} is bad: {reason}.")


class AsDocuments(beam.DoFn):  # type: ignore[misc]
    """Pass on what ReadDocuments gives, and convert anything else. For the global window."""

    def __init__(self, config: Config) -> None:
        kept = dict.fromkeys(
            (name.partition(":")[0] for name in config.input.keep_columns), "string"
        )
        self._reading = Reading(config, kept)

    def start_bundle(self) -> None:
        self._pending: list[Any] = []
        self._size = 0

    def process(self, element: Any) -> Iterator[pa.RecordBatch]:
        if isinstance(element, pa.Table):
            yield from map(self._from_table, element.to_batches())
        elif isinstance(element, pa.RecordBatch):
            yield self._from_table(element)
        else:
            self._pending.append(element)
            self._size += len(element) if isinstance(element, str) else 1024
            if self._size >= 2 * BATCH_BYTES:
                yield self._from_pending()

    def finish_bundle(self) -> Iterator[Any]:
        if self._pending:
            yield GlobalWindows.windowed_value(self._from_pending())

    def _from_pending(self) -> pa.RecordBatch:
        pending, field = self._pending, self._reading.config.input.text_field
        self.start_bundle()
        if all(isinstance(element, str) for element in pending):
            return self._from_table(pa.record_batch({field: pending}))
        return self._from_records(pending)

    def _from_table(self, table: pa.RecordBatch) -> pa.RecordBatch:
        if POSITION in table.schema.names:
            return table
        if columns := whole_columns(table, self._reading):
            return self._reading.batch(
                _NO_FILE, 0, np.zeros(len(table), np.int64), columns, []
            ).documents
        return self._from_records(table.to_pylist())

    def _from_records(self, records: list[Any]) -> pa.RecordBatch:
        batch = one_by_one((Record(0, record) for record in records), _NO_FILE, 0, self._reading)
        refuse(batch.rejects)
        return batch.documents
