"""The lease on a disk. tests/remote/test_lease.py runs `Rules` on the object stores too."""

import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from beamtok import storage
from beamtok.dataset.lock import LOCK, FolderBusy, Lease

STEP = """
import sys
from beamtok.dataset.lock import Lease
with Lease(sys.argv[1], "first").held():
    print(flush=True)
    sys.stdin.read()
"""


def winners(leases):
    """Let all start at once, and keep those that get in inside until every one has tried."""
    together = threading.Barrier(len(leases), timeout=30)

    def wins(lease):
        together.wait()
        try:
            lease.acquire()
            with lease.held():
                together.wait()
                return True
        except FolderBusy:
            together.wait()
            return False

    with ThreadPoolExecutor(len(leases)) as pool:
        return [lease for lease, won in zip(leases, pool.map(wins, leases), strict=True) if won]


def assert_shut_out(lease):
    with pytest.raises(FolderBusy):
        lease.check()
    with pytest.raises(FolderBusy), lease.held():
        pass


class Rules:
    @pytest.fixture
    def first(self, folder):
        (lease := Lease(folder, "first")).acquire()
        return lease

    @pytest.fixture
    def second(self, folder):
        return Lease(folder, "second")

    def test_a_live_job_keeps_others_out(self, first, second):
        with first.held():
            with pickle.loads(pickle.dumps(first)).held():
                first.acquire()
            with pytest.raises(FolderBusy):
                second.acquire()
            second.release()
            assert_shut_out(second)
            first.check()

    def test_a_folder_that_was_never_acquired_is_not_held(self, second):
        second.release()
        assert_shut_out(second)

    @pytest.mark.parametrize("left", [None, b"", b"0123abcd", b"\xff\x00", b"[1]", b"{}"])
    def test_one_of_many_rivals_wins_whatever_file_was_left(self, folder, left):
        if left is not None:
            storage.write(f"{folder}/{LOCK}", left)
        [winner] = winners([Lease(folder, f"job {number}") for number in range(4)])
        winner.check()

    def test_all_processes_of_a_job_may_acquire_and_check_at_once(self, second):
        assert len(winners([second] * 4)) == 4
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(Lease.check, [second] * 8))

    def test_a_job_that_failed_is_taken_over_and_cannot_publish(self, first, second):
        with pytest.raises(ZeroDivisionError), first.held():
            raise ZeroDivisionError
        second.acquire()
        assert_shut_out(first)
        first.release()
        second.check()
        second.release()
        assert_shut_out(first)

    def test_a_release_lets_the_next_in_while_a_step_is_still_inside(self, first, second):
        with first.held():
            first.release()
            first.release()
            time.sleep(0.2)
            second.acquire()
            assert_shut_out(first)

    def test_a_step_that_is_retried_after_the_release_is_protected_again(self, first, second):
        first.release()
        with first.held():
            first.check()
            with pytest.raises(FolderBusy):
                second.acquire()


class TestOnDisk(Rules):
    @pytest.fixture
    def folder(self, tmp_path):
        return str(tmp_path / "out [1]")

    def test_no_rival_gets_in_between_acquire_and_held(self, first, second):
        with pytest.raises(FolderBusy):
            second.acquire()
        with first.held():
            first.check()

    def test_a_job_that_never_comes_to_held_lets_go(self, folder, second, monkeypatch):
        monkeypatch.setattr("beamtok.dataset.lock._GRACE_SECONDS", 0.01)
        Lease(folder, "first").acquire()
        time.sleep(0.3)
        second.acquire()

    def test_a_job_lives_until_its_last_process_is_killed(self, folder, first, second):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with first.held():
            steps = [subprocess.Popen([sys.executable, "-c", STEP, folder], **pipes) for _ in "ab"]
            assert all(step.stdout.readline() for step in steps)
        for step in steps:
            with step:
                with pytest.raises(FolderBusy):
                    second.acquire()
                step.kill()
        [winner] = winners([Lease(folder, f"job {number}") for number in range(4)])
        winner.release()
        assert [file.path for file in storage.store_for(folder).walk(folder)] == [
            f"{folder}/{LOCK}"
        ]

    def test_races_always_have_one_winner(self, folder):
        for race in range(100):
            assert len(winners([Lease(folder, f"{race} {number}") for number in range(4)])) == 1
