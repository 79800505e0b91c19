"""Reading a share of any file."""

import dataclasses
from collections.abc import Iterable, Iterator

import pyarrow as pa

from beamtok import storage
from beamtok.errors import InputError
from beamtok.readers import streams
from beamtok.readers.chunks import cut_long_records
from beamtok.readers.delimited import read_delimited
from beamtok.readers.documents import Batch, Extent, Reading
from beamtok.readers.fasta import read_fasta
from beamtok.readers.json_files import read_json
from beamtok.readers.parquet import read_parquet
from beamtok.readers.text import read_text

_STREAM_READERS = {
    "text": read_text,
    "jsonl": read_json,
    "json": read_json,
    "csv": read_delimited,
    "tsv": read_delimited,
    "fasta": read_fasta,
}
_WORTH_A_BATCH = 1 << 20  # Bytes.


def read(extent: Extent, reading: Reading) -> Iterator[Batch]:
    """Yield the batches of the wanted parts, in order."""
    source, settings = extent.source, reading.config.input
    comes_in_chunks = source.format == "fasta" or (
        source.format == "text" and settings.documents == "file"
    )
    for batch in _read(extent, reading):
        if not (comes_in_chunks or settings.chat or settings.pair_field):
            batch = dataclasses.replace(
                batch, documents=cut_long_records(batch.documents, source, reading)
            )
        yield batch
    now = storage.store_for(source.path).info(source.path)
    if not now or (now.size, now.stamp) != (source.size, source.stamp):
        raise InputError(
            f"{source.path} changed while it was being read. Run again once it is complete."
        )


def coalesced(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Join small batches of the same part, such as those of tiny files."""
    pending: list[Batch] = []
    size = 0

    def joined() -> Batch:
        documents = (
            pending[0].documents
            if len(pending) == 1
            else pa.concat_batches([each.documents for each in pending])
        )
        return Batch(
            pending[0].part, documents, [reject for each in pending for reject in each.rejects]
        )

    for batch in batches:
        if pending and batch.part != pending[0].part:
            yield joined()
            pending, size = [], 0
        pending.append(batch)
        size += batch.documents["text"].nbytes + 64 * len(batch.rejects)
        if size >= _WORTH_A_BATCH:
            yield joined()
            pending, size = [], 0
    if pending:
        yield joined()


def _read(extent: Extent, reading: Reading) -> Iterator[Batch]:
    source = extent.source
    if source.format == "parquet":
        yield from read_parquet(extent, reading)
    else:
        with streams.open_text(source, reading.config.input.encoding) as stream:
            yield from _STREAM_READERS[source.format](stream, extent, reading)
