"""Weighting folders and groups of counts before they are summed."""

import math
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa

from beamtok.configs.schema import Mixture
from beamtok.errors import UsageError, suggestion
from beamtok.tokenizers.counts import WordCounter, WordCounts
from beamtok.work.counts_files import CountsFile
from beamtok.work.job import Advance

# Both are by folder, and then by group, which is "" for text that has none.
Sizes = Mapping[str, Mapping[str, int]]
Weights = Mapping[str, Mapping[str, float]]

_ONE = 1 << 16  # Weighted counts are summed in fixed point, so that their order does not matter.
_MAX_BYTES = (1 << 62) // _ONE


def measure_groups(counts: CountsFile, advance: Advance) -> dict[str, int]:
    """Return the bytes of text that each group has in this file."""
    sizes: Counter[str] = Counter()
    for some, groups in counts.with_groups():
        sizes += groups.totals(some.counts * some.words.lengths)
    advance(counts.cost)
    return dict(sizes)


def choose_weights(sizes: Sizes, names: Mapping[str, Collection[str]], mixture: Mixture) -> Weights:
    """Multiply the folder's weight, the group's, and the temperature's lift.

    `names` are what each folder may be called in the mixture.
    """
    known = {name for folder in sizes for name in (*names[folder], *sizes[folder]) if name}
    if unknown := min(mixture.weights.keys() - known, default=None):
        raise UsageError(
            f"There is no folder or group {unknown} to weight. {suggestion(unknown, known)}"
        )
    lifts = _lifts(sizes, mixture.temperature)

    def weight(folder: str, group: str) -> float:
        given = (mixture.weights.get(name, 1.0) for name in sorted({*names[folder], group}))
        return lifts[group or folder] * math.prod(given)

    weights = {
        folder: {group: weight(folder, group) for group in sizes[folder]} for folder in sizes
    }
    total = sum(
        weights[folder][group] * size for folder in sizes for group, size in sizes[folder].items()
    )
    if total > _MAX_BYTES:
        raise UsageError(f"The weights make over {_MAX_BYTES:.0e} bytes of text. Scale them down.")
    if total < 1 and any(sizes.values()):
        raise UsageError("The weights leave no text to train on. Raise one of them.")
    return weights


def _lifts(sizes: Sizes, temperature: float) -> dict[str, float]:
    """Make each group's share proportional to its size to the power 1 / `temperature`.

    The largest keeps its size. A folder's text without a group is a group of its own.
    """
    totals: Counter[str] = Counter()
    for folder, groups in sizes.items():
        totals.update({group or folder: size for group, size in groups.items()})
    largest = max(totals.values(), default=1)
    return {name: (largest / size) ** (1 - 1 / temperature) for name, size in totals.items()}


def weigh(counts: CountsFile, weights: Weights) -> pa.RecordBatch:
    """Sum a file's groups, in fixed point. What has no weight weighs 1."""
    counter, own_weights = WordCounter(), weights.get(counts.folder, {})
    for some, groups in counts.with_groups():
        factors = np.array([round(own_weights.get(name, 1) * _ONE) for name in groups.names])
        counter.add(some.words, some.counts * factors[groups.numbers])
    return counter.drain().to_arrow()


def rounded(table: pa.RecordBatch) -> pa.RecordBatch:
    """Turn fixed-point sums into whole counts, and leave out the words that get none."""
    sums = WordCounts.from_arrow(table)
    whole = WordCounts(sums.words, (sums.counts + _ONE // 2) // _ONE)
    return whole.take(whole.counts > 0).to_arrow()
