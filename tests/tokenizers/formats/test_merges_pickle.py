import collections
import pickle

import pytest

from beamtok import InputError, Tokenizer
from tests.reference.bpe import apply_merges
from tests.sample_tokenizers import documents

# The first two bytes of most Devanagari letters, then क, then " क".
MERGES = {(0xE0, 0xA4): 256, (256, 0x95): 257, (32, 257): 258, (97, 97): 259}


def load(folder, content):
    (folder / "model.pkl").write_bytes(content)
    return Tokenizer.load(folder / "model.pkl")


@pytest.mark.parametrize("protocol", [0, 2, pickle.HIGHEST_PROTOCOL])
def test_ids_are_byte_values_and_the_pickles_own_numbers(tmp_path, protocol):
    tokenizer = load(tmp_path, pickle.dumps((MERGES, [[1, 2]], len(MERGES)), protocol))
    assert tokenizer.encode("क क aaa") == [257, 258, 32, 259, 97]
    ranks = {pair: (result, result) for pair, result in MERGES.items()}
    for text in documents():
        words = tokenizer.words(text)
        ids = [token for word in words for token in apply_merges(word.encode(), ranks)]
        assert tokenizer.encode(text) == ids
        assert tokenizer.decode(ids) == text


def test_an_imported_model_keeps_the_splitting_that_it_was_trained_with(tmp_path):
    load(tmp_path, pickle.dumps((MERGES, [], 4))).save(tmp_path / "saved")
    tokenizer = Tokenizer.load(tmp_path / "saved")
    assert tokenizer.words("iPhoneका क्\u200dष") == ["iPhoneक", "ा", " क्", "\u200d", "ष"]
    assert tokenizer.encode("\u0958") != tokenizer.encode("क\u093c")


def test_a_pickle_that_names_a_function_is_refused_before_it_runs(tmp_path):
    class TouchesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    with pytest.raises(InputError, match="could run code"):
        load(tmp_path, pickle.dumps((MERGES, TouchesAFile(), 4)))
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps((collections.OrderedDict(MERGES), [], 4)), "names collections.OrderedDict"),
        (pickle.dumps((MERGES, [], 4))[:-9], "not a pickle of"),
        (pickle.dumps(MERGES), "not a pickle of"),
        (pickle.dumps(({(1, 300): 256}, [], 1)), "out of order"),
        (pickle.dumps(({(1, 2): 3}, [], 1)), "out of order"),
        (pickle.dumps(({(n, n): n + 1 for n in range(255, 320)}, [], 65)), "spell over"),
    ],
    ids=["class", "truncated", "shape", "unknown id", "reused id", "doubling"],
)
def test_other_pickles_are_refused_with_a_reason(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, content)
