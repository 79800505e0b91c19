import base64
import json

import pytest

from beamtok import pipelines
from beamtok.errors import InputError, UsageError
from tests.corpora import some_jsonl, write
from tests.nightly import Nightly

BROKEN = b'{"text": "never closed'


@pytest.fixture
def nightly(tmp_path):
    nightly = Nightly(tmp_path / "corpus", tmp_path / "out")
    write(nightly.corpus / "a.jsonl", some_jsonl(0, 171) + (BROKEN + b"\n") * 29)
    return nightly


def rejects(nightly):
    files = sorted(nightly.output.glob("_rejects/*"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def test_bad_records_stop_publishing_until_they_are_allowed(nightly):
    with pytest.raises(
        InputError, match=r"29 of 200 .*\n  a\.jsonl:172: the line is not valid JSON"
    ):
        nightly.tokenize()
    assert not (nightly.output / "data").exists()
    assert [reject["position"] for reject in rejects(nightly)] == list(range(172, 201))
    assert base64.b64decode(rejects(nightly)[0]["bytes_base64"]) == BROKEN

    summary = nightly.tokenize(max_rejects=29)
    assert (summary.parts_made, summary.documents, summary.written, summary.rejected) == (
        0,
        200,
        171,
        29,
    )
    assert nightly.files() == nightly.fresh_files(max_rejects=29)
    assert pipelines.verify(nightly.output).ok


def test_a_percentage_is_of_all_records_and_is_exact(nightly):
    with pytest.raises(InputError, match="--max-rejects 29"):
        nightly.tokenize(max_rejects="14.49%")
    assert nightly.tokenize(max_rejects="14.5%").published


@pytest.mark.parametrize("limit", [-1, "0.5", "many"])
def test_a_limit_is_a_whole_number_or_a_percentage(limit, nightly):
    with pytest.raises(UsageError, match="--max-rejects"):
        nightly.tokenize(max_rejects=limit)


def test_mended_records_leave_the_rejects(nightly):
    for bad in (3, 1):
        write(nightly.corpus / "a.jsonl", some_jsonl(0, 9) + (BROKEN + b"\n") * bad)
        with pytest.raises(InputError):
            nightly.tokenize()
        assert len(rejects(nightly)) == bad
    write(nightly.corpus / "a.jsonl", some_jsonl(0, 9))
    nightly.tokenize()
    assert not (nightly.output / "_rejects").exists()


def test_new_bad_records_leave_the_last_dataset_whole(nightly):
    nightly.tokenize(max_rejects=29)
    write(nightly.corpus / "a.jsonl", some_jsonl(0, 9) + BROKEN)
    with pytest.raises(InputError, match="1 of 10"):
        nightly.tokenize()
    assert pipelines.verify(nightly.output).ok


def test_a_wrong_field_is_caught_before_anything_is_written(nightly):
    with pytest.raises(InputError, match="The fields are: id, text"):
        nightly.tokenize(text_field="content")
    assert not nightly.output.exists()
