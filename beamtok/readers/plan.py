"""Dividing the input into tasks. The division depends on names, sizes and settings alone."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

import msgspec
import numpy as np
import xxhash

from beamtok.readers import streams
from beamtok.readers.documents import CONTINUES, Batch, FileTask, ReadOptions
from beamtok.readers.formats.json_files import holds_lines
from beamtok.readers.listing.sources import Source
from beamtok.readers.read import coalesced, read

_USUAL_RATIO = 4  # Of a compressed file's content to its size.
_FILES_PER_GROUP = 2048


class Task(msgspec.Struct, frozen=True, array_like=True):
    """A range of a plain file, or one whole stream, or a group of small files.

    A range gives one part, and so, as a rule, does a group. A stream gives many, and can be divided
    among `worker_count` workers. Each decodes all of it, but keeps only the parts for which
    `part % worker_count == worker_index`.
    """

    sources: tuple[Source, ...]
    start: int = 0
    end: int | None = None
    lines_before: int = 0
    worker_index: int = 0
    worker_count: int = 1
    key: str = ""  # A hash of all that decides its output.

    @property
    def is_stream(self) -> bool:
        return len(self.sources) == 1 and self.end is None

    @property
    def size(self) -> int:
        return self.end - self.start if self.end else sum(source.size for source in self.sources)

    @property
    def cost(self) -> int:
        return (self.size if self.end else sum(map(_cost, self.sources))) // self.worker_count

    def ranges_read(self, options: ReadOptions, lines: Sequence[int]) -> slice:
        """For a range of a file, return which of the file's ranges can bear on its documents."""
        source = self.sources[0]
        if source.format == "text" and options.unit(source) != "line":
            return slice(None)
        # The byte before it says whether a line starts here, and its last line ends further on.
        own = options.part_at(source, self.start)
        last = next((later for later in range(own + 1, len(lines)) if lines[later]), len(lines))
        return slice(max(0, own - 1), last + 1)

    def batches(
        self, options: ReadOptions, wants_part: Callable[[int], bool] = lambda _: True
    ) -> Iterator[Batch]:
        def wanted(part: int) -> bool:
            return part % self.worker_count == self.worker_index and wants_part(part)

        if len(self.sources) == 1:
            file_task = FileTask(self.sources[0], self.start, self.end, self.lines_before, wanted)
            batches = read(file_task, options)
        else:
            batches = (each for each in _in_parts(self.sources, options) if wanted(each.part))
        whole_files = {source.name for source in self.sources if options.comes_whole(source)}

        def is_chunk(batch: Batch) -> bool:
            return _spans_batches(batch) and batch.documents["source"][0].as_py() in whole_files

        # What shares a batch varies with the shards. So that this cannot bear on the rows, a
        # document that spans batches shares none with another, and a file's chunks stay apart.
        for are_chunks, some in itertools.groupby(batches, is_chunk):
            for batch in some if are_chunks else coalesced(some):
                yield from _unfinished_apart(batch) if _spans_batches(batch) else [batch]


def _in_parts(sources: Sequence[Source], options: ReadOptions) -> Iterator[Batch]:
    """Small files make one part, unless they unpack to far more than their sizes suggest."""
    part = size = 0
    for source in sources:
        for number, batch in enumerate(read(FileTask(source), options)):
            may_cut = not number or not options.comes_in_chunks(source)
            if may_cut and size >= 2 * options.config.output.shard_bytes:
                part, size = part + 1, 0
            size += batch.documents["text"].nbytes
            yield Batch(part, batch.documents, batch.rejects)


def _spans_batches(batch: Batch) -> bool:
    """Tell whether its first document began earlier, or its last goes on."""
    rows = batch.documents
    return bool(len(rows) and (rows["index"][0].as_py() or rows[CONTINUES][-1].as_py()))


def _unfinished_apart(batch: Batch) -> Iterator[Batch]:
    documents = batch.documents
    ends = (np.flatnonzero(~documents[CONTINUES].to_numpy(False)) + 1).tolist() or [0]
    head = ends[0] if documents["index"][0].as_py() else 0
    for start, stop in itertools.pairwise(sorted({0, head, ends[-1], len(documents)})):
        yield Batch(batch.part, documents[start:stop], [] if start else batch.rejects)


def has_ranges(source: Source, options: ReadOptions) -> bool:
    """Tell whether workers can start in the middle of this file."""
    settings = options.config.input
    if (
        not streams.is_seekable(source, settings.encoding)
        or source.size <= options.part_bytes(source)
        or options.part_bytes(source) < options.step(source)
    ):
        return False
    if source.format in ("json", "jsonl"):
        return holds_lines(source, settings.encoding)
    return source.format == "text" and not reads_in_order(source, options)


def reads_in_order(source: Source, options: ReadOptions) -> bool:
    """Tell whether a part's rows depend on earlier parts, for their index or their split."""
    output = options.config.output
    needs_its_start = options.config.prepare.sentences or output.max_length or output.splits
    return options.comes_in_chunks(source) and bool(needs_its_start)


def plan_tasks(
    sources: Sequence[Source], options: ReadOptions, lines: Mapping[str, Sequence[int]]
) -> Iterator[Task]:
    """`lines` has, for each file with ranges, the number of line breaks in each range."""
    group: list[Source] = []
    shard_bytes, filled = options.config.output.shard_bytes, 0
    for source in sources:
        small = _cost(source) < shard_bytes // 32
        if small:
            group.append(source)
            filled += _cost(source)
        if group and (not small or filled >= shard_bytes or _ends_group(source, shard_bytes)):
            yield Task(tuple(group))
            group, filled = [], 0
        if source.name in lines:
            step, before = options.part_bytes(source), 0
            for start, count in zip(range(0, source.size, step), lines[source.name], strict=True):
                yield Task((source,), start, min(start + step, source.size), before)
                before += count
        elif not small:
            yield Task((source,))
    if group:
        yield Task(tuple(group))


def shared_out(tasks: Sequence[Task], options: ReadOptions, workers: int) -> Iterator[Task]:
    """Divide among several workers each stream that would otherwise keep the rest waiting."""
    cost_per_worker = sum(task.cost for task in tasks) / workers
    for task in tasks:
        source, count = task.sources[0], 1
        if task.is_stream and not reads_in_order(source, options):
            most = 16 if source.format == "parquet" else 4  # Each of them pays for decoding.
            if task.cost > cost_per_worker / 2:
                count = max(1, min(workers, most, task.cost // options.part_bytes(source)))
        for index in range(count):
            yield msgspec.structs.replace(task, worker_index=index, worker_count=count)


def _cost(source: Source) -> int:
    # Of Arrow's files, only those named Feather are compressed as a rule.
    is_packed = source.format == "parquet" or source.path.lower().endswith(".feather")
    return source.size * (_USUAL_RATIO if source.compression or is_packed else 1)


def _ends_group(source: Source, shard_bytes: int) -> bool:
    """End a group where a file name's hash says so, to keep boundaries stable.

    Adding or removing a file then moves no other group's boundaries.
    """
    chance = max(2 * _cost(source) / shard_bytes, 1 / _FILES_PER_GROUP)
    return xxhash.xxh3_64_intdigest(source.name.encode()) < chance * 2**64
