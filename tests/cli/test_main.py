import errno
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import ANY

import pytest

from beamtok.cli.main import invoke
from beamtok.storage.local import LocalStore
from tests.corpora import some_jsonl, write
from tests.nightly import small_tokenizer

ROOT = Path(__file__).parents[2]
TOKENIZE = ["tokenize", "corpus", "-o", "out", "--tokenizer", "tokenizer"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "corpus/a.jsonl", some_jsonl(0, 20))
    small_tokenizer().save(tmp_path / "tokenizer")
    return tmp_path


def start(arguments, **streams):
    environment = os.environ | {
        "PYTHONPATH": str(ROOT),
        "PYTHONHASHSEED": "random",
        "TERM": "xterm",
    }
    # A test run that was started in the background ignores Ctrl-C, and its children would too.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen([sys.executable, *arguments], env=environment, **streams)
    finally:
        signal.signal(signal.SIGINT, previous)


def test_the_summary_goes_to_stdout_and_progress_to_stderr_without_control_codes(capsys):
    assert invoke(TOKENIZE) == 0
    shown = capsys.readouterr()
    assert re.search(r"Documents +20 \(20 written, 0 empty, 0 rejected\)", shown.out)
    assert "bytes per token" in shown.out
    assert "Tokenizing" in shown.err
    assert not re.search("[\x1b\r]", shown.out + shown.err)


def test_every_field_of_the_json_summary_is_in_the_manual(capsys):
    assert invoke([*TOKENIZE, "--json"]) == 0
    fields = set(json.loads(capsys.readouterr().out))
    assert invoke(["verify", "out", "--json"]) == 0
    fields |= set(json.loads(capsys.readouterr().out))
    manual = (ROOT / "docs/scheduling.md").read_text("utf-8")
    assert [field for field in fields if f"`{field}`" not in manual] == []


def test_a_dry_run_names_its_reasons(capsys, folder):
    invoke(TOKENIZE)
    write(folder / "corpus/b.txt", "New.")
    assert invoke([*TOKENIZE, "--dry-run", "--no-eos"]) == 0
    shown = capsys.readouterr().out
    assert re.search(
        r"Settings +output.eos: null -> false\nNew +b.txt\nDry run +would do 1 of 1", shown
    )


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([*TOKENIZE, "--max_rejects", "3"], 2, "Did you mean --max-rejects?"),
        ([*TOKENIZE, "--flink-master=x"], 2, "Did you mean --flink_master?"),
        ([*TOKENIZE, "--work", "1"], 2, "Did you mean --workers?"),
        ([*TOKENIZE, "--workers", "0"], 2, "--workers"),
        ([*TOKENIZE, "-x"], 2, "-x"),
        (["tokenise"], 2, "tokenise"),
        (["prepare", "corpus"], 2, "--output"),
        (["prepare", "corpus", "-o", "corpus/a.jsonl"], 2, "is a file"),
        (["prepare", "corpus", "-o", "caf\udce9"], 2, "not a name in UTF-8"),
        (["prepare", "nothing", "-o", "out"], 1, "matches no file"),
        (["verify", "corpus"], 1, "no finished dataset"),
    ],
)
def test_a_failure_gives_its_status_and_one_message(arguments, status, message, capsys):
    assert invoke([*arguments, "--json"]) == status
    shown = capsys.readouterr()
    assert message in shown.err
    assert json.loads(shown.out) == {"error": ANY, "status": status}


def test_beams_options_pass_through_wherever_they_stand():
    assert (
        invoke(["prepare", "--runner", "DirectRunner", "corpus", "--job_name=x", "-o", "out"]) == 0
    )


def test_verify_exits_1_for_a_dataset_that_is_not_whole(folder, capsys):
    invoke(TOKENIZE)
    next(folder.glob("out/data/train/*")).unlink()
    assert invoke(["verify", "out"]) == 1
    assert "is missing" in capsys.readouterr().out


def test_a_full_disk_is_named_with_the_remedy(monkeypatch, capsys):
    def write_nothing(_, path, __):
        raise OSError(errno.ENOSPC, "No space left on device", path)

    monkeypatch.setattr(LocalStore, "write", write_nothing)
    assert invoke(TOKENIZE) == 1
    assert "Free some space" in capsys.readouterr().err


def test_a_files_name_cannot_drive_the_terminal(folder, capsys):
    write(folder / "corpus/\x1b]0;title\x07.txt", b"\xff")
    assert invoke(TOKENIZE) == 1
    assert "\\x1b]0;title\\x07.txt:1" in capsys.readouterr().err


def test_a_new_process_finds_nothing_to_do():
    invoke(TOKENIZE)
    process = start(["-m", "beamtok", *TOKENIZE, "--json"], stdout=subprocess.PIPE)
    summary = json.loads(process.communicate()[0])
    assert (summary["parts_made"], summary["published"]) == (0, False)


def test_a_terminal_gets_a_bar_with_a_rate():
    screen, terminal = os.openpty()
    process = start(["-m", "beamtok", *TOKENIZE], stdout=subprocess.PIPE, stderr=terminal)
    os.close(terminal)  # So that reading fails, rather than waits, once the command has ended.
    drawn = b""
    while b"100%" not in drawn:
        drawn += os.read(screen, 4096)
    process.communicate()
    assert re.search(rb"Tokenizing.*B/s", drawn)


STUCK_WORKER = """
import sys, threading
from beamtok.cli.main import main
from beamtok.dataset.shards import PartSharder

def never_return(*_):
    print("stuck", flush=True)
    threading.Event().wait()

PartSharder.add = never_return
main()
"""


@pytest.mark.parametrize(
    ("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_a_signal_ends_a_run_whose_worker_is_busy_and_frees_its_folder(sent, status):
    process = start(["-c", STUCK_WORKER, *TOKENIZE], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    try:
        assert process.stdout.readline() == b"stuck\n"
        assert invoke(TOKENIZE) == 1
        process.send_signal(sent)
        assert b"Traceback" not in process.communicate(timeout=60)[1]
    finally:
        process.kill()
    assert process.returncode == status
    assert invoke(TOKENIZE) == 0
