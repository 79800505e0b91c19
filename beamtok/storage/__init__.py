"""Files by path or URL. The clients for URLs, and Beam, are imported only when one is opened."""

import re

from beamtok.storage.base import FileInfo, Store
from beamtok.storage.local import LocalStore, native, portable

__all__ = [
    "FileInfo",
    "Store",
    "absolute",
    "is_url",
    "join",
    "native",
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
    return path.rstrip("/") if is_url(path) else _LOCAL.absolute(path)


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def read(path: str) -> bytes | None:
    """Return a file's content, or None if there is no such file."""
    return store_for(path).read(path)


def write(path: str, content: bytes | memoryview) -> None:
    store_for(path).write(path, content)
