"""Working through texts a batch at a time, on one core or on several."""

import contextlib
import itertools
import os
import random
from collections.abc import Callable, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor

from beamtok.errors import BadRows
from beamtok.ragged import BATCH_BYTES, Ragged

_WORTH_A_THREAD, _FITS_IN_CACHE = 1 << 18, 1 << 20  # Bytes.


def available_cores() -> int:
    return os.process_cpu_count() or 1


def batch_size(total: int, threads: int) -> int:
    if threads == 1:
        return _FITS_IN_CACHE
    return min(BATCH_BYTES, max(total // (4 * threads), _WORTH_A_THREAD))


def map_batches[Result](
    function: Callable[[Ragged], Result], texts: Ragged, threads: int = 1
) -> Iterator[Result]:
    """Apply a function to runs of rows, in order."""
    # In a job, smaller batches would have its threads wait more often for the GIL.
    size = BATCH_BYTES if threads == 1 else batch_size(len(texts.values), threads)
    return map_in_order(function, list(texts.batches(size)), threads)


def map_in_order[Batch: Sized, Result](
    function: Callable[[Batch], Result], batches: Sequence[Batch], threads: int
) -> Iterator[Result]:
    """Bad rows are numbered through all the batches."""

    def apply(first_row: int, batch: Batch) -> Result:
        with BadRows.among(range(first_row, first_row + len(batch))):
            return function(batch)

    first_rows = itertools.accumulate(map(len, batches), initial=0)
    if min(threads, len(batches)) == 1:
        yield from map(apply, first_rows, batches, strict=False)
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
