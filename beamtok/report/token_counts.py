"""How many tokens text needs, by group, by size of vocabulary and by row, and which it uses."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.compute as pc

from beamtok.arrays import Flags, Int32s, Int64s
from beamtok.counts.saved import CountsFile
from beamtok.ragged import Ragged, offsets_of
from beamtok.report.figures import RARE_BELOW, Compression, RowLengths, Selection, Token, Usage
from beamtok.report.reach import unreachable
from beamtok.report.sampling import Floats, Sample
from beamtok.report.vocabulary import Vocabulary
from beamtok.threads import available_cores
from beamtok.tokenizers.models.bpe import Bpe

_PERCENTILES = (50, 90, 99, 100)
_STEPS = (1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)  # Closest where the curve bends.
_SHOWN = 24
_RANKS = 48


@dataclasses.dataclass
class Census:
    occurrences: Int64s  # Of each id.
    bytes: Counter[str] = dataclasses.field(default_factory=Counter)  # Normalized, by group.
    tokens: Counter[str] = dataclasses.field(default_factory=Counter)


def take_census(model: Bpe, files: Sequence[CountsFile]) -> Census:
    """Encode each distinct word once. The words must have been split as the model splits them."""
    total = Census(np.zeros(len(model.tokens), np.int64))
    with ThreadPoolExecutor(available_cores()) as pool:
        for part in pool.map(functools.partial(_of_file, model), files):
            total.occurrences += part.occurrences
            total.bytes.update(part.bytes)
            total.tokens.update(part.tokens)
    return total


def _of_file(model: Bpe, file: CountsFile) -> Census:
    census = Census(np.zeros(len(model.tokens), np.int64))
    for counts, groups in file.with_groups():
        ids = model.encode_words(counts.words)
        np.add.at(census.occurrences, ids.values, np.repeat(counts.counts, ids.lengths))
        census.bytes.update(groups.totals(counts.counts * counts.words.lengths))
        census.tokens.update(groups.totals(counts.counts * ids.lengths))
    return census


@dataclasses.dataclass(frozen=True)
class Pieces:
    """The sample as a model's pattern splits it. No token crosses from one piece to the next."""

    distinct: Ragged
    occurrences: Floats  # Of each distinct piece, in proportion to the whole corpus.
    by_row: Int32s
    at_marks_by_row: Int32s

    @classmethod
    def of(cls, model: Bpe, sample: Sample) -> Pieces:
        pieces, rows = model.words(sample.texts)
        numbered = pieces.to_strings().dictionary_encode()
        numbers = numbered.indices.to_numpy()
        at_mark = pc.match_substring_regex(numbered.dictionary, r"^\p{M}").to_numpy(False)
        return cls(
            Ragged.from_arrow(numbered.dictionary),
            np.bincount(numbers, np.repeat(sample.weights, np.diff(rows))).astype(np.float64),
            np.diff(rows),
            np.diff(offsets_of(at_mark[numbers])[rows]),
        )


def compression(
    sample: Sample, ids: Ragged, pieces: Pieces | None, census: Census | None
) -> tuple[Compression, dict[str, Compression]]:
    """Return the figures overall and by group. A census gives the bytes per token, if there is one."""
    tokens, words = sample.totals(ids.lengths), sample.totals(_words_by_row(sample.texts))
    all_bytes = census.bytes if census else sample.totals(sample.texts.lengths)
    all_tokens = census.tokens if census else tokens
    split = sample.totals(pieces.by_row) if pieces else Counter()
    at_marks = sample.totals(pieces.at_marks_by_row) if pieces else Counter()

    def of(groups: Collection[str]) -> Compression:
        def ratio(above: Counter[str], below: Counter[str]) -> float | None:
            divisor = sum(below[group] for group in groups)
            return sum(above[group] for group in groups) / divisor if above and divisor else None

        return Compression(
            bytes_per_token=ratio(all_bytes, all_tokens) or 0.0,
            tokens_per_word=ratio(tokens, words),
            pieces_per_word=ratio(split, words),
            cut_at_marks=ratio(at_marks, split),
        )

    return of(all_bytes), {group: of([group]) for group, _ in all_bytes.most_common()}


def by_vocab_size(
    model: Bpe, sample: Sample, pieces: Pieces, landmarks: Collection[int]
) -> list[tuple[int, float]]:
    """Return bytes per token at several sizes, by leaving out the last merges.

    `landmarks` are numbers of merges after which the curve may bend anew, as an extension's does.
    """
    merges, text_bytes = model.merges, float(sample.weights @ sample.texts.lengths)
    bounds = sorted({0, len(merges), *(count for count in landmarks if count < len(merges))})
    stops = {
        low + round(step * (high - low))
        for low, high in itertools.pairwise(bounds)
        for step in _STEPS
    }
    first_merges = np.unique(merges.results, return_index=True)[1]  # A token may have several.
    points, ids = {}, None
    for stop in sorted({0, *stops}):
        earlier = merges.take(slice(stop))
        if ids is None or model.characters:
            ids = dataclasses.replace(model, merges=earlier).encode_words(pieces.distinct)
        else:  # Merges go by rank, so these carry on from where the last stop left off.
            ids = earlier.apply(ids)
        size = len(model.tokens) - int(np.count_nonzero(first_merges >= stop))
        points[size] = text_bytes / max(1.0, float(pieces.occurrences @ ids.lengths))
    return list(points.items())


def row_lengths(sample: Sample, ids: Ragged, special_tokens: int) -> RowLengths:
    if not len(ids):
        return RowLengths(0.0, dict.fromkeys(_PERCENTILES, 0), {})
    lengths = np.round(ids.lengths * sample.scales) + special_tokens
    weights = sample.weights / sample.scales  # Half of a document counts as half a row.
    values = np.percentile(lengths, _PERCENTILES, weights=weights, method="inverted_cdf")
    powers = np.ceil(np.log2(np.maximum(lengths, 1))).astype(int)
    shares = np.bincount(powers, weights) / weights.sum()
    return RowLengths(
        mean=float(np.average(lengths, weights=weights)),
        percentiles=dict(zip(_PERCENTILES, map(int, values), strict=True)),
        histogram={2**power: float(shares[power]) for power in range(powers.min(), len(shares))},
    )


def _words_by_row(texts: Ragged) -> Int32s:
    in_word = texts.values > ord(" ")
    continues = np.append(False, in_word)
    continues[texts.offsets] = False
    return np.diff(offsets_of(in_word & ~continues[:-1])[texts.offsets])


def usage(vocabulary: Vocabulary, occurrences: Int64s) -> Usage:
    """Special tokens are never called unused or rare, as text is not meant to produce them."""
    ranked = np.argsort(-occurrences, kind="stable")[: np.count_nonzero(occurrences)]
    ranks = np.unique(np.geomspace(1, len(ranked) or 1, _RANKS).round().astype(int))[: len(ranked)]
    engine, total = vocabulary.engine, int(occurrences.sum())

    def tokens(ids: np.ndarray) -> list[Token]:
        return [Token(each, engine.piece(each), int(occurrences[each])) for each in ids.tolist()]

    def selection(chosen: Flags) -> Selection:
        ids = np.flatnonzero(chosen & vocabulary.is_ordinary)
        spread = ids[:: len(ids) // _SHOWN + 1]
        return Selection(len(ids), int(occurrences[ids].sum()) / max(1, total), tokens(spread))

    return Usage(
        tokens=total,
        by_rank=[(rank, int(occurrences[ranked[rank - 1]])) for rank in ranks.tolist()],
        commonest=tokens(ranked[:_SHOWN]),
        unused=selection(occurrences == 0),
        rare=selection((occurrences > 0) & (occurrences < RARE_BELOW)),
        partial=selection(vocabulary.is_partial),
        superwords=selection(vocabulary.is_superword),
        unreachable=selection(unreachable(vocabulary, occurrences == 0)),
    )


def is_text(spelling: bytes) -> bool:
    return spelling.decode(errors="ignore").encode() == spelling
