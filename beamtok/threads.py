"""Working through texts a batch at a time, on one core or on several."""

import contextlib
import itertools
import os
import random
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from beamtok.errors import BadRows
from beamtok.ragged import BATCH_BYTES, Ragged

_Result = TypeVar("_Result")
_WORTH_A_THREAD = 1 << 18  # Bytes.


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_batches(
    function: Callable[[Ragged], _Result], texts: Ragged, threads: int | None = 1
) -> Iterator[_Result]:
    """Apply a function to runs of rows, in order. With `threads` None, use all cores."""

    def apply(first_row: int, batch: Ragged) -> _Result:
        with BadRows.among(range(first_row, len(texts))):
            return function(batch)

    threads = threads or available_cores()
    size_for_threads = max(len(texts.values) // (4 * threads), _WORTH_A_THREAD)
    batches = list(
        texts.batches(BATCH_BYTES if threads == 1 else min(BATCH_BYTES, size_for_threads))
    )
    first_rows = itertools.accumulate(map(len, batches), initial=0)
    if min(threads, len(batches)) == 1:
        yield from map(apply, first_rows, batches)
    else:
        with ThreadPoolExecutor(threads) as pool:
            yield from pool.map(apply, first_rows, batches)


@contextlib.contextmanager
def confined_to(cores: int) -> Iterator[None]:
    """Keep the threads that start in this block on `cores` cores, where the system allows that."""
    if cores >= available_cores() or not hasattr(os, "sched_setaffinity"):
        yield
        return
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, random.sample(sorted(allowed), cores))  # Other jobs may do the same.
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
