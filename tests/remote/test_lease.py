import contextlib
import itertools
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from beamtok import BeamtokError, pipelines, storage
from beamtok.dataset.lock import LOCK, FolderBusy, Lease
from tests.dataset.test_lock import Rules, winners

pytestmark = [
    pytest.mark.skipif("BEAMTOK_CLOUD" not in os.environ, reason="run by `make test-cloud`"),
    pytest.mark.usefixtures("brisk"),
]


def writes(server):
    return sum(method == "PUT" for method, _, _ in server.requests)


class TestInStores(Rules):
    @pytest.fixture
    def folder(self, bucket, monkeypatch):
        monkeypatch.setattr("beamtok.dataset.lock._SILENT_BEATS", 6)
        return f"{bucket}/out"


@pytest.mark.parametrize("delayed", range(6))
def test_one_rival_wins_whichever_request_is_delayed(delayed, s3, s3_server):
    numbers = itertools.count()
    s3_server.fault = lambda *_: next(numbers) == delayed and time.sleep(0.3)
    [winner] = winners([Lease(s3, "first"), Lease(s3, "second")])
    winner.check()


def test_of_two_commands_one_publishes_although_a_write_is_delayed(s3, s3_server, sample, command):
    claims, both, one_ended = itertools.count(), threading.Barrier(2, timeout=60), threading.Event()

    def fault(method, path):
        if method == "PUT" and path.endswith(LOCK) and next(claims) < 2:
            time.sleep(both.wait())  # Both have found the folder free. One comes a second late.
        elif method == "PUT" and path.endswith("/_manifest.json"):
            one_ended.wait(60)

    s3_server.fault = fault
    runs = [command("prepare", sample / name, "-o", s3) for name in ("hindi.txt", "stories.txt")]
    while all(run.poll() is None for run in runs):
        time.sleep(0.05)
    one_ended.set()
    assert sorted(run.wait() for run in runs) == [0, 1]
    assert "Another beamtok run" in "".join(run.stderr.read() for run in runs)
    assert pipelines.verify(s3).ok


def test_a_takeover_cannot_slip_in_during_a_check(s3, s3_server):
    def take_over(method, path):
        if method == "PUT":
            s3_server.fault = lambda *_: None
            Lease(s3, "second").acquire()

    (first := Lease(s3, "first")).acquire()
    s3_server.fault = take_over
    with pytest.raises(FolderBusy):
        first.check()


def test_a_delayed_heartbeat_does_not_undo_a_release(s3, s3_server):
    beating, released = threading.Event(), threading.Event()

    def delay(method, path):
        if method == "PUT" and not beating.is_set():
            beating.set()
            released.wait(10)

    (first := Lease(s3, "first")).acquire()
    with first.held():
        s3_server.fault = delay
        assert beating.wait(10)
        first.release()
        content = storage.read(f"{s3}/{LOCK}")
        released.set()
        time.sleep(0.2)
        assert storage.read(f"{s3}/{LOCK}") == content
    s3_server.requests.clear()
    Lease(s3, "second").acquire()
    assert len(s3_server.requests) < 10


def test_a_write_whose_answer_is_lost_does_not_lose_the_lease(s3, s3_server):
    lease = Lease(s3, "first")
    for step in (lease.acquire, lease.check, lease.release):
        faults = iter(["answer lost"])
        s3_server.fault = lambda method, _, faults=faults: method == "PUT" and next(faults, None)
        step()
        assert next(faults, None) is None
    lease.check()


def test_a_minute_of_refused_writes_does_not_hand_the_folder_to_a_rival(bucket, server):
    (first := Lease(bucket, "first")).acquire()
    with first.held():
        end = time.monotonic() + 0.6
        server.fault = lambda method, _: method != "GET" and time.monotonic() < end and 503
        with pytest.raises(FolderBusy):
            Lease(bucket, "second").acquire()
        first.check()


def test_many_workers_write_about_as_often_as_one(s3, s3_server, monkeypatch):
    monkeypatch.setattr("beamtok.dataset.lock._BEAT_SECONDS", 0.5)

    def work(number):
        time.sleep(number / 40)
        # Unequal leases have a heartbeat each, as processes do.
        with Lease(s3 + "/" * number, "first").held():
            time.sleep(1.5)

    Lease(s3, "first").acquire()
    s3_server.requests.clear()
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(work, range(20)))
    assert 0 < writes(s3_server) < len(s3_server.requests) / 4


def test_nested_steps_share_a_heartbeat_that_ends_with_them(s3, s3_server):
    def hearts():
        return sum("_keep_beating" in thread.name for thread in threading.enumerate())

    (lease := Lease(s3, "first")).acquire()
    with contextlib.ExitStack() as steps:
        for _ in range(10):
            steps.enter_context(lease.held())
        assert hearts() == 1
    time.sleep(0.3)
    assert hearts() == 0


@pytest.mark.parametrize("header", ["HTTP_IF_MATCH", "HTTP_IF_NONE_MATCH"])
@pytest.mark.parametrize("refuses", [False, True])
def test_a_store_without_conditional_writes_is_an_error(header, refuses, s3, gateway):
    gateway(lambda environ: environ.pop(header, None) and refuses and (501, "NotImplemented"))
    with pytest.raises(BeamtokError, match="lacks conditional writes"):
        Lease(s3, "first").acquire()


def test_release_does_not_raise(s3, s3_server):
    (lease := Lease(s3, "first")).acquire()
    s3_server.fault = lambda *_: 403
    lease.release()
