"""Running a job again into its folder redoes only what changed, and gives a fresh run's bytes."""

import json
import os
import shutil

import pytest

from beamtok import Tokenizer, pipelines
from beamtok.configs.loading import load_config
from beamtok.errors import InputError, UsageError
from tests.corpora import files_in, rows_in, some_jsonl, write
from tests.nightly import Nightly, small_tokenizer


@pytest.fixture
def nightly(tmp_path):
    nightly = Nightly.under(tmp_path)
    nightly.tokenize()
    return nightly


def changes(summary):
    return {(change.what, change.detail) for change in summary.changes}


def write_times(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*.*") if path.name[0] != "."}


def test_touched_files_are_not_tokenized_again_and_nothing_is_rewritten(nightly):
    before = write_times(nightly.output)
    for path in nightly.corpus.rglob("*.*"):
        path.touch()
    summary = nightly.tokenize(workers=1)
    assert (summary.parts_made, summary.published, summary.changes) == (0, False, [])
    assert write_times(nightly.output) == before


def test_a_moved_corpus_is_not_tokenized_again(nightly, tmp_path):
    nightly.corpus = nightly.corpus.rename(tmp_path / "moved")
    assert nightly.tokenize().parts_made == 0
    assert pipelines.verify(nightly.output).reencoded_rows


def test_adding_editing_and_removing_redo_only_those_files(nightly):
    write(nightly.corpus / "added.jsonl", some_jsonl(9, 20))
    (nightly.corpus / "stream.jsonl.gz").unlink()
    book = nightly.corpus / "book.txt"
    before = book.stat()
    book.write_bytes(book.read_bytes().replace(b"river", b"rover", 1))
    os.utime(book, ns=(before.st_atime_ns, before.st_mtime_ns))
    old_shards = set(nightly.shards())

    summary = nightly.tokenize(allow_shrink=True)

    assert changes(summary) == {
        ("new", "added.jsonl"),
        ("edited", "book.txt"),
        ("removed", "stream.jsonl.gz"),
    }
    manifest = json.loads((nightly.output / "_manifest.json").read_text())
    assert summary.parts_made == len(set(nightly.shards()) - old_shards) == 2
    assert summary.parts_reused == len(manifest["shards"]) - 2
    assert nightly.files() == nightly.fresh_files()


def test_appending_to_a_large_file_of_lines_redoes_only_its_end(tmp_path):
    nightly = Nightly(write(tmp_path / "log.jsonl", some_jsonl(0, 600)), tmp_path / "out")
    parts = nightly.tokenize().parts_made
    write(nightly.corpus, some_jsonl(0, 605))
    assert nightly.tokenize().parts_reused == parts - 2 > 0
    assert nightly.files() == nightly.fresh_files()


@pytest.mark.parametrize("setting", [{"eos": False}, {"unicode": "nfkc"}, {"documents": "line"}])
def test_a_changed_setting_redoes_everything(setting, nightly):
    summary = nightly.tokenize(**setting)
    assert (summary.parts_reused, summary.changes[0].what) == (0, "settings")
    assert nightly.files() == nightly.fresh_files(**setting)


def test_a_setting_that_the_tokenizer_was_trained_with_redoes_nothing(nightly):
    assert not nightly.tokenize(vocab_size=300).published


def test_fewer_shards_leave_none_of_the_old_ones(nightly):
    summary = nightly.tokenize(shard_mb=32)
    assert len(nightly.shards()) == summary.shards == 1


def test_another_tokenizer_redoes_everything(nightly):
    other = Tokenizer.untrained(load_config("lossless"))
    summary = nightly.tokenize(tokenizer=other)
    assert (summary.parts_reused, [change.what for change in summary.changes]) == (0, ["tokenizer"])
    assert pipelines.verify(nightly.output).ok


def test_a_damaged_or_deleted_shard_is_made_again(nightly):
    before, (first, *_, last) = nightly.files(), nightly.shards()
    first.write_bytes(bytes(first.stat().st_size))
    last.unlink()
    assert [change.what for change in nightly.tokenize().changes] == ["damaged"] * 2
    assert nightly.files() == before


def test_a_dry_run_says_what_would_be_done_and_writes_nothing(nightly, tmp_path):
    write(nightly.corpus / "added.jsonl", some_jsonl(9, 20))
    before = nightly.files()
    summary = nightly.tokenize(dry_run=True)
    assert (summary.tasks_to_do, changes(summary)) == (1, {("new", "added.jsonl")})
    assert nightly.files() == before
    nightly.tokenize(dry_run=True, output=tmp_path / "new")
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(("left", "cause"), [("_SUCCESS", "matches no file"), ("a.txt", "no text")])
def test_input_that_has_vanished_is_an_error_and_deletes_nothing(left, cause, nightly):
    before = nightly.published()
    shutil.rmtree(nightly.corpus)
    write(nightly.corpus / left, "")
    with pytest.raises(InputError, match=cause):
        nightly.tokenize(allow_shrink=True)
    assert nightly.published() == before


@pytest.mark.parametrize("path", ["README.md", "data/train/mine.parquet", "_rejects/notes.txt"])
def test_a_file_that_someone_else_wrote_is_never_replaced_or_deleted(path, nightly):
    write(nightly.output / path, "mine")
    with pytest.raises(InputError, match=f"{path} is not as beamtok wrote it"):
        nightly.tokenize(shard_mb=32)
    assert (nightly.output / path).read_text() == "mine"


def test_files_beside_the_dataset_are_left_alone(nightly):
    mine = [write(nightly.output / path, "mine") for path in ("NOTES.md", "data/train/.DS_Store")]
    nightly.tokenize(shard_mb=32)
    assert all(path.exists() for path in mine)
    assert pipelines.verify(nightly.output).ok


def test_a_folder_holds_one_kind_of_job(nightly):
    with pytest.raises(UsageError, match="`beamtok tokenize`"):
        pipelines.count(nightly.corpus, nightly.output)


@pytest.mark.parametrize("place", [".", "out"])
def test_output_inside_the_corpus_is_not_read_the_next_night(place, tmp_path):
    write(tmp_path / "a.jsonl", some_jsonl(0, 5))
    first, second = (
        pipelines.tokenize(tmp_path, tmp_path / place, small_tokenizer()) for _ in "12"
    )
    assert (first.documents, second.documents, second.published) == (5, 5, False)


@pytest.mark.parametrize(
    ("job", "settings"),
    [(pipelines.count, {}), (pipelines.prepare, {}), (pipelines.prepare, {"shuffle": 1})],
)
def test_the_other_jobs_also_end_as_a_fresh_run_would(job, settings, tmp_path):
    corpus, config = (
        Nightly.under(tmp_path).corpus,
        load_config("bytelevel", shard_mb=0.01, **settings),
    )
    job(corpus, tmp_path / "out", config)
    assert not job(corpus, tmp_path / "out", config).published
    (corpus / "book.txt").rename(corpus / "novel.txt")
    summary = job(corpus, tmp_path / "out", config)
    job(corpus, tmp_path / "fresh", config)
    assert bool(summary.parts_reused) == ("shuffle" not in settings)
    assert files_in(tmp_path / "out") == files_in(tmp_path / "fresh")
    assert pipelines.verify(tmp_path / "out").ok


def test_a_nightly_run_keeps_its_tokenizer_until_told_to_retrain(tmp_path):
    write(tmp_path / "corpus/a.jsonl", some_jsonl(0, 30))
    arguments = (
        tmp_path / "corpus",
        tmp_path / "out",
        load_config("bytelevel", vocab_size=300, shard_mb=0.01),
    )
    pipelines.run(*arguments)
    tokenizer = files_in(tmp_path / "out/tokenizer")
    write(tmp_path / "corpus/b.txt", "Quite other words. " * 200)

    summary = pipelines.run(*arguments)
    assert (summary.count.parts_made, summary.tokenize.parts_made) == (1, 1)
    assert files_in(tmp_path / "out/tokenizer") == tokenizer
    assert rows_in(tmp_path / "out/shards")[-1]["source"] == "b.txt"

    summary = pipelines.run(*arguments, retrain=True)
    assert (summary.count.parts_made, summary.tokenize.parts_reused) == (0, 0)
