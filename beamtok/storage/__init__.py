"""Files by path or URL. The clients for URLs, and Beam, are imported only when one is opened."""

import functools
import re
from collections.abc import Sequence

from beamtok.storage import urls
from beamtok.storage.base import FileInfo, Store, read_only
from beamtok.storage.local import LocalStore, native, portable

__all__ = [
    "FileInfo",
    "Store",
    "absolute",
    "check_writable",
    "is_url",
    "join",
    "native",
    "pinned",
    "portable",
    "read",
    "store_for",
    "write",
]

_LOCAL = LocalStore()


def is_url(path: str) -> bool:
    return bool(re.match(r"[a-z][a-z0-9+.-]+://", path))


def store_for(path: str) -> Store:
    if not is_url(path):
        return _LOCAL
    from beamtok.storage.remote import store_at

    return store_at(path)


def absolute(path: str) -> str:
    if not is_url(path):
        return _LOCAL.absolute(path)
    return (urls.packed(path) if urls.is_web(path) else path).rstrip("/")


def pinned(paths: Sequence[str]) -> list[str]:
    """Return paths whose content stays as it is now, as far as their stores can see to that."""
    pin = functools.cache(lambda path: store_for(path).pin(path))

    def on_hub(path: str) -> str:  # All paths in one repository get the same commit.
        place = urls.HubPath.parse(path)
        return absolute(join(pin(path.removesuffix(place.inside).rstrip("/")), place.inside))

    return [
        on_hub(path) if urls.is_hub(path) else pin(path) if urls.is_web(path) else path
        for path in paths
    ]


def check_writable(path: str) -> None:
    if urls.is_web(path) or urls.is_hub(path):
        raise read_only(path)


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def read(path: str) -> bytes | None:
    """Return a file's content, or None if there is no such file."""
    return store_for(path).read(path)


def write(path: str, content: bytes | memoryview) -> None:
    store_for(path).write(path, content)
