"""Where compiled kernels and derived tables are kept between runs."""

import atexit
import functools
import os
import shutil
import tempfile
from pathlib import Path

import platformdirs
import xxhash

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
