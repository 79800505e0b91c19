"""Where compiled kernels and derived tables are kept between runs.

An entry is one file: a checksum of its key and content, then the content. It is written aside and
renamed, so writers need no lock, and a file that is damaged or misplaced counts as missing.
"""

import atexit
import contextlib
import functools
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import platformdirs
import regex
import xxhash

from beamtok import storage

_PACKAGE = Path(__file__).parent
_CHECKSUM_BYTES = 16


@functools.cache
def cache_folder(subpackage: str) -> Path:
    """Return a writable folder that is only ever used by this version of a subpackage's source."""
    version = xxhash.xxh3_64()
    for source in sorted((_PACKAGE / subpackage).rglob("*")):
        if source.suffix in (".py", ".txt"):
            version.update(source.read_bytes())
    root = os.environ.get("BEAMTOK_CACHE_DIR") or platformdirs.user_cache_dir("beamtok")
    folder = Path(root, f"{Path(subpackage).name}-{version.hexdigest()}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:  # Cluster workers often have no writable home.
        folder = Path(tempfile.mkdtemp(prefix="beamtok-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


class CacheEntry:
    """`depends_on` is all that decides the content, besides Python and the subpackage's source."""

    def __init__(self, subpackage: str, name: str, depends_on: Sequence[object]) -> None:
        self._key = ascii([name, sys.version, np.__version__, *depends_on]).encode()
        self._path = cache_folder(subpackage) / f"{name}-{xxhash.xxh3_128_hexdigest(self._key)}"

    def read(self) -> bytes | None:
        try:
            stored = self._path.read_bytes()
        except OSError:
            return None
        content = stored[_CHECKSUM_BYTES:]
        return content if stored[:_CHECKSUM_BYTES] == self._checksum(content) else None

    def write(self, content: bytes) -> None:
        with contextlib.suppress(OSError):  # A full disk only costs the next run some time.
            storage.write(str(self._path), self._checksum(content) + content)

    def _checksum(self, content: bytes) -> bytes:
        return xxhash.xxh3_128_digest(self._key + content)


def cached_tables(key: str, build: Callable[[], Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Keep tables of character properties, which take longer to derive than a small job to run."""
    depends_on = [key, regex.__version__, cache_folder("kernels").name]
    entry = CacheEntry("tokenizers", "tables", depends_on)
    if content := entry.read():
        return list(np.load(io.BytesIO(content)).values())
    tables, archive = list(build()), io.BytesIO()
    np.savez_compressed(archive, *tables)
    entry.write(archive.getvalue())
    return tables
