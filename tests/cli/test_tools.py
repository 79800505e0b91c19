import io
import json
import sys
from pathlib import Path

import pytest

from beamtok import Tokenizer
from beamtok.cli.main import invoke

STORED = Path(__file__).parents[1] / "fixtures" / "tokenizers-v1"


@pytest.fixture
def beamtok(capsys, monkeypatch):
    def run(command, *arguments, tokenizer="bytes", stdin=b"", status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        assert invoke([command, "--tokenizer", str(STORED / tokenizer), *arguments]) == status
        return capsys.readouterr()

    return run


@pytest.mark.parametrize("tokenizer", ["bytes", "clusters", "cased", "unigram"])
def test_decode_undoes_encode_through_a_pipe(beamtok, tokenizer):
    ids = beamtok("encode", tokenizer=tokenizer, stdin="Hello भारत".encode()).out
    assert beamtok("decode", tokenizer=tokenizer, stdin=ids.encode()).out == "Hello भारत\n"


@pytest.mark.parametrize(
    ("flags", "head", "tail"),
    [([], [2], [3]), (["--no-bos"], [], [3]), (["--bos", "--no-eos"], [2], [])],
)
def test_start_and_end_tokens_follow_the_flags(beamtok, flags, head, tail):
    plain = Tokenizer.load(STORED / "bytes").encode("the sea", add_special_tokens=False)
    shown = json.loads(beamtok("encode", "the", "sea", "--json", *flags).out)
    assert shown["ids"] == [*head, *plain, *tail]


def test_a_terminal_shows_pieces_above_ids_and_none_of_their_control_codes(beamtok, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = beamtok("encode", "a\x07").out
    assert "<s>" in shown
    assert " tokens" in shown
    assert "\x07" not in shown


def test_the_token_mask_trims_padded_bases(beamtok):
    shown = json.loads(beamtok("encode", "<dna>ACG</dna>", "--json", tokenizer="dna").out)
    mask = f"--token-mask={shown['token_mask']}"
    assert "ACG</dna>" in beamtok("decode", str(shown["ids"]), mask, tokenizer="dna").out


def test_what_is_not_an_id_or_not_text_is_refused(beamtok):
    assert "'x' is not an id" in beamtok("decode", "1", "x", status=2).err
    assert "not UTF-8 at byte 1" in beamtok("encode", stdin=b"a\xff", status=1).err
