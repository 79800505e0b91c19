"""FASTA, streamed into windows of bases that keep their record's name and coordinates."""

import codecs
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from beamtok.errors import InputError
from beamtok.readers import streams
from beamtok.readers.documents import CONTINUES, MAX_RECORD_BYTES, Batch, Extent, Reading
from beamtok.tokenizers.dna import CLOSE, OPEN

_WHITESPACE = b" \t\r\n"
_ASCII_ONLY = bytes(range(128)) + b"?" * 128  # So that a stray byte is a bad letter, not bad UTF-8.


@dataclasses.dataclass
class _Record:
    name: str
    line: int
    bases: bytes = b""  # Read, but not yet in a window.
    done: int = 0

    def windows(self, size: int, *, ended: bool) -> Iterator[tuple[Any, ...]]:
        """Hold the last window back until it is known whether the record goes on."""
        starts = range(0, len(self.bases) or ended, size)
        for start in starts if ended else starts[:-1]:
            bases = self.bases[start : start + size]
            text = OPEN.encode() + bases + CLOSE.encode() if bases else b""
            continues = start != starts[-1]
            yield (
                self.line,
                self.name,
                self.done // size,
                self.done,
                self.done + len(bases),
                continues,
                text,
            )
            self.done += len(bases)
        self.bases = self.bases[starts[-1] :] if starts else b""


def read_fasta(stream: Any, extent: Extent, reading: Reading) -> Iterator[Batch]:
    source, dna = extent.source, reading.config.dna
    if dna is None:
        raise InputError(
            f"{source.path} is FASTA. Give --config dna, or --format text to read it as text."
        )
    size, record, line, offset = dna.window * dna.k, None, 1, 0
    for block in _blocks(stream, extent, reading.step(source)):
        windows: list[tuple[Any, ...]] = []
        for number, piece in enumerate(_at_headers(block)):
            header, sequence = piece.partition(b"\n")[::2] if number else (b"", piece)
            if number:
                windows += record.windows(size, ended=True) if record else ()
                name = header.decode(errors="backslashreplace").split()[:1] or [
                    f"{source.name}:{line}"
                ]
                record = _Record(name[0], line)
            bases = sequence.translate(_ASCII_ONLY, _WHITESPACE)
            if record:
                record.bases += bases
            elif bases:
                raise InputError(
                    f"{source.path} does not start with a FASTA header. Add a line such as >name."
                )
            line += piece.count(b"\n")
        windows += record.windows(size, ended=not block) if record else ()
        if windows and extent.wants_part(offset // reading.part_bytes(source)):
            lines, *columns = map(list, zip(*windows, strict=True))
            named = dict(
                zip(("id", "index", "start", "end", CONTINUES, "text"), columns, strict=True)
            )
            yield reading.batch(source, offset, np.array(lines), named, [])
        offset += len(block)


def _blocks(stream: Any, extent: Extent, step: int) -> Iterator[bytes]:
    """Yield blocks that do not end inside a header, and then an empty one."""
    pending = stream.read(streams.BEHIND).removeprefix(codecs.BOM_UTF8)
    streams.check_opening(extent.source, pending)
    if b"\r" in pending[:-1] and b"\n" not in pending:
        raise InputError(
            f"{extent.source.path} ends its lines with CR alone. Save it with LF or CRLF."
        )
    while more := stream.read(step):
        pending += more
        header = pending.find(b">", pending.rfind(b"\n") + 1)
        block, pending = (pending, b"") if header < 0 else (pending[:header], pending[header:])
        if len(pending) > MAX_RECORD_BYTES:
            raise InputError(
                f"{extent.source.path} has a header that never ends. Check that it is FASTA."
            )
        if block:
            yield block
    if pending:
        yield pending
    yield b""


def _at_headers(block: bytes) -> Iterator[bytes]:
    """Yield what precedes the first header, and then each record without its ">"."""
    start = search_from = 0
    while (mark := block.find(b">", search_from)) >= 0:
        yield block[start:mark]
        start, search_from = mark + 1, block.find(b"\n", mark) + 1 or len(block)
    yield block[start:]
