"""FASTA, streamed into windows of bases that keep their record's name and coordinates."""

import codecs
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from beamtok.errors import InputError
from beamtok.readers import streams
from beamtok.readers.documents import CONTINUES, MAX_RECORD_BYTES, Batch, FileTask, ReadOptions
from beamtok.readers.listing.sources import Source
from beamtok.tokenizers.models.dna import CLOSE, OPEN

_COLUMNS = ("id", "index", "start", "end", CONTINUES, "text")  # A window's fields after `line`.
_WHITESPACE = b" \t\r\n"
ASCII_ONLY = bytes(range(128)) + b"?" * 128  # So that a stray byte is a bad letter, not bad UTF-8.


class _Window(NamedTuple):
    line: int  # Of the record's header.
    name: str
    number: int
    start: int
    end: int
    continues: bool
    text: bytes


@dataclasses.dataclass
class _Record:
    name: str
    line: int
    size: int  # Bases in a full window.
    bases: bytes = b""  # Read, but not yet in a window.
    done: int = 0

    def add(self, bases: bytes) -> list[_Window]:
        """Hold the last window back until it is known whether the record goes on."""
        bases = self.bases + bases
        *ready, held = range(0, len(bases) or 1, self.size)
        self.bases = bases[held:]
        return [self._window(bases[start : start + self.size], continues=True) for start in ready]

    def finish(self) -> _Window:
        return self._window(self.bases, continues=False)

    def _window(self, bases: bytes, *, continues: bool) -> _Window:
        start, self.done = self.done, self.done + len(bases)
        text = OPEN.encode() + bases + CLOSE.encode() if bases else b""
        return _Window(self.line, self.name, start // self.size, start, self.done, continues, text)


def window_bases(source: Source, options: ReadOptions) -> int:
    if (dna := options.config.dna) is None:
        raise InputError(
            f"{source.path} is {source.format.upper()}. Give --config dna, or --format text to read "
            "it as text."
        )
    return dna.window * dna.k


def read_fasta(stream: Any, task: FileTask, options: ReadOptions) -> Iterator[Batch]:
    source, size = task.source, window_bases(task.source, options)
    blocks = _blocks(stream, task, options.step(source))
    parsed = _parse(blocks, source, size)
    if options.in_one_part and options.config.selects:  # A user's function takes single windows.
        parsed = _by_record_start(parsed)
    for offset, windows in parsed:
        if windows and task.wants_part(options.part_at(source, offset)):
            lines, *columns = map(list, zip(*windows, strict=True))
            named = dict(zip(_COLUMNS, columns, strict=True))
            yield options.batch(source, offset, np.array(lines), named, [])


def _parse(
    blocks: Iterable[bytes], source: Source, size: int
) -> Iterator[tuple[int, list[_Window]]]:
    """Yield each block's offset and the windows that it completes. An empty block ends the file."""
    record, line, offset = None, 1, 0
    for block in blocks:
        windows: list[_Window] = []
        for number, sequence in enumerate(_at_headers(block)):
            if number:  # It starts with a header.
                windows += [record.finish()] if record else []
                header, _, sequence = sequence.partition(b"\n")
                words = header.decode(errors="backslashreplace").split(maxsplit=1)
                record = _Record(words[0] if words else f"{source.name}:{line}", line, size)
                line += 1
            line += sequence.count(b"\n")
            bases = sequence.translate(ASCII_ONLY, _WHITESPACE)
            if record:
                windows += record.add(bases)
            elif bases:
                raise InputError(
                    f"{source.path} does not start with a FASTA header. Add a line such as >name."
                )
        yield offset, [record.finish()] if record and not block else windows
        offset += len(block)


def _by_record_start(
    parsed: Iterable[tuple[int, list[_Window]]],
) -> Iterator[tuple[int, list[_Window]]]:
    """Keep a record in the part where it starts, so that it can be kept or dropped as a whole."""
    start = 0
    for offset, windows in parsed:
        rest = list(itertools.takewhile(lambda window: window.number, windows))
        yield start, rest
        if len(rest) < len(windows):
            yield (start := offset), windows[len(rest) :]


def _blocks(stream: Any, task: FileTask, step: int) -> Iterator[bytes]:
    """Yield blocks that do not end inside a header, and then an empty one."""
    pending = stream.read(streams.BEHIND).removeprefix(codecs.BOM_UTF8)
    streams.check_opening(task.source, pending)
    if b"\r" in pending[:-1] and b"\n" not in pending:
        raise streams.lone_cr_error(task.source)
    while more := stream.read(step):
        pending += more
        header = pending.find(b">", pending.rfind(b"\n") + 1)
        block, pending = (pending, b"") if header < 0 else (pending[:header], pending[header:])
        if block:
            yield block
        else:
            pending = _to_end_of_line(pending, stream, task.source, step)
    if pending:
        yield pending
    yield b""


def _to_end_of_line(header: bytes, stream: Any, source: Source, step: int) -> bytes:
    pieces = [header]
    while pieces[-1] and b"\n" not in pieces[-1]:
        if len(pieces) * step > MAX_RECORD_BYTES:
            raise InputError(f"{source.path} has a header that never ends. Check that it is FASTA.")
        pieces.append(stream.read(step))
    return b"".join(pieces)


def _at_headers(block: bytes) -> Iterator[bytes]:
    """Yield what precedes the first header, and then each record without its ">"."""
    start = search_from = 0
    while (mark := block.find(b">", search_from)) >= 0:
        yield block[start:mark]
        start, search_from = mark + 1, block.find(b"\n", mark) + 1 or len(block)
    yield block[start:]
