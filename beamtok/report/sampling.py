"""A sample of bounded size from all over a corpus, with weights that scale it to the whole."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beamtok.configs.schema import Config, Output
from beamtok.readers.documents import GROUP, PAIR
from beamtok.readers.plan import Task, has_ranges
from beamtok.readers.read import read
from beamtok.readers.reading import Extent, Reading
from beamtok.readers.sources import Source
from beamtok.rows.preparing import as_plain_text, row_settings, with_rows, with_texts
from beamtok.rows.table import Rows
from beamtok.tokenizers.ragged import Ragged

Floats = NDArray[np.float64]

_PROBE_BYTES = 32 << 10
_OPENING_BYTES = 8 << 10  # Opening a file costs about as much as studying this much text.
_MOST_FILES_AS_GROUPS = 12
_SCALE = "_scale"
_SCHEMA = pa.schema(
    {"text": pa.string(), "group": pa.string(), "weight": pa.float64(), "scale": pa.float64()}
)


@dataclasses.dataclass(frozen=True)
class Sample:
    """Rows, as a job would make them, except that a long document may be cut short."""

    texts: Ragged
    groups: pa.DictionaryArray
    weights: Floats  # How many bytes of the corpus each byte of a row stands for.
    scales: Floats  # How many times as long the row really is.
    grouped_by: str | None
    is_whole: bool
    misses_ends: bool

    def without(self, rows: Sequence[int]) -> "Sample":
        kept = np.delete(np.arange(len(self.texts)), rows)
        return dataclasses.replace(
            self,
            texts=self.texts.take(kept),
            groups=self.groups.take(kept),
            weights=self.weights[kept],
            scales=self.scales[kept],
        )

    def totals(self, by_row: np.ndarray) -> Counter[str]:
        """Add up a figure for each group, in proportion to the whole corpus."""
        sums = np.bincount(self.groups.indices.to_numpy(), by_row * self.weights)
        return Counter(dict(zip(self.groups.dictionary.to_pylist(), sums.tolist(), strict=False)))


class _Take(NamedTuple):
    """The documents that one file gives to the sample."""

    source: Source
    batches: list[pa.RecordBatch]
    weight: float = 1.0
    misses_end: bool = False


def draw_sample(sources: Sequence[Source], config: Config, size: int, reach: int) -> Sample:
    """Take about `size` bytes, evenly spaced.

    Files that can only be read from their start are together read no further than `reach` bytes.
    """
    costs = np.array([Task((source,)).cost for source in sources])
    is_whole = bool(costs.sum() <= size and len(sources) <= max(1, size // _OPENING_BYTES))
    takes = _take_all(sources, config) if is_whole else _probe(sources, costs, config, size, reach)
    grouped_by, labels = _grouping(sources, config)
    tables, misses_ends = [pa.RecordBatch.from_pylist([], _SCHEMA)], False
    for take in takes:
        misses_ends |= take.misses_end
        for documents in take.batches:
            tables += _rows(documents, config, labels.get(take.source, ""), take.weight)
    rows = pa.concat_batches(tables)
    return Sample(
        Ragged.from_arrow(rows["text"]),
        rows["group"].dictionary_encode(),
        rows["weight"].to_numpy(),
        rows["scale"].to_numpy(),
        grouped_by,
        is_whole,
        misses_ends,
    )


def _grouping(sources: Sequence[Source], config: Config) -> tuple[str | None, dict[Source, str]]:
    """Return what the groups are and, unless records name their own, each file's group."""
    inputs = {source: source.input for source in sources}
    if config.input.group_by:
        return config.input.group_by, {}
    if config.input.group_by_input or len(set(inputs.values())) > 1:
        return "input", inputs
    if 1 < len(sources) <= _MOST_FILES_AS_GROUPS:
        return "file", {source: source.name for source in sources}
    return None, {}


def _reading(config: Config, output: Output) -> Reading:
    settings = msgspec.structs.replace(config.input, keep_columns=())
    return Reading(Config(settings, dna=config.dna, output=output))


def _take_all(sources: Sequence[Source], config: Config) -> Iterator[_Take]:
    reading = _reading(config, Output())
    for source in sources:
        batches = read(Extent(source), reading)
        yield _Take(source, [_plain(batch.documents, config) for batch in batches])


def _probe(
    sources: Sequence[Source], costs: np.ndarray, config: Config, size: int, reach: int
) -> Iterator[_Take]:
    reading = _reading(config, Output(shard_mb=_PROBE_BYTES / 2**20))  # So that blocks are small.
    probes, stands_for = _allot(costs, size)
    for number in np.flatnonzero(probes).tolist():
        source, count, cost = sources[number], int(probes[number]), int(costs[number])
        if has_ranges(source, reading):
            stretch, blocks = cost, _blocks_by_seeking(source, reading, count)
        else:
            stretch = min(cost, max(reach, size) * count // int(probes.sum()))
            blocks = _blocks_in_passing(source, reading, count, stretch)
        batches = [_opening(_plain(block, config), source, config) for block in blocks]
        taken = sum(batch["text"].nbytes for batch in batches)
        misses_end = cost > max(stretch, _PROBE_BYTES)
        yield _Take(source, batches, stands_for[number] / max(1, taken), misses_end)


def _allot(costs: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return how many probes each file gets, and how many bytes they stand for."""
    probes = max(1, int(size // np.clip(costs.mean(), _OPENING_BYTES, _PROBE_BYTES)))
    spacing = max(1, costs.sum()) / probes
    counts = np.diff(np.round(np.cumsum(costs) / spacing), prepend=0).astype(int)
    if len(costs) <= probes // 2:  # Few enough for even the smallest to be looked at.
        return np.maximum(counts, 1), costs
    return counts, counts * spacing


def _blocks_by_seeking(source: Source, reading: Reading, count: int) -> Iterator[pa.RecordBatch]:
    step = reading.step(source)
    starts = sorted({source.size * probe // count // step * step for probe in range(count)})
    for start, end in itertools.pairwise([*starts, source.size]):
        # Lines are not counted, so the reader is only told whether there are any before.
        extent = Extent(source, start, end, lines_before=int(start > 0))
        yield from (batch.documents for batch in itertools.islice(read(extent, reading), 1))


def _blocks_in_passing(
    source: Source, reading: Reading, count: int, stretch: int
) -> Iterator[pa.RecordBatch]:
    part_bytes = reading.part_bytes(source)
    wanted = sorted({stretch * probe // count // part_bytes for probe in range(count)})
    for batch in read(Extent(source, wants_part=lambda part: part >= wanted[0]), reading):
        if batch.part >= wanted[0] and len(batch.documents):
            yield batch.documents
            if not (wanted := [part for part in wanted if part > batch.part]):
                return


def _plain(documents: pa.RecordBatch, config: Config) -> pa.RecordBatch:
    return as_plain_text(documents, config).append_column(_SCALE, pa.array(np.ones(len(documents))))


def _opening(documents: pa.RecordBatch, source: Source, config: Config) -> pa.RecordBatch:
    """Keep one probe's worth of text, and note by how much that cuts a document short."""
    texts = Ragged.from_arrow(documents["text"])
    end = min(len(texts.values), _PROBE_BYTES)
    while end < len(texts.values) and texts.values[end] & 0xC0 == 0x80:  # Inside a character.
        end += 1
    count = int(np.searchsorted(texts.offsets[:-1], end))
    kept = Ragged(texts.values[:end], np.minimum(texts.offsets[: count + 1], end))
    is_one_document = Reading(config).comes_whole(source)
    lengths = Task((source,)).cost if is_one_document else texts.lengths[:count]
    scales = np.maximum(lengths / np.maximum(kept.lengths, 1), 1)
    documents = with_texts(documents[:count], kept.to_strings())
    return documents.drop_columns(_SCALE).append_column(_SCALE, pa.array(scales))


def _rows(
    documents: pa.RecordBatch, config: Config, group: str, weight: float
) -> Iterator[pa.RecordBatch]:
    settings = row_settings(config)
    found: list[Rows] = []
    with_rows(documents, settings, found.append, Counter())
    (rows,) = found
    ones = np.ones(len(rows))
    groups = pc.fill_null(rows.labels[GROUP], "") if config.input.group_by else [group] * len(rows)
    for name, texts in rows.columns.items():
        scales = ones if settings.sentences or name == PAIR else rows.labels[_SCALE]
        yield pa.record_batch([texts.to_strings(), groups, ones * weight, scales], schema=_SCHEMA)
