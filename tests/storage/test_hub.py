import json

import huggingface_hub
import pytest

from beamtok.errors import InputError, UsageError
from beamtok.transforms import ReadDocuments
from tests.corpora import as_jsonl, texts_of

BOOKS = "hf://datasets/org/books"
CARD = {"README.md": b"# Books\n", ".gitattributes": b"*.jsonl filter=lfs\n", "books.py": b"pass\n"}


@pytest.fixture
def hub(server, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("HF_TOKEN", "hf_ours")
    monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", server.url)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
    return server


def lines(*texts):
    return as_jsonl({"text": text} for text in texts)


def test_a_path_names_a_revision_and_files(hub):
    first = hub.commit(CARD | {"a b.txt": b"old\n"})
    hub.commit({"default/0.jsonl": lines("converted")}, "refs/convert/parquet")
    hub.commit(CARD | {"data/train-0.jsonl": lines("a"), "data/test-0.jsonl": lines("b")})
    assert texts_of(f"{BOOKS}@{first}") == ["old"]
    assert (
        texts_of(f"{BOOKS}/data/train-*") == texts_of(f"{BOOKS}@main/data/train-0.jsonl") == ["a"]
    )
    assert texts_of(f"{BOOKS}/**") == ["b", "a"]
    for revision in ("refs/convert/parquet", "refs%2Fconvert%2Fparquet"):
        assert texts_of(f"{BOOKS}@{revision}/default/") == ["converted"]
    with pytest.raises(InputError, match="splits of its own"):
        texts_of(BOOKS)


def test_two_revisions_of_a_file_are_two_files(hub):
    commits = [hub.commit({"a.jsonl": lines(text)}) for text in "ab"]
    assert texts_of(*(f"{BOOKS}@{commit}" for commit in commits)) == ["a", "b"]


def test_workers_list_the_commit_that_the_job_started_with(hub):
    hub.commit({"a.jsonl": lines("a")})
    reader = ReadDocuments(BOOKS)
    hub.commit({"b.jsonl": lines("b")})
    assert reader._corpus.files.find() == reader.sources


def test_a_new_commit_redoes_only_the_files_that_it_changed(hub, command, tmp_path):
    def prepare(**files):
        commit = hub.commit(CARD | {f"{name}.jsonl": content for name, content in files.items()})
        hub.sent = 0
        summary = command("prepare", BOOKS, "-o", tmp_path, "--config=lossless", "--shard-mb=4")
        inputs = json.loads((tmp_path / "_manifest.json").read_text())["inputs"]
        assert inputs[0]["location"] == f"{BOOKS}@{commit}/a.jsonl"
        return summary

    large = lines(*["some words " * 99] * 3000)
    prepare(a=large, b=lines("one"))
    summary = prepare(a=large, b=lines("two"))
    assert summary["changes"] == [{"what": "edited", "detail": "b.jsonl"}]
    assert (summary["parts_made"], summary["parts_reused"]) == (1, 1)
    assert hub.sent < len(large) / 2
    assert command("verify", tmp_path)["reencoded_rows"]


def test_what_cannot_be_read_is_explained(hub, command, sample):
    hub.commit(CARD | {"a.jsonl": lines("a")})
    hub.commit(CARD, "script")
    for given, cause in (
        ("hf://datasets/org/typo", "does not exist, or is private"),
        (f"{BOOKS}@typo", "has no revision typo"),
        (f"{BOOKS}@{'0' * 40}", "has no revision 000"),
        (f"{BOOKS}/typo", "matches no file"),
        (f"{BOOKS}@script", "matches no file"),
        ("hf://org/books", "Write hf://datasets/OWNER/NAME"),
    ):
        with pytest.raises((InputError, UsageError), match=cause):
            texts_of(given)
    assert "only reads hf://" in command("run", sample, "-o", BOOKS)["error"]
    hub.token = "hf_another"
    with pytest.raises(OSError, match=r"gated, accept its terms.*org/books@\w+/a\.jsonl"):
        texts_of(BOOKS)
    hub.token = "hf_ours"
    assert texts_of(BOOKS) == ["a"]
