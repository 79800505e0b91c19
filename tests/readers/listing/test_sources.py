import os

import pytest

from beamtok.errors import InputError
from beamtok.readers.listing.sources import find_sources
from tests.corpora import read_documents, write


def names(*inputs, outputs=()):
    return [source.name for source in find_sources(list(map(str, inputs)), None, outputs)]


def make(folder, *paths):
    for path in paths:
        write(folder / path, "text")


def test_a_folder_is_read_at_any_depth_without_its_clutter(tmp_path):
    make(tmp_path, "b.txt", "a/c.txt", "_notes.txt", ".DS_Store", ".git/HEAD", "a/_SUCCESS")
    assert names(tmp_path) == ["_notes.txt", "a/c.txt", "b.txt"]
    assert names(tmp_path / ".DS_Store") == [".DS_Store"]


def test_a_glob_matches_as_in_a_shell(tmp_path):
    make(tmp_path, "a.txt", "b.md", "deep/er/c.txt", ".d.txt", "odd[1].md")
    assert names(tmp_path / "*.txt") == ["a.txt"]
    assert names(tmp_path / "**/*.txt") == ["a.txt", "deep/er/c.txt"]
    assert names(tmp_path / "odd[1].md") == ["odd[1].md"]


def test_a_file_matched_twice_is_read_once_whatever_the_order(tmp_path):
    make(tmp_path, "in/a.txt")
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    (tmp_path / "link.txt").symlink_to(tmp_path / "in/a.txt")
    inputs = [tmp_path, tmp_path / "in/loop/a.txt", tmp_path / "*/a.txt"]
    assert names(*inputs) == names(*reversed(inputs)) == ["in/a.txt"]


def test_files_of_one_name_get_enough_parents_to_differ(tmp_path):
    make(tmp_path, "en/x/a.txt", "hi/x/a.txt", "hi/x/b.txt")
    assert names(tmp_path / "en/x", tmp_path / "hi/x") == ["b.txt", "en/x/a.txt", "hi/x/a.txt"]


def test_any_name_that_the_system_allows_is_read(tmp_path):
    make(tmp_path, "a b#%.txt", "new\nline.txt", "हिंदी.txt", os.fsdecode(b"caf\xe9.txt"))
    found = [document["source"] for document in read_documents(tmp_path)[0]]
    assert found == ["a b#%.txt", "caf\\xe9.txt", "new\nline.txt", "हिंदी.txt"]


@pytest.mark.parametrize("missing", ["nothing", "*.jsonl", "empty"])
def test_every_input_must_match_a_file(missing, tmp_path):
    make(tmp_path, "a.txt", "empty/_SUCCESS")
    with pytest.raises(InputError, match="matches no file"):
        names(tmp_path / "a.txt", tmp_path / missing)


def test_a_link_to_a_missing_disk_does_not_pass_for_a_removed_file(tmp_path):
    make(tmp_path, "a.txt")
    (tmp_path / "more").symlink_to(tmp_path / "unmounted")
    with pytest.raises(FileNotFoundError, match="more"):
        names(tmp_path)


def test_the_output_of_other_jobs_is_input_only_when_it_is_named(tmp_path):
    make(tmp_path, "a.txt", "old/README.md", "old/data/train/part.parquet", "theirs/b.txt")
    write(tmp_path / "old/_manifest.json", '{"format_version": 1, "beamtok": "0.1"}')
    write(tmp_path / "theirs/_manifest.json", '{"files": 1}')
    assert names(tmp_path) == ["a.txt", "theirs/b.txt"]
    assert names(tmp_path / "old") == ["data/train/part.parquet"]


def test_a_job_never_reads_its_own_output(tmp_path):
    make(tmp_path, "a.txt", "data/part.parquet")
    outputs = [str(tmp_path / "data")]
    assert names(tmp_path / "**", outputs=outputs) == ["a.txt"]
    with pytest.raises(InputError, match="own output"):
        names(tmp_path / "data", outputs=outputs)


def mark_as_dataset(folder):
    write(folder / "_manifest.json", '{"format_version": 1, "beamtok": "0.1"}')


def test_a_glob_that_matches_no_manifest_still_skips_the_dataset(tmp_path):
    make(tmp_path, "a.txt", "old/data/train/part.txt", "theirs/data/b.txt")
    mark_as_dataset(tmp_path / "old")
    assert names(tmp_path / "**/*.txt") == ["a.txt", "theirs/data/b.txt"]


def test_text_beside_a_tokenizer_or_a_dataset_is_still_read(tmp_path):
    make(tmp_path, "en/a.txt", "en/beamtok.json", "en/tokenizer.json", "en/training.json")
    make(tmp_path, "hi/b.txt", "hi/README.md", "hi/data/train/part.txt", "more/training.json")
    mark_as_dataset(tmp_path / "hi")
    assert names(tmp_path) == ["en/a.txt", "hi/b.txt", "more/training.json"]
    assert names(tmp_path / "en") == ["a.txt"]
    with pytest.raises(InputError, match="both a dataset"):
        names(tmp_path / "hi")


def test_inputs_that_end_alike_are_different_groups(tmp_path, monkeypatch):
    make(tmp_path, "en/train/a.txt", "hi/train/b.txt", "code/c.txt")
    monkeypatch.chdir(tmp_path)
    sources = find_sources(["./en/train", "hi/train/", "code/*.txt"])
    assert [source.input for source in sources] == ["en/train", "hi/train", "code"]


def test_a_datasets_splits_are_never_mixed(tmp_path):
    make(tmp_path, "old/data/train/a.txt", "old/data/validation/b.txt")
    mark_as_dataset(tmp_path / "old")
    with pytest.raises(InputError, match="several splits"):
        names(tmp_path / "old")
    with pytest.raises(InputError, match="only what beamtok wrote"):
        names(tmp_path)
    assert names(tmp_path / "old/data/validation") == ["b.txt"]


def test_a_report_is_skipped_under_any_name(tmp_path):
    make(tmp_path, "page.html")
    write(tmp_path / "mine.html", '<!doctype html><meta name="generator" content="beamtok 0.1">')
    assert names(tmp_path) == ["page.html"]
