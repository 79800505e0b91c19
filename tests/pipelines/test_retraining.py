"""`run` publishes its tokenizer and its shards together, or neither."""

import errno
import itertools
import shutil

import pytest

from beamtok import InputError, Tokenizer, load_config, pipelines
from tests.corpora import files_in, some_jsonl, write
from tests.pipelines.test_failures import Died, fail_at


def run(folder, size, **options):
    config = load_config("lossless", vocab_size=size)
    return pipelines.run(folder / "a.jsonl", folder / "out", config, report=False, **options)


def pair(folder):
    files = files_in(folder / "out").items()
    return {
        path: data
        for path, data in files
        if path.startswith(("tokenizer/", "shards/")) and "_beamtok/" not in path
    }


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "a.jsonl", some_jsonl(0, 20))
    run(tmp_path, 270)
    return tmp_path


def test_a_retraining_that_fails_while_tokenizing_leaves_the_old_pair(folder, monkeypatch):
    old = pair(folder)
    with monkeypatch.context() as patch:
        full = OSError(errno.ENOSPC, "No space left on device")
        fail_at(patch, ["write"], 0, full, lambda path: "/shards/_beamtok/parts/" in path)
        with pytest.raises(OSError, match="No space"):
            run(folder, 280, retrain=True)
    assert pair(folder) == old
    assert not run(folder, 270).tokenize.published


def test_death_at_any_step_leaves_the_old_pair_or_is_completed(folder, monkeypatch):
    old, last_night = pair(folder), shutil.copytree(folder / "out", folder / "last-night")
    run(folder, 280, retrain=True)
    new, states = pair(folder), set()
    for step in itertools.count(0, 2):
        shutil.rmtree(folder / "out")
        shutil.copytree(last_night, folder / "out")
        with monkeypatch.context() as patch:
            fail_at(patch, ["move"], step, Died, lambda path: "/counts/" not in path)
            try:
                run(folder, 280, retrain=True)
                break
            except Died:
                pass
        if (folder / "out/_beamtok/journal.json").exists():
            with pytest.raises(InputError, match="half published"):
                pipelines.verify(folder / "out")
            assert run(folder, 280).train.kept
        states.add("old" if pair(folder) == old else "new" if pair(folder) == new else "mixed")
    assert states == {"old", "new"}


@pytest.mark.parametrize("named", ["out", "out/shards"])
def test_verify_finds_a_tokenizer_that_did_not_make_the_shards(named, folder):
    Tokenizer.train(["other text"], "lossless").save(folder / "out" / "tokenizer")
    [problem] = pipelines.verify(folder / named).problems
    assert "is not the tokenizer that made the shards" in problem
