"""Plain text: a document for each line, each paragraph, or the whole file."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from beamtok.arrays import Flags, Int32s, Int64s
from beamtok.ragged import Ragged
from beamtok.readers import streams
from beamtok.readers.chunks import chunk_cutter, cut_after_paragraph
from beamtok.readers.documents import (
    CONTINUES,
    MARGIN,
    Batch,
    FileTask,
    ReadOptions,
    Reject,
    is_valid,
)
from beamtok.readers.streams import find_lines
from beamtok.tokenizers.sentences import UNKNOWN_MARGIN, paragraph_margins

_LONG_PARAGRAPH = 16 << 10  # Bytes. A longer one shows its wrapping without its neighbours.


def read_text(stream: Any, task: FileTask, options: ReadOptions) -> Iterator[Batch]:
    source, step = task.source, options.step(task.source)
    find_cut, batches_of = {
        "line": (streams.cut_after_line, _records),
        "paragraph": (cut_after_paragraph, _records),
        "file": (chunk_cutter(options), _chunk),
    }[options.unit(source)]
    for block in streams.read_blocks(stream, task, step, find_cut):
        first = options.part_at(source, block.offset)
        last = options.part_at(source, block.offset + min(len(block.data), step - 1))
        if any(map(task.wants_part, range(first, last + 1))):
            yield from batches_of(block, task, options)


def _chunk(block: streams.Block, task: FileTask, options: ReadOptions) -> Iterator[Batch]:
    source = task.source
    texts, numbers = Ragged.one_row(block.data), np.array([block.lines_before + 1])
    rejects = _invalid(source.name, texts, numbers)
    if rejects and block.is_last and block.offset:
        texts = Ragged.one_row(block.data[:0])  # The chunks before it still need their end.
    elif rejects:
        texts, numbers = texts.slice(0, 0), numbers[:0]
    columns = {
        "text": texts.to_strings(),
        "id": source.name,
        "index": block.offset // options.step(source),
        CONTINUES: not block.is_last,
    }
    yield options.batch(source, block.offset, numbers, columns, list(rejects.values()))


def _records(block: streams.Block, task: FileTask, options: ReadOptions) -> Iterator[Batch]:
    """Yield a block's lines or paragraphs, in a batch for each wanted part that they start in."""
    source = task.source
    are_paragraphs = options.unit(source) == "paragraph"
    whole, starts, ends, numbers = find_lines(source, block)
    if are_paragraphs:
        opens = np.diff(numbers, prepend=-1) > 1
        has_lines = ~np.roll(opens, -1)[opens]
        starts, ends, numbers = starts[opens], ends[np.roll(opens, -1)], numbers[opens]
    texts = whole.spans(starts, ends)
    rejects = _invalid(source.name, texts, numbers)
    kept = np.delete(np.arange(len(texts)), [*rejects])
    texts = texts.take(kept) if rejects else texts
    columns = {"text": texts.to_strings()}
    if are_paragraphs:
        columns[MARGIN] = _margins(texts, has_lines[kept])
    documents = options.batch(source, block.offset, numbers[kept], columns, []).documents

    # A block runs on a little beyond its step, but the next part belongs to the next block.
    places = np.minimum(starts, options.step(source) - 1, dtype=np.int64) + block.offset
    parts = places // options.part_bytes(source)
    bounds = [0, *(np.flatnonzero(np.diff(parts)) + 1).tolist(), len(parts)]
    for first, last in itertools.pairwise(bounds):
        part = int(parts[first]) if len(parts) else options.part_at(source, block.offset)
        if task.wants_part(part):
            start, stop = np.searchsorted(kept, [first, last]).tolist()
            own = [rejects[row] for row in range(first, last) if row in rejects] if rejects else []
            yield Batch(part, documents[start:stop], own)


def _margins(paragraphs: Ragged, has_lines: Flags) -> Int32s:
    """Detect hard-wrapping before the block is divided into parts, so that shards do not affect it."""
    margins = np.full(len(paragraphs), UNKNOWN_MARGIN, np.int32)
    in_doubt = has_lines & (paragraphs.lengths < _LONG_PARAGRAPH)
    margins[in_doubt] = paragraph_margins(paragraphs.take(in_doubt))
    return margins


def _invalid(name: str, texts: Ragged, numbers: Int64s) -> dict[int, Reject]:
    if is_valid(texts.to_strings()):
        return {}
    rejects = {}
    for row, text in enumerate(texts.to_binary().to_pylist()):
        try:
            text.decode()
        except UnicodeDecodeError as error:
            line = numbers[row] + text.count(b"\n", 0, error.start)
            reason = f"the byte 0x{text[error.start]:02X} is not valid UTF-8; check --encoding"
            rejects[row] = Reject.of(name, line, reason, text)
    return rejects
