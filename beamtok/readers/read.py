"""Reading a file, or a byte range of one, in any format."""

import itertools
from collections.abc import Iterable, Iterator

import pyarrow as pa

from beamtok import storage
from beamtok.errors import InputError
from beamtok.readers import streams
from beamtok.readers.chunks import cut_long_records
from beamtok.readers.documents import Batch, FileTask, ReadOptions
from beamtok.readers.formats.arrow import read_arrow
from beamtok.readers.formats.delimited import read_delimited
from beamtok.readers.formats.fasta import read_fasta
from beamtok.readers.formats.fastq import read_fastq
from beamtok.readers.formats.json_files import read_json
from beamtok.readers.formats.parquet import read_parquet
from beamtok.readers.formats.text import read_text
from beamtok.readers.formats.wet import read_wet
from beamtok.readers.listing.sources import Source
from beamtok.readers.listing.suffixes import DNA_FORMATS

_STREAM_READERS = {
    "text": read_text,
    "jsonl": read_json,
    "json": read_json,
    "csv": read_delimited,
    "tsv": read_delimited,
    "fasta": read_fasta,
    "fastq": read_fastq,
}
# These open their files themselves, since no encoding applies to them.
_FILE_READERS = {"parquet": read_parquet, "arrow": read_arrow, "wet": read_wet}
_MIN_BATCH_BYTES = 1 << 20


def read(task: FileTask, options: ReadOptions) -> Iterator[Batch]:
    """Yield the batches of the wanted parts, in order."""
    source, settings = task.source, options.config.input
    cuts_records = not (options.comes_in_chunks(source) or settings.chat or settings.pair_field)
    cuts_records &= source.format not in DNA_FORMATS
    part = None
    for batch in _read(task, options):
        if part not in (None, batch.part):  # Later runs may reuse the part that just ended.
            _check_unchanged(source)
        part = batch.part
        if cuts_records:
            batch = Batch(part, cut_long_records(batch.documents, source, options), batch.rejects)
        yield batch
    _check_unchanged(source)


def coalesced(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Join small batches of the same part, such as those of tiny files."""
    for _, of_one_part in itertools.groupby(batches, lambda batch: batch.part):
        pending, size = [], 0
        for batch in of_one_part:
            pending.append(batch)
            size += batch.documents["text"].nbytes + 64 * len(batch.rejects)
            if size >= _MIN_BATCH_BYTES:
                yield _joined(pending)
                pending, size = [], 0
        if pending:
            yield _joined(pending)


def _joined(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    documents = pa.concat_batches([batch.documents for batch in batches])
    return Batch(batches[0].part, documents, [each for batch in batches for each in batch.rejects])


def _check_unchanged(source: Source) -> None:
    now = storage.store_for(source.path).info(source.path)
    if not now or (now.size, now.stamp) != (source.size, source.stamp):
        raise InputError(
            f"{source.path} changed while it was being read. Run again once it is complete."
        )


def _read(task: FileTask, options: ReadOptions) -> Iterator[Batch]:
    source = task.source
    if source.format in _FILE_READERS:
        yield from _FILE_READERS[source.format](task, options)
    else:
        with streams.open_text(source, options.config.input.encoding) as stream:
            yield from _STREAM_READERS[source.format](stream, task, options)
