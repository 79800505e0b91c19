import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import beamtok
from beamtok import pipelines
from beamtok.dataset.publishing import checksum
from beamtok.errors import InputError
from tests.nightly import Nightly


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    nightly = Nightly.under(tmp_path_factory.mktemp("made"))
    nightly.tokenize()
    return nightly.output


@pytest.fixture
def dataset(made, tmp_path):
    return shutil.copytree(made, tmp_path / "dataset")


def edit_manifest(dataset, edit):
    manifest = json.loads((dataset / "_manifest.json").read_text())
    edit(manifest)
    (dataset / "_manifest.json").write_text(json.dumps(manifest))


def a_shard(dataset):
    return min(dataset.glob("data/train/*"))


def only_problem(dataset):
    verification = pipelines.verify(dataset)
    assert not verification.ok
    (problem,) = verification.problems
    return problem


@pytest.mark.parametrize(
    "settings",
    [
        {"sentences": True, "splits": {"test": 0.2}},
        {"max_length": 32, "pack": "best-fit", "pad": True},
        {"max_length": 32, "stride": 4, "shuffle": 1},
        {"output_format": "megatron"},
    ],
)
def test_every_layout_passes_with_a_sample_made_again(settings, tmp_path):
    nightly = Nightly.under(tmp_path)
    summary, verification = nightly.tokenize(**settings), pipelines.verify(nightly.output)
    assert (verification.problems, verification.rows) == ([], summary.rows)
    assert verification.reencoded_rows


def test_inputs_that_are_gone_or_changed_are_not_sampled(tmp_path):
    nightly = Nightly.under(tmp_path)
    nightly.tokenize()
    shutil.rmtree(nightly.corpus / "notes")
    for path in nightly.corpus.iterdir():
        path.write_bytes(path.read_bytes()[::-1])
    verification = pipelines.verify(nightly.output)
    assert (verification.ok, verification.reencoded_rows) == (True, 0)


def test_a_missing_shard_fails_verify_and_the_reader(dataset):
    a_shard(dataset).unlink()
    assert "is missing" in only_problem(dataset)
    with pytest.raises(InputError, match="is missing"):
        beamtok.open_shards(dataset)


@pytest.mark.parametrize("pattern", ["data/train/*", "_tokenizer/tokenizer.json"])
def test_a_flipped_bit_is_found(pattern, dataset):
    path = min(dataset.glob(pattern))
    content = bytearray(path.read_bytes())
    content[100] ^= 1
    path.write_bytes(content)
    assert f"{path} does not match its checksum" in only_problem(dataset)


def test_a_stray_shard_is_found(dataset):
    shutil.copy(a_shard(dataset), dataset / "data/train/.copy.parquet")
    assert "not in the manifest" in only_problem(dataset)


def test_a_shard_dropped_from_the_manifest_too_is_found(dataset):
    edit_manifest(dataset, lambda manifest: (dataset / manifest["shards"].pop()["path"]).unlink())
    assert "total of rows" in pipelines.verify(dataset).problems[0]


@pytest.mark.parametrize(
    ("column", "change", "problem"),
    [
        ("input_ids", lambda row: [10**6, *row[1:]], "an id outside 0 to"),
        ("input_ids", lambda row: [-1, *row[1:]], "an id outside 0 to"),
        ("attention_mask", lambda row: row[1:], "attention_mask of the wrong length"),
        ("input_ids", lambda row: row[::-1], "made again from the inputs are in no shard"),
    ],
)
def test_wrong_rows_are_found_even_under_a_right_checksum(column, change, problem, dataset):
    def rewrite(manifest):
        listed = manifest["shards"][0]
        table = pq.read_table(path := dataset / listed["path"])
        rows = [row | {column: change(row[column])} for row in table.to_pylist()]
        pq.write_table(pa.Table.from_pylist(rows, table.schema), path)
        listed.update(size=path.stat().st_size, checksum=checksum(path.read_bytes()))

    edit_manifest(dataset, rewrite)
    assert problem in only_problem(dataset)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda manifest: manifest.update(format_version=2), "needs a later beamtok"),
        (lambda manifest: manifest.pop("shards"), "is damaged"),
        (lambda manifest: manifest["shards"][0].update(path="../other"), "outside its folder"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(edit, cause, dataset):
    edit_manifest(dataset, edit)
    with pytest.raises(InputError, match=cause):
        pipelines.verify(dataset)
