"""Plain text: a document for each line, each paragraph, or the whole file."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from beamtok.arrays import Int64s
from beamtok.readers import streams
from beamtok.readers.chunks import chunk_cutter, cut_after_paragraph
from beamtok.readers.documents import CONTINUES, PARAGRAPH, Batch, Reject, is_valid
from beamtok.readers.lines import find_lines
from beamtok.readers.reading import Extent, Reading
from beamtok.readers.sources import Source
from beamtok.tokenizers.ragged import Ragged


def read_text(stream: Any, extent: Extent, reading: Reading) -> Iterator[Batch]:
    source = extent.source
    find_cut = {
        "line": streams.cut_after_line,
        "paragraph": cut_after_paragraph,
        "file": chunk_cutter(reading),
    }[reading.unit(source)]
    for block in streams.read_blocks(stream, extent, reading.step(source), find_cut):
        if extent.wants_part(reading.part_at(source, block.offset)):
            yield _batch(block, source, reading)


def _batch(block: streams.Block, source: Source, reading: Reading) -> Batch:
    unit = reading.unit(source)
    columns: dict[str, Any] = {PARAGRAPH: unit == "paragraph"}
    if unit == "file":
        texts = Ragged.one_row(block.data)
        numbers = np.array([block.lines_before + 1])
        index = block.offset // reading.step(source)
        columns |= {"id": source.name, "index": index, CONTINUES: not block.is_last}
    else:
        whole, starts, ends, numbers = find_lines(source, block)
        if unit == "paragraph":
            opens = np.diff(numbers, prepend=-1) > 1
            starts, ends, numbers = starts[opens], ends[np.roll(opens, -1)], numbers[opens]
        texts = whole.spans(starts, ends)
    rejects = {} if is_valid(texts.to_strings()) else _invalid(source.name, texts, numbers)
    if rejects and unit == "file" and block.is_last and block.offset:
        texts = Ragged.one_row(block.data[:0])  # The chunks before it still need their end.
    elif rejects:
        kept = np.delete(np.arange(len(texts)), [*rejects])
        texts, numbers = texts.take(kept), numbers[kept]
    columns["text"] = texts.to_strings()
    return reading.batch(source, block.offset, numbers, columns, list(rejects.values()))


def _invalid(name: str, texts: Ragged, numbers: Int64s) -> dict[int, Reject]:
    rejects = {}
    for row, text in enumerate(texts.to_binary().to_pylist()):
        try:
            text.decode()
        except UnicodeDecodeError as error:
            line = numbers[row] + text.count(b"\n", 0, error.start)
            reason = f"the byte 0x{text[error.start]:02X} is not valid UTF-8; check --encoding"
            rejects[row] = Reject.of(name, line, reason, text)
    return rejects
