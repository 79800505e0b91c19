"""Making many requests to a store at once, since each of them mostly waits."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_THREADS = 10  # As many as the stores' clients keep connections.


def overlapped(
    request: Callable[[_Item], _Result], items: Iterable[_Item], place: str
) -> Iterator[_Result]:
    """Like `map`. If `place` is a URL, a few requests run ahead, but never more."""
    if "://" not in place:
        yield from map(request, items)
        return
    with ThreadPoolExecutor(_THREADS) as pool:
        started = (pool.submit(request, item) for item in items)
        running = deque(itertools.islice(started, _THREADS))
        while running:
            yield running.popleft().result()
            running.extend(itertools.islice(started, 1))
