"""Cutting a very long document into chunks, at places where its ids do not change."""

import io
import itertools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from beamtok.ragged import Ragged, offsets_of, owners, positions_within
from beamtok.readers import streams
from beamtok.readers.documents import CHUNK_BYTES, CONTINUES, CanCut, FileTask, ReadOptions
from beamtok.readers.listing.sources import Source

# Before a lone space; at either side of a line break; before CJK or ASCII punctuation.
_CANDIDATES = [
    re.compile(rb"(?<=\S)(?= \S)"),
    re.compile(rb"(?<=\S)(?=\r?\n)|(?<=\n)(?=\S)"),
    re.compile(rb"(?=\xe3\x80\x82|\xef\xbc\x8c|[,.;])"),
]
_TRIES = 16
PARAGRAPH_END = re.compile(rb"\n[ \t\r]*\n")
_SENTENCE_END = re.compile(rb"(?:[.!?]|\xe0\xa5\xa4|\xe3\x80\x82)[\"')]?\r?\n")


def cut_after_paragraph(window: bytes, point: int) -> int | None:
    """A file with no blank line nearby is cut after a sentence, or else after any line."""
    if end := PARAGRAPH_END.search(window, point - 1):
        return end.end()
    if len(window) - point < streams.AHEAD:  # The file's end is near, and ends the paragraph.
        return None
    end = _SENTENCE_END.search(window, point - 1)
    return end.end() if end else streams.cut_after_line(window, point)


def chunk_cutter(options: ReadOptions) -> streams.FindCut:
    if options.config.prepare.sentences:
        return cut_after_paragraph
    return lambda window, point: _verified_cut(window, point, options.can_cut)


def _verified_cut(window: bytes, point: int, can_cut: CanCut | None) -> int | None:
    for candidates in _CANDIDATES:
        for match in itertools.islice(candidates.finditer(window, point), _TRIES):
            cut = match.start()
            sides = window[max(0, cut - streams.BEHIND) : cut], window[cut : cut + streams.BEHIND]
            if not can_cut or can_cut(*(side.decode(errors="ignore") for side in sides)):
                return cut
    return None


def cut_long_records(
    documents: pa.RecordBatch, source: Source, options: ReadOptions
) -> pa.RecordBatch:
    texts = Ragged.from_arrow(documents["text"])
    long_rows = np.flatnonzero(texts.lengths > CHUNK_BYTES)
    if not len(long_rows) or options.config.prepare.sentences:
        return documents
    cuts = [
        texts.offsets[row] + cut
        for row in long_rows.tolist()
        for cut in _cuts_in(texts.slice(row, row + 1).values.tobytes(), source, options)
    ]
    chunks = Ragged(texts.values, np.sort(np.append(texts.offsets, cuts)).astype(np.int32))
    cut_rows = np.searchsorted(texts.offsets, cuts) - 1
    groups = offsets_of(1 + np.bincount(cut_rows, minlength=len(texts)))
    continues = np.ones(len(chunks), bool)
    continues[groups[1:] - 1] = False
    others = documents.drop_columns("text").take(owners(groups))
    columns = {"text": chunks.to_strings(), "index": positions_within(groups), CONTINUES: continues}
    return pa.record_batch(
        {**dict(zip(others.schema.names, others.columns, strict=True)), **columns}, documents.schema
    )


def _cuts_in(text: bytes, source: Source, options: ReadOptions) -> Iterator[int]:
    window = streams.Window(io.BytesIO(text), FileTask(source), CHUNK_BYTES, chunk_cutter(options))
    cut = 0
    while (cut := window.cut_from(cut - cut % CHUNK_BYTES + CHUNK_BYTES)) < len(text):
        yield cut
        window.forget_before(cut - streams.BEHIND)
