import pytest

from beamtok import BeamtokError, Tokenizer
from beamtok.ragged import Ragged
from beamtok.tokenizers.trainers.checking import check_tokenizer


@pytest.fixture
def tokenizer():
    return Tokenizer.train(["The cat. The dog. A bird ."] * 3, vocab_size=300)


def test_the_check_gives_the_shares_of_first_tokens(tokenizer):
    check = check_tokenizer(tokenizer, ["The cat", "The dog", "A bird", ". The cat"])
    assert check.first_tokens[0] == (" The", 0.5)
    assert check.period_first_share == 0.25


def test_a_tokenizer_that_loses_text_fails_the_check(tokenizer, monkeypatch):
    decode = tokenizer.engine.decode

    def lossy(ids):
        return Ragged.from_texts([text.lower() for text in decode(ids).to_binary().to_pylist()])

    monkeypatch.setattr(tokenizer.engine, "decode", lossy)
    with pytest.raises(BeamtokError, match="turns 'The cat' into 'the cat'"):
        check_tokenizer(tokenizer, ["The cat"])
