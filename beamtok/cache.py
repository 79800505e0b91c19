"""Where compiled kernels and derived tables are kept between runs."""

import atexit
import contextlib
import functools
import io
import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import platformdirs
import regex
import xxhash

from beamtok import storage

_PACKAGE = Path(__file__).parent


@functools.cache
def cache_folder(subpackage: str) -> Path:
    """Return a writable folder that is only ever used by this version of a subpackage's source."""
    version = xxhash.xxh3_64(os.environ.get("NUMBA_BOUNDSCHECK", "").encode())
    for source in sorted((_PACKAGE / subpackage).glob("*.*")):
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


def cached_tables(key: str, build: Callable[[], Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Keep tables of character properties, which take longer to derive than a small job to run."""
    name = xxhash.xxh3_128_hexdigest(
        ascii([key, regex.__version__, cache_folder("kernels").name]).encode()
    )
    path = cache_folder("tokenizers") / f"{name}.npz"
    with contextlib.suppress(OSError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
        return list(stored.values())
    tables, content = list(build()), io.BytesIO()
    np.savez_compressed(content, *tables)
    with contextlib.suppress(OSError):
        storage.write(str(path), content.getbuffer())
    return tables
