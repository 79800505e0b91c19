import gzip

import pytest

from beamtok import InputError, pipelines
from beamtok.cli.main import invoke
from tests.corpora import some_jsonl, write
from tests.nightly import Nightly


@pytest.fixture(params=[0.01, 32], ids=["files apart", "files in one shard"])
def night(request, tmp_path):
    """Return a published dataset of 101 documents, most of whose bytes are in one, and its job."""
    nightly = Nightly(tmp_path / "corpus", tmp_path / "out")
    write(nightly.corpus / "many.jsonl", some_jsonl(0, 100))
    write(nightly.corpus / "novel.txt", "word " * 10_000)

    def rerun(**options):
        return nightly.tokenize(**{"shard_mb": request.param, **options})

    rerun()
    return nightly, rerun


@pytest.mark.parametrize("others", [1, 200])
@pytest.mark.parametrize("dry_run", [False, True])
def test_a_mistyped_input_is_refused_before_any_work(others, dry_run, night, tmp_path):
    nightly, rerun = night
    before = nightly.files()
    nightly.corpus = write(tmp_path / "other.jsonl", some_jsonl(1, others))
    with pytest.raises(
        InputError, match=r"all 101 documents, which came from corpus.*--allow-shrink"
    ):
        rerun(dry_run=dry_run)
    assert nightly.files() == before
    assert rerun(allow_shrink=True).documents == others


def test_a_file_that_lost_most_of_its_records_is_refused_and_half_is_not(night):
    nightly, rerun = night
    before = nightly.published()
    write(nightly.corpus / "many.jsonl", some_jsonl(0, 49))
    with pytest.raises(InputError, match="remove 51 of the 101 documents"):
        rerun()
    assert nightly.published() == before
    write(nightly.corpus / "many.jsonl", some_jsonl(0, 50))
    assert rerun().documents == 51


def test_renaming_files_or_removing_few_documents_is_no_shrinking(night):
    nightly, rerun = night
    (nightly.corpus / "novel.txt").unlink()
    (nightly.corpus / "many.jsonl").rename(nightly.corpus / "renamed.jsonl")
    assert rerun().documents == 100


def test_the_same_text_as_fewer_documents_is_no_shrinking(tmp_path):
    nightly = Nightly(write(tmp_path / "a.txt", "line\n" * 50), tmp_path / "out")
    assert nightly.tokenize(documents="line").documents == 50
    write(nightly.corpus, "line\n" * 49)
    assert nightly.tokenize(documents="file").documents == 1


def test_recompressing_the_files_is_no_shrinking(night):
    nightly, rerun = night
    for path in list(nightly.corpus.iterdir()):
        write(path.with_name(f"{path.name}.gz"), gzip.compress(path.read_bytes()))
        path.unlink()
    assert rerun().documents == 101


@pytest.mark.parametrize(
    ("name", "before", "after", "loss"),
    [
        ("a.txt", "word " * 1000, "oops", "100% of the text"),
        ("a.jsonl", '{"text": "a"}\n' * 9, '{"text": "a"}\n' + '{"text": ""}\n' * 8, "8 of the 9"),
    ],
    ids=["one document", "empty records"],
)
def test_documents_that_lose_their_text_count_as_removed(name, before, after, loss, tmp_path):
    nightly = Nightly(write(tmp_path / name, before), tmp_path / "out")
    nightly.tokenize()
    write(nightly.corpus, after)
    with pytest.raises(InputError, match=loss):
        nightly.tokenize()


@pytest.mark.parametrize("job", ["run", "count", "prepare"])
def test_every_job_that_writes_a_dataset_is_guarded(job, sample, tmp_path):
    getattr(pipelines, job)(sample, tmp_path)
    command = [job, str(sample / "code.jsonl"), "-o", str(tmp_path)]
    assert (invoke(command), invoke([*command, "--allow-shrink"])) == (1, 0)
