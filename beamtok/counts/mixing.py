"""Weighting folders and groups of counts before they are summed."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from beamtok.configs.schema import Config, Mixture
from beamtok.counts.saved import CountsFile, SavedCounts
from beamtok.dataset.recipe import Advance
from beamtok.errors import UsageError, suggestion
from beamtok.readers.listing.sources import Source
from beamtok.tokenizers.trainers.word_counts import WordCounts, sum_by_word

# All are by folder, and then by group, which is "" for text that has none.
Sizes = Mapping[str, Mapping[str, int]]
Weights = Mapping[str, Mapping[str, float]]
Factors = Mapping[str, Mapping[str, int]]

# Weighted text stays below 2 ** 60 bytes. That leaves room in 64 bits for the markers of words.
_TOTAL_BITS = 60
_RATIO_BITS = 24  # Far fewer than a float has, so that its rounding errors change no factor.
_LEAST_LIFT = 1e-100  # A low temperature must not round a group's weight to zero.
_MOST_NAMES_SHOWN = 20
_NEGLIGIBLE_SHARE = 0.01


def check_mixable(mixture: Mixture, counted_with: Sequence[Config], are_saved: bool) -> None:
    """Raise if there is only one body of text, so that the mixture would quietly do nothing."""
    if len(counted_with) > 1 or counted_with[0].input.is_grouped:
        return
    if mixture.has_parity:
        raise UsageError(
            "Parity needs to know each text's language. Count with --group-by FIELD or "
            "--group-by-input, or train on a folder of counts for each language."
        )
    if mixture.temperature != 1 or (mixture.weights and not are_saved):
        raise UsageError(
            "Weights and a temperature need groups. Count with --group-by FIELD or "
            "--group-by-input, or train on several folders of counts."
        )


def check_weighted_inputs(config: Config, sources: Sequence[Source]) -> None:
    """Check the weights before counting, where the groups are the INPUTs and so already known."""
    if config.input.group_by_input:
        choose_weights({"": {source.input: 1 for source in sources}}, {"": ()}, config.mixture)


def measure_groups(counts: CountsFile, advance: Advance) -> dict[str, int]:
    """Return the bytes of text that each group has in this file."""
    sizes: Counter[str] = Counter()
    for some, groups in counts.with_groups():
        sizes.update(groups.totals(some.counts * some.words.lengths))
    advance(counts.cost)
    return dict(sizes)


def choose_weights(sizes: Sizes, names: Mapping[str, Collection[str]], mixture: Mixture) -> Weights:
    """Multiply the folder's weight, the group's, and the temperature's lift.

    `names` are what each folder may be called in the mixture.
    """
    known = {name for folder in sizes for name in (*names[folder], *sizes[folder]) if name}
    if unknown := min(mixture.weights.keys() - known, default=None):
        too_many = f"There are {len(known):,}, such as {min(known, default='')}."
        advice = suggestion(unknown, known, too_many if len(known) > _MOST_NAMES_SHOWN else None)
        raise UsageError(f"There is no folder or group {unknown} to weight. {advice}")
    lifts = _lifts(sizes, mixture.temperature)

    def weight(folder: str, group: str) -> float:
        given = (mixture.weights.get(name, 1.0) for name in sorted({*names[folder], group}))
        return lifts[group or folder] * math.prod(given)

    weights = {
        folder: {group: weight(folder, group) for group in sizes[folder]} for folder in sizes
    }
    if any(sizes.values()) and not any(any(groups.values()) for groups in weights.values()):
        raise UsageError("The weights leave no text to train on. Raise one of them.")
    return weights


def by_name(weights: Weights, counts: Sequence[SavedCounts]) -> dict[str, float]:
    """Name each weight other than 1 for people: by its group, its folder, or both."""
    return {
        ":".join(filter(None, [saved.name if len(counts) > 1 else "", group])) or "no group": weight
        for saved in counts
        for group, weight in sorted(weights.get(saved.path, {}).items())
        if weight != 1
    }


def _lifts(sizes: Sizes, temperature: float) -> dict[str, float]:
    """Make each group's share proportional to its size to the power 1 / `temperature`.

    The largest keeps its size. A folder's text without a group is a group of its own.
    """
    totals: Counter[str] = Counter()
    for folder, groups in sizes.items():
        totals.update({group or folder: size for group, size in groups.items()})
    largest = max(totals.values(), default=1)
    power = 1 - 1 / temperature
    return {name: max((largest / size) ** power, _LEAST_LIFT) for name, size in totals.items()}


def whole_factors(weights: Weights, sizes: Sizes) -> Factors:
    """Turn weights into integers in the same proportions, as large as the sums allow.

    Sums of integers do not depend on their order. Whole multiples of the lightest weight stay
    exact, and only a weight of 0 becomes 0.
    """
    places = [(folder, group) for folder in weights for group in weights[folder]]
    given = np.array([weights[folder][group] for folder, group in places])
    if not given.any():
        return {}
    shares = np.where(given > 0, np.maximum(given / given.max(), 2.0**-_TOTAL_BITS), 0)
    fractions, exponents = np.frexp(shares / shares[given > 0].min())
    ratios = np.ldexp(np.round(np.ldexp(fractions, _RATIO_BITS)), exponents - _RATIO_BITS)
    total = math.fsum(ratios * [sizes[folder][group] for folder, group in places])
    scaled = np.ceil(np.ldexp(ratios, _TOTAL_BITS - math.frexp(total)[1]))
    factors: dict[str, dict[str, int]] = {folder: {} for folder in weights}
    for (folder, group), factor in zip(places, scaled.tolist(), strict=True):
        factors[folder][group] = int(factor)
    return factors


def usual_factor(factors: Factors, sizes: Sizes) -> int:
    """Return the lowest factor, but for those of text so light that it hardly bears on training."""
    groups = sorted(
        (factor, factor * sizes[folder][group])
        for folder in factors
        for group, factor in factors[folder].items()
    )
    negligible = _NEGLIGIBLE_SHARE * sum(size for _, size in groups)
    totals = zip(groups, itertools.accumulate(size for _, size in groups), strict=True)
    return next((factor for (factor, _), total in totals if total > negligible), 1)


def weigh(counts: CountsFile, factors: Factors, languages: Factors) -> WordCounts:
    """Sum a file's groups, unless they have the numbers of `languages`.

    Without any factors, the counts stay unweighted.
    """
    if not factors:
        return sum_by_word(some for some, _ in counts.with_groups())
    return sum_by_word(_weighted(counts, factors[counts.folder], languages.get(counts.folder)))


def _weighted(
    counts: CountsFile, factors: Mapping[str, int], languages: Mapping[str, int] | None
) -> Iterator[WordCounts]:
    for some, groups in counts.with_groups():
        names, numbers = groups.names.to_pylist(), None
        by_row = np.array([factors[name] for name in names])[groups.numbers]
        if languages is not None:
            numbers = np.array([languages.get(name, 0) for name in names], np.int32)[groups.numbers]
        weighted = WordCounts(some.words, some.counts * by_row, some.counts, numbers)
        yield weighted if by_row.all() else weighted.take(by_row > 0)
