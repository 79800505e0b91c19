"""Exact token counts for a whole corpus, from its saved word counts."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from beamtok.arrays import Int64s
from beamtok.tokenizers.batches import available_cores
from beamtok.tokenizers.bpe import Bpe
from beamtok.tokenizers.counts import WordCounts
from beamtok.work.counting import GROUP_COLUMN, by_group
from beamtok.work.mixing import CountsFile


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
            total.bytes += part.bytes
            total.tokens += part.tokens
    return total


def _of_file(model: Bpe, file: CountsFile) -> Census:
    census = Census(np.zeros(len(model.tokens), np.int64))
    for table in file.tables():
        counts = WordCounts.from_arrow(table)
        ids = model.encode_words(counts.words)
        np.add.at(census.occurrences, ids.values, np.repeat(counts.counts, ids.lengths))
        sizes, tokens = counts.counts * counts.words.lengths, counts.counts * ids.lengths
        for group, rows in by_group(table, GROUP_COLUMN).items():
            census.bytes[group or ""] += int(sizes[rows].sum())  # None selects all rows.
            census.tokens[group or ""] += int(tokens[rows].sum())
    return census
