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

from beamtok.arrays import Flags
from beamtok.configs.schema import Config
from beamtok.ragged import Ragged, owners
from beamtok.readers.documents import GROUP, PAIR, Batch, FileTask, ReadOptions
from beamtok.readers.listing.sources import Source
from beamtok.readers.plan import Task
from beamtok.readers.read import read
from beamtok.report.probing import PROBE_BYTES, can_seek, probe_file
from beamtok.rows.preparing import as_plain_text, row_settings, text_columns, text_rows, with_texts
from beamtok.rows.selection import meets_conditions, whole_documents

Floats = NDArray[np.float64]

_OPENING_BYTES = 8 << 10  # Opening a file costs about as much as studying this much text.
_MOST_UNPACKED = 8  # Samples' worth of text, in files that seemed to fit one.
_MOST_OVERHEAD = 32  # Samples' worth of files' first records, which can only be read whole.
_MOST_FILES_AS_GROUPS = 12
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
    refused_rows: int = 0

    def without(self, rows: Sequence[int]) -> Sample:
        kept = np.delete(np.arange(len(self.texts)), rows)
        return dataclasses.replace(
            self,
            texts=self.texts.take(kept),
            groups=self.groups.take(kept),
            weights=self.weights[kept],
            scales=self.scales[kept],
            refused_rows=self.refused_rows + len(rows),
        )

    def totals(self, by_row: np.ndarray) -> Counter[str]:
        """Add up a figure for each group, in proportion to the whole corpus."""
        sums = np.bincount(self.groups.indices.to_numpy(), by_row * self.weights)
        return Counter(dict(zip(self.groups.dictionary.to_pylist(), sums.tolist(), strict=False)))


class _Excerpt(NamedTuple):
    """Some documents of one file, as plain text. Weights and scales are as in a Sample."""

    source: Source
    documents: pa.RecordBatch
    scales: Floats
    wanted: Flags  # Those that `--where` keeps.
    weight: float = 1.0


def draw_sample(sources: Sequence[Source], config: Config, size: int, reach: int) -> Sample:
    """Take about `size` bytes, evenly spaced.

    Files that can only be read from their start are together read no further than `reach` bytes.
    """
    costs = np.array([Task((source,)).cost for source in sources])
    settings = msgspec.structs.replace(config.input, keep_columns=())
    options = ReadOptions(Config(settings, dna=config.dna))
    seems_small = bool(costs.sum() <= size and len(sources) <= max(1, size // _OPENING_BYTES))
    excerpts = _read_all(sources, options, _MOST_UNPACKED * size) if seems_small else None
    is_whole, misses_ends = excerpts is not None and not config.needs_survey, False
    if excerpts is None:
        if seems_small:  # They unpack to far more than is usual.
            costs = costs * -(-_MOST_UNPACKED * size // costs.sum())
        excerpts, misses_ends = _probe(sources, costs, options, size, reach)
    grouped_by, labels = _grouping(sources, config)
    tables = [
        rows for each in excerpts for rows in _rows(each, config, labels.get(each.source, ""))
    ]
    rows = pa.concat_batches([pa.RecordBatch.from_pylist([], _SCHEMA), *tables])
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


def _read_all(sources: Sequence[Source], options: ReadOptions, most: int) -> list[_Excerpt] | None:
    """Give up beyond `most` bytes of text."""
    excerpts = []
    for source in sources:
        for batch in read(FileTask(source), options):
            if (most := most - _text_bytes(batch.documents)) < 0:
                return None
            documents = as_plain_text(batch.documents, options.config)
            wanted = _wanted(batch.documents, options)
            excerpts.append(_Excerpt(source, documents, np.ones(len(documents)), wanted))
    return excerpts


def _probe(
    sources: Sequence[Source], costs: np.ndarray, options: ReadOptions, size: int, reach: int
) -> tuple[list[_Excerpt], bool]:
    """Also tell whether the end of some file was out of reach."""
    probes, stands_for = _probes_by_file(costs, size)
    by_file, overhead, misses_ends, all_probes = {}, 0, False, int(probes.sum())
    # In random order, so that the files read are spread evenly even if the budget runs out.
    for number in np.random.default_rng(0).permutation(np.flatnonzero(probes)).tolist():
        source, count, cost = sources[number], int(probes[number]), int(costs[number])
        if overhead > _MOST_OVERHEAD * size and source.format != "text":
            misses_ends = True
            continue
        searched = cost
        if not can_seek(source, options):
            searched = min(cost, max(reach, size) * count // all_probes)
        misses_ends |= cost > max(searched, PROBE_BYTES)
        openings, wanted = [], []
        are_cut: list[bool] = []
        for documents, is_cut in probe_file(source, options, count, searched):
            overhead += 0 if are_cut or source.format == "text" else _text_bytes(documents)
            whole_length = cost if options.comes_whole(source) else None
            openings.append(_opening(as_plain_text(documents, options.config), whole_length))
            are_cut.append(is_cut)
            wanted.append(_wanted(documents, options))
        weight = stands_for[number] / max(1, sum(_text_bytes(each) for each, _ in openings))
        by_file[number] = [
            _Excerpt(source, documents, np.maximum(scales, least), flags[: len(documents)], weight)
            for (documents, scales), least, flags in zip(
                openings, _least_scales(are_cut, cost), wanted, strict=True
            )
        ]
    return [each for number in sorted(by_file) for each in by_file[number]], misses_ends


def _wanted(documents: pa.RecordBatch, options: ReadOptions) -> Flags:
    if not options.config.input.where:
        return np.ones(len(documents), bool)
    [whole] = whole_documents([Batch(0, documents, [])])
    return whole.by_row(meets_conditions(whole.joined(), options))


def _probes_by_file(costs: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return how many probes each file gets, and how many bytes they stand for."""
    probes = max(1, int(size // np.clip(costs.mean(), _OPENING_BYTES, PROBE_BYTES)))
    spacing = max(1, costs.sum()) / probes
    counts = np.diff(np.round(np.cumsum(costs) / spacing), prepend=0).astype(int)
    if len(costs) <= probes // 2:  # Few enough for even the smallest to be looked at.
        return np.maximum(counts, 1), costs
    return counts, counts * spacing


def _text_bytes(documents: pa.RecordBatch) -> int:
    return sum(documents[name].nbytes for name in text_columns(documents))


def _opening(documents: pa.RecordBatch, length: int | None) -> tuple[pa.RecordBatch, Floats]:
    """Keep one probe's worth of text. Also return how many times as long each document was.

    `length` is the document's, if these are only a part of one.
    """
    before = Ragged.from_arrow(documents["text"]).lengths
    for name in text_columns(documents):
        kept = _first_probe(Ragged.from_arrow(documents[name]))
        documents = with_texts(documents[: len(kept)], kept.to_strings(), name)
    after = Ragged.from_arrow(documents["text"]).lengths
    return documents, (length or before[: len(after)]) / np.maximum(after, 1)


def _first_probe(texts: Ragged) -> Ragged:
    if len(texts.values) <= PROBE_BYTES:
        return texts
    end = PROBE_BYTES
    while end < len(texts.values) and texts.values[end] & 0xC0 == 0x80:  # Inside a character.
        end += 1
    count = int(np.searchsorted(texts.offsets[:-1], end))
    return Ragged(texts.values[:end].copy(), np.minimum(texts.offsets[: count + 1], end))


def _least_scales(are_cut: list[bool], size: int) -> Iterator[float]:
    """Take a line whose end was not seen to be as long as the run of probes that fell in it."""
    for is_cut, run in itertools.groupby(are_cut):
        count = len(list(run))
        yield from [max(1, size * count / len(are_cut) / PROBE_BYTES) if is_cut else 1] * count


def _rows(excerpt: _Excerpt, config: Config, group: str) -> Iterator[pa.RecordBatch]:
    settings = row_settings(config)
    rows, by_document = text_rows(excerpt.documents.filter(excerpt.wanted), settings)
    ones = np.ones(len(rows))
    groups = pc.fill_null(rows.labels[GROUP], "") if config.input.group_by else [group] * len(rows)
    for name, texts in rows.columns.items():
        scales = excerpt.scales[excerpt.wanted][owners(by_document)]
        scales = ones if settings.sentences or name == PAIR else scales
        yield pa.record_batch([texts.to_strings(), groups, ones * excerpt.weight, scales], _SCHEMA)
