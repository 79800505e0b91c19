"""FASTQ, whose reads become the same windows as FASTA's records. Qualities are left out."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beamtok.errors import InputError
from beamtok.ragged import Ragged, offsets_of, owners, positions_within
from beamtok.readers import streams
from beamtok.readers.documents import CONTINUES, Batch, FileTask, ReadOptions
from beamtok.readers.formats.fasta import ASCII_ONLY, window_bases
from beamtok.readers.listing.sources import Source
from beamtok.tokenizers.models.dna import CLOSE, OPEN

_LINES = 4  # Of a read.


def read_fastq(stream: Any, task: FileTask, options: ReadOptions) -> Iterator[Batch]:
    source, step = task.source, options.step(task.source)
    size, cursor = window_bases(source, options), streams.Cursor(stream, source, step)
    for text, limit, is_last in cursor.pieces(step):
        ends = streams.breaks_in(text)[_LINES - 1 :: _LINES] + 1
        ends = np.append(ends, len(text)) if is_last else ends
        if not (count := min(int(np.searchsorted(ends, limit)) + 1, len(ends))):
            continue
        offset, line, end = cursor.offset, cursor.line, ends[count - 1]
        cursor.advance(end, _LINES * count)
        if task.wants_part(options.part_at(source, offset)):
            names, bases = _parse(text[:end].tobytes(), source, line)
            reads, columns = _windows(names, bases, size)
            yield options.batch(source, offset, line + _LINES * reads, columns, [])


def _parse(block: bytes, source: Source, first_line: int) -> tuple[pa.Array, Ragged]:
    """Return the name and the bases of each read."""
    with streams.needing_extra("fastq", source):
        import dnaio

    # Blank lines may end a file, but the last line of an empty read is blank too.
    if block := block.rstrip():
        block += b"\n\n" if block.rpartition(b"\n")[2][:1] == b"+" and _is_short(block) else b"\n"
    block = block if block.isascii() else block.translate(ASCII_ONLY)
    names, bases = [], []
    try:
        for read in dnaio.FastqReader(io.BytesIO(block)):
            names.append(read.id or None)
            bases.append(read.sequence)
    except dnaio.FastqFormatError as error:
        cause = error.message.partition("\n")[0].partition(". The incomplete")[0].rstrip(".")
        raise InputError(
            f"{source.path}, line {first_line + (error.line or 0)}: it is truncated or is not FASTQ "
            f"({cause}). Fetch it again, or save it with four lines for each read and none between."
        ) from error
    return pa.array(names, pa.string()), Ragged.from_arrow(pa.array(bases, pa.string()))


def _is_short(block: bytes) -> bool:
    return block.count(b"\n") % _LINES == _LINES - 2


def _windows(names: pa.Array, bases: Ragged, size: int) -> tuple[Any, dict[str, Any]]:
    """Return which read each window is of, and the windows' columns. An empty read has one."""
    lengths = bases.lengths.astype(np.int64)
    by_read = offsets_of(np.maximum(1, -(-lengths // size)))
    reads, numbers = owners(by_read), positions_within(by_read).astype(np.int64)
    starts = numbers * size
    ends = np.minimum(starts + size, lengths[reads])
    bounds = np.append(bases.offsets[reads] + starts, len(bases.values)).astype(np.int32)
    tagged = pc.binary_join_element_wise(OPEN, Ragged(bases.values, bounds).to_strings(), CLOSE, "")
    return reads.astype(np.int64), {
        "id": names.take(reads),
        "index": numbers,
        "start": starts,
        "end": ends,
        CONTINUES: ends < lengths[reads],
        "text": pc.if_else(ends > starts, tagged, ""),
    }
