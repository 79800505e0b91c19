"""Exact token counts for a whole corpus, from its saved word counts."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from beamtok.arrays import Int64s
from beamtok.threads import available_cores
from beamtok.tokenizers.models.bpe import Bpe
from beamtok.work.counts_files import CountsFile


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
