"""Making many requests to a store at once, since each of them mostly waits."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

_THREADS = 10  # As many as the stores' clients keep connections.


def overlapped[Item, Result](
    request: Callable[[Item], Result], items: Iterable[Item], place: str
) -> Iterator[Result]:
    """Like `map`. If `place` is a URL, a few requests run ahead, but never more."""
    if "://" not in place:
        yield from map(request, items)
        return
    with ThreadPoolExecutor(_THREADS) as pool:
        yield from pool.map(request, items, buffersize=_THREADS)
