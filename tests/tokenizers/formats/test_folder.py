"""The folders in tests/fixtures are in format version 1. Never rewrite them: add a version."""

import json
import shutil
from pathlib import Path

import pytest

from beamtok import Tokenizer
from beamtok.errors import InputError

STORED = Path(__file__).parents[2] / "fixtures" / "tokenizers-v1"
RECORDED = json.loads((STORED / "ids.json").read_bytes())


@pytest.mark.parametrize("name", RECORDED["ids"])
def test_a_stored_folder_gives_its_recorded_ids(name):
    tokenizer = Tokenizer.load(STORED / name)
    assert tokenizer.encode(RECORDED["text"], allow_special=True) == RECORDED["ids"][name]


@pytest.mark.parametrize("name", RECORDED["ids"])
def test_saving_a_loaded_folder_changes_no_byte(name, tmp_path):
    Tokenizer.load(STORED / name).save(tmp_path)
    stored = {path.name: path.read_bytes() for path in (STORED / name).glob("*.*")}
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == stored


def test_the_output_of_run_stands_for_its_tokenizer(tmp_path):
    shutil.copytree(STORED / "bytes", tmp_path / "tokenizer")
    assert Tokenizer.load(tmp_path).files == Tokenizer.load(STORED / "bytes").files


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("beamtok.json", {"format_version": 2}, "a later beamtok"),
        ("dna_config.json", {"dna_start_id": 7}, "dna_start_id = 7"),
    ],
)
def test_a_folder_that_would_be_misread_is_refused(file, change, message, tmp_path):
    shutil.copytree(STORED / "dna", tmp_path, dirs_exist_ok=True)
    (tmp_path / file).write_text(json.dumps(json.loads((tmp_path / file).read_bytes()) | change))
    with pytest.raises(InputError, match=message):
        Tokenizer.load(tmp_path)
