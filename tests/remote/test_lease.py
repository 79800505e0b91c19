import os
import time

import pytest

from beamtok import storage
from beamtok.dataset.lock import LOCK, FolderBusy, locked

pytestmark = pytest.mark.skipif(
    "BEAMTOK_CLOUD" not in os.environ, reason="run by `make test-cloud`"
)


def test_a_live_run_keeps_others_out(s3, monkeypatch):
    monkeypatch.setattr("beamtok.dataset.lock._BEAT_SECONDS", 0.1)
    monkeypatch.setattr("beamtok.dataset.lock._MISSED_BEATS", 1000)
    with locked(s3) as check:
        with pytest.raises(FolderBusy), locked(s3):
            pass
        check()
    assert storage.read(f"{s3}/{LOCK}") is None


def test_a_dead_run_does_not(s3, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    storage.write(f"{s3}/{LOCK}", b"left behind")
    with locked(s3):
        assert storage.read(f"{s3}/{LOCK}") != b"left behind"


def test_a_run_that_lost_its_lease_learns_so_and_leaves_the_new_one_alone(s3):
    with locked(s3) as check:
        storage.write(f"{s3}/{LOCK}", b"a later run")
        with pytest.raises(FolderBusy):
            check()
    assert storage.read(f"{s3}/{LOCK}") == b"a later run"
