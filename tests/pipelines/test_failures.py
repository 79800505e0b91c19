"""A run that fails or dies leaves the last dataset whole or refused, and the next one recovers."""

import errno
import itertools
import shutil

import pytest

import beamtok
from beamtok import pipelines
from beamtok.dataset.lock import FolderBusy
from beamtok.errors import InputError
from beamtok.runners.runner import Job
from beamtok.storage.local import LocalStore
from tests.corpora import some_jsonl, write
from tests.nightly import Nightly


class Died(BaseException):
    pass


def fail_at(patch, methods, count, error, counted=lambda _: True):
    """Let `count` calls of the store's methods pass, and fail all later ones."""
    calls = itertools.count()

    def failing(original):
        def call(store, target, *more):
            if counted(target) and next(calls) >= count:
                raise error
            return original(store, target, *more)

        return call

    for method in methods:
        patch.setattr(LocalStore, method, failing(getattr(LocalStore, method)))


def test_death_at_any_step_of_publishing_is_made_good_without_redoing_work(tmp_path, monkeypatch):
    nightly = Nightly(tmp_path / "corpus", tmp_path / "out")
    write(nightly.corpus / "a.jsonl", some_jsonl(0, 80))
    nightly.tokenize()
    old = nightly.published()
    last_night = shutil.copytree(nightly.output, tmp_path / "last-night")
    write(nightly.corpus / "a.jsonl", some_jsonl(1, 80))
    new, states = nightly.fresh_files(), []

    for step in itertools.count():
        shutil.rmtree(nightly.output)
        shutil.copytree(last_night, nightly.output)
        with monkeypatch.context() as patch:
            fail_at(patch, ["move", "delete"], step, Died)
            try:
                nightly.tokenize()
                break
            except Died:
                pass
        if nightly.published() == old and not (nightly.output / "_beamtok/journal.json").exists():
            states.append("old")
        else:
            states.append("refused")
            for use in (pipelines.verify, beamtok.open_shards):
                with pytest.raises(InputError, match="half published"):
                    use(nightly.output)
        assert nightly.tokenize().parts_made == 0
        assert nightly.files() == new
    assert states == ["old"] + ["refused"] * 6


@pytest.mark.parametrize("name", ["stream.jsonl.gz", "ranges.jsonl", "table.parquet", "book.txt"])
def test_a_full_disk_keeps_the_old_dataset_and_the_finished_parts_of_a_file(
    name, tmp_path, monkeypatch
):
    monkeypatch.setattr("beamtok.readers.documents.CHUNK_BYTES", 10_000)
    nightly = Nightly.under(tmp_path)
    nightly.corpus /= name
    nightly.tokenize()
    old, settings = nightly.published(), {"max_length": 64}
    with monkeypatch.context() as patch:
        full = OSError(errno.ENOSPC, "No space left on device")
        fail_at(patch, ["write"], 2, full, lambda path: "/_beamtok/parts/" in path)
        with pytest.raises(OSError, match="No space"):
            nightly.tokenize(workers=1, **settings)
    assert nightly.published() == old
    assert nightly.tokenize(**settings).parts_reused == 2
    assert nightly.files() == nightly.fresh_files(**settings)


def test_staged_work_that_a_power_cut_damaged_is_done_again(tmp_path, monkeypatch):
    nightly = Nightly.under(tmp_path)
    with monkeypatch.context() as patch:
        fail_at(patch, ["flush"], 0, Died)
        with pytest.raises(Died):
            nightly.tokenize()
    with pytest.raises(InputError, match="no finished dataset"):
        pipelines.verify(nightly.output)
    for staged in list(nightly.output.glob("_beamtok/*/*"))[::3]:
        staged.write_bytes(bytes(staged.stat().st_size))
    nightly.tokenize()
    assert nightly.files() == nightly.fresh_files()


def test_a_second_run_on_a_folder_is_refused_until_the_first_has_ended(tmp_path):
    nightly = Nightly.under(tmp_path)
    with Job(None, "first", nightly.output), pytest.raises(FolderBusy):
        nightly.tokenize()
    assert nightly.tokenize().published


@pytest.mark.parametrize("journal", ['{"arriving": [], "leaving": ["../corpus/book.txt"]}', "{"])
def test_a_journal_that_is_not_ours_is_not_carried_out(journal, tmp_path):
    nightly = Nightly.under(tmp_path)
    write(nightly.output / "_beamtok/journal.json", journal)
    with pytest.raises(InputError, match="not beamtok's"):
        nightly.tokenize()
    assert (nightly.corpus / "book.txt").exists()
