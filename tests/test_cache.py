"""Whatever happens to a cache file, the next run gives the right result."""

import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import llvmlite
import numba
import numpy as np
import pytest

from beamtok import cache, storage
from beamtok.kernels import jit

PROGRAM = """
import logging
from beamtok.kernels.jit import kernel

@kernel
def double(number: int) -> int:
    return 2 * number

logging.basicConfig(level=logging.INFO)
print(double(21))
"""


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Use an empty cache, and return a function that lists it."""
    monkeypatch.setattr(cache, "cache_folder", lambda name: tmp_path / name)
    return lambda: sorted(path for path in tmp_path.rglob("*") if path.is_file())


@pytest.fixture
def compiles(files, monkeypatch):
    """Return a function that loads a kernel as a new process does, and tells if it was compiled."""

    def load():
        notices = []
        monkeypatch.setattr(jit, "_say_compiling", lambda: notices.append("compiling"))
        assert jit._compile.__wrapped__(double)(21) == 42
        return bool(notices)

    return load


def double(number: int) -> int:
    return 2 * number


def test_an_entry_that_is_cut_or_changed_at_any_byte_is_missing(files):
    entry = cache.CacheEntry("kernels", "name", [])
    entry.write(bytes(range(40)))
    assert entry.read() == bytes(range(40))
    (path,) = files()
    whole = path.read_bytes()
    for at, byte in enumerate(whole):
        for damaged in (whole[:at], whole[:at] + bytes([byte ^ 1]) + whole[at + 1 :], whole + b"0"):
            path.write_bytes(damaged)
            assert entry.read() is None


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda whole: whole[:-1], lambda whole: whole[:900] + bytes(99) + whole[999:]],
)
def test_a_damaged_kernel_is_compiled_again_and_stored(files, compiles, damage):
    assert compiles()
    (path,) = files()
    path.write_bytes(damage(path.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_damaged_tables_are_derived_again(files):
    assert cache.cached_tables("key", lambda: [np.arange(3)])[0].tolist() == [0, 1, 2]
    assert cache.cached_tables("key", pytest.fail)[0].tolist() == [0, 1, 2]
    (path,) = files()
    path.write_bytes(path.read_bytes()[:50])
    assert cache.cached_tables("key", lambda: [np.arange(2)])[0].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("owner", "name"), [(numba, "__version__"), (llvmlite, "__version__"), (sys, "version")]
)
def test_another_compiler_has_its_own_file_and_loads_no_other(
    files, compiles, monkeypatch, owner, name
):
    assert compiles()
    (first,) = files()
    monkeypatch.setattr(owner, name, "0.0.1")
    assert compiles()
    (second,) = set(files()) - {first}
    second.write_bytes(first.read_bytes())
    assert compiles()


def test_a_full_disk_does_not_stop_a_kernel(compiles, monkeypatch):
    def write(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(storage, "write", write)
    assert compiles()


def test_machines_that_share_a_folder_each_keep_their_own_code(tmp_path):
    def compiles_on(machine):
        variables = os.environ | {"BEAMTOK_CACHE_DIR": str(tmp_path)} | machine
        done = subprocess.run([sys.executable, "-c", PROGRAM], env=variables, capture_output=True)
        assert done.stdout == b"42\n", done.stderr
        return b"Compiling" in done.stderr

    fewer_features = {"NUMBA_CPU_FEATURES": ""}
    machines = [{}, fewer_features, fewer_features | {"NUMBA_CPU_NAME": "generic"}]
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(compiles_on, machines)) == [True] * 3
        assert len(list(tmp_path.glob("*/*"))) == 3
        assert list(pool.map(compiles_on, machines)) == [False] * 3
