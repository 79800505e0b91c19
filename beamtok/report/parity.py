"""What the same text costs in each language."""

from collections.abc import Collection, Mapping

import numpy as np

from beamtok.errors import BadRows, InputError
from beamtok.ragged import Ragged
from beamtok.report.figures import LOSSY_ABOVE, ParallelText, Parity
from beamtok.threads import available_cores, map_batches
from beamtok.tokenizers.models.engine import Engine


def parallel_text(parallel: Mapping[str, Ragged]) -> ParallelText:
    sizes = {language: len(texts.values) for language, texts in parallel.items()}
    return ParallelText(rows=len(next(iter(parallel.values()))), bytes=sizes)


def parity(engine: Engine, parallel: Mapping[str, Ragged]) -> Parity:
    tokens, lost_shares = {}, {}
    for language, texts in parallel.items():
        count = unknown = dropped = 0
        try:
            for part in map_batches(
                lambda rows: engine.encode(rows, False), texts, available_cores()
            ):
                count += len(part.ids.values)
                unknown += part.losses["unknown_tokens"]
                dropped += part.losses["dropped_bytes"]
        except BadRows as error:
            row, reason = min(error.reasons.items())
            raise InputError(
                f"Cannot encode row {row + 1:,} of the parallel text in {language}: {reason}."
            ) from None
        tokens[language] = count
        lost_shares[language] = (unknown + dropped) / (count + dropped) if count else 1.0
    costs = {each: count for each, count in tokens.items() if lost_shares[each] <= LOSSY_ABOVE}
    cheapest = min(costs.values(), default=1)
    relative = {language: count / cheapest for language, count in costs.items()}
    return Parity(tokens, lost_shares, relative, gini(costs.values()) if len(costs) > 1 else None)


def gini(costs: Collection[int]) -> float:
    """Half the mean difference between two costs, over their mean. It is 0 if all are equal."""
    ascending, count = np.sort([*costs]), len(costs)
    weights = 2 * np.arange(count) - count + 1
    return float(weights @ ascending / (count * ascending.sum()))
