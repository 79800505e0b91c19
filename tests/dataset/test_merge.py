import itertools
import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

from beamtok import InputError, UsageError, merge_shards, pipelines
from beamtok.cli.main import invoke
from tests import training_data as data
from tests.shard_kinds import EXAMPLES, TEMPLATE, spread_tokenizer

DOCUMENTS = data.texts(120)


def made(folder, documents=DOCUMENTS, tokenizer=None, **settings):
    source = data.write_records(folder / "in.jsonl", documents)
    tokenizer = tokenizer or data.tokenizer_with()
    data.tokenize(source, folder / "out", tokenizer, shard_mb=0.004, **settings)
    return folder / "out"


def documents_in(prefix):
    """Read the files as Megatron does, by the index's offsets."""
    index, ids = Path(f"{prefix}.idx").read_bytes(), Path(f"{prefix}.bin").read_bytes()
    _, _, code, count, bounds = struct.unpack_from("<9sQBQQ", index)
    numbers = struct.unpack(f"<{count}i{count}q{bounds}q", index[34:])
    sequences = [
        np.frombuffer(ids, {8: "<u2", 4: "<i4"}[code], length, offset).tolist()
        for length, offset in zip(numbers[:count], numbers[count:], strict=False)
    ]
    firsts = numbers[2 * count :]
    return [[*itertools.chain(*sequences[a:b])] for a, b in itertools.pairwise(firsts)]


def expected(documents=DOCUMENTS, tokenizer=None):
    tokenizer = tokenizer or data.tokenizer_with()
    return list(data.encoded(documents, tokenizer, [tokenizer.eos_token_id]).values())


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*") if path.is_file()}


@pytest.fixture(scope="module")
def with_splits(tmp_path_factory):
    return made(tmp_path_factory.mktemp("splits"), output_format="megatron", splits={"val": 0.2})


@pytest.mark.parametrize(
    "settings",
    [{"output_format": "megatron"}, {}, {"eos": True}, {"max_length": 16, "pad": True}],
    ids=["megatron", "parquet", "with end tokens", "padded windows"],
)
def test_each_document_comes_whole_and_in_order_with_one_end_token(tmp_path, settings, monkeypatch):
    monkeypatch.setattr("beamtok.rows.finishing.GROUP_TOKENS", 100)
    summary = merge_shards(made(tmp_path, **settings), tmp_path / "all")
    (train,) = summary.splits
    assert documents_in(train.prefix) == expected()
    flat = np.fromfile(tmp_path / "all-train.bin", summary.dtype)
    assert np.array_equal(flat, np.concatenate(expected()))
    assert (summary.dtype, train.documents, train.tokens) == ("uint16", 120, len(flat))


def test_no_end_token_is_added_against_the_settings(tmp_path):
    (train,) = merge_shards(made(tmp_path, eos=False), tmp_path / "all").splits
    assert documents_in(train.prefix) == [ids[:-1] for ids in expected()]


def test_a_large_vocabulary_takes_four_bytes(tmp_path):
    tokenizer = spread_tokenizer(150_000, tmp_path)
    summary = merge_shards(made(tmp_path, tokenizer=tokenizer), tmp_path / "all")
    assert summary.dtype == "int32"
    assert documents_in(tmp_path / "all-train") == expected(tokenizer=tokenizer)


def test_the_command_takes_the_folder_of_a_run_and_a_folder_to_write(with_splits, tmp_path, capsys):
    shutil.copytree(with_splits, tmp_path / "run/shards")
    command = ["merge", str(tmp_path / "run"), "-o", f"{tmp_path}/new/"]
    assert invoke([*command, "--json"]) == 0
    splits = json.loads(capsys.readouterr().out)["splits"]
    assert [each["prefix"] for each in splits] == [f"{tmp_path}/new/train", f"{tmp_path}/new/val"]
    assert sorted(ids for each in splits for ids in documents_in(each["prefix"])) == sorted(
        expected()
    )
    stamp = (tmp_path / "new/train.bin").stat().st_ino
    assert invoke(command) == 0
    assert "Unchanged" in capsys.readouterr().out
    assert (tmp_path / "new/train.bin").stat().st_ino == stamp


def test_what_the_format_cannot_hold_is_refused(tmp_path):
    with pytest.raises(InputError, match="without --pack"):
        merge_shards(made(tmp_path, pack="concat", max_length=32), tmp_path / "new/all")
    chats = {"chat": True, "chat_template": TEMPLATE}
    data.tokenize(EXAMPLES / "chats.jsonl", tmp_path / "chats", data.tokenizer_with(), **chats)
    with pytest.raises(InputError, match="loss mask"):
        merge_shards(tmp_path / "chats", tmp_path / "new/all")
    for settings, remedy in (({"stride": 4}, "--stride"), ({"shuffle": 1}, "--eos")):
        with pytest.raises(InputError, match=remedy):
            merge_shards(made(tmp_path, max_length=16, **settings), tmp_path / "new/all")
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("prefix", ["s3://bucket/all", "{}/data/all", "{}/data/train/"])
def test_a_url_or_a_place_among_the_shards_is_refused(with_splits, prefix):
    with pytest.raises(UsageError, match=r"URL|part of the dataset"):
        merge_shards(with_splits, prefix.format(with_splits))


@pytest.mark.parametrize("name", ["train.bin", "val.idx", "merge.json"])
@pytest.mark.parametrize("merged_before", [False, True])
def test_a_file_of_another_is_never_overwritten(with_splits, tmp_path, name, merged_before):
    if merged_before:
        merge_shards(with_splits, f"{tmp_path}/")
    (tmp_path / name).write_text("{}")
    before = files_in(tmp_path)
    with pytest.raises(InputError, match=f"{name} is not as"):
        merge_shards(with_splits, f"{tmp_path}/")
    assert files_in(tmp_path).items() >= before.items()


def test_a_damaged_shard_leaves_the_earlier_files(with_splits, tmp_path):
    copy = shutil.copytree(with_splits, tmp_path / "copy")
    merge_shards(copy, tmp_path / "new/all")
    before, last = files_in(tmp_path / "new"), max(copy.glob("data/val/*.bin"))
    last.write_bytes(last.read_bytes()[::-1])
    with pytest.raises(InputError, match="checksum"):
        merge_shards(copy, tmp_path / "new/all")
    assert {path.name: path.read_bytes() for path in (tmp_path / "new").iterdir()} == before


@pytest.mark.parametrize("victim", ["all-train.bin", "all-train.idx"])
def test_a_crash_leaves_no_pair_that_does_not_match(with_splits, tmp_path, monkeypatch, victim):
    prefix, other, replace = tmp_path / "new/all", made(tmp_path, DOCUMENTS[:50]), Path.replace
    merge_shards(with_splits, prefix)

    def crashing(source, target):
        if Path(target).name == victim:
            raise KeyboardInterrupt
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", crashing)
        with pytest.raises(KeyboardInterrupt):
            merge_shards(other, prefix)
    assert not (tmp_path / "new/all-train.idx").exists()
    merge_shards(other, prefix)
    assert documents_in(f"{prefix}-train") == expected(DOCUMENTS[:50])
    assert not list((tmp_path / "new").glob("*val*"))


def cache_beside(prefix):
    path = Path(prefix, "cache/GPTDataset_indices/0a1b-GPTDataset-train-sample_index.npy")
    path.parent.mkdir(parents=True)
    path.write_bytes(b"indices")
    return path


def test_files_are_not_replaced_under_megatrons_cache(with_splits, tmp_path):
    merge_shards(with_splits, tmp_path / "all")
    cache_beside(tmp_path / "all-train")
    assert not merge_shards(with_splits, tmp_path / "all").written
    with pytest.raises(InputError, match="Delete that folder"):
        merge_shards(made(tmp_path), tmp_path / "all")


def test_megatrons_cache_among_the_shards_stops_neither_a_run_nor_verify(tmp_path):
    out = made(tmp_path, output_format="megatron")
    cache = cache_beside(min(out.glob("data/train/*.bin")).with_suffix(""))
    assert pipelines.verify(str(out)).problems == []
    made(tmp_path, ["A new one.", *DOCUMENTS], output_format="megatron")
    assert pipelines.verify(str(out)).problems == []
    assert cache.exists()
