import pickle
import time

import pytest
import sentencepiece

from beamtok import Tokenizer
from beamtok.errors import InputError
from beamtok.ragged import Ragged
from tests.foreign import (
    TEXTS,
    assert_same_ids,
    library_file,
    lines,
    load,
    sentencepiece_model,
    write,
)


def unigram_file(unk_id):
    pieces = [["<unk>", 0.0], ["<s>", 0.0], ["a", -1.0], ["<", -1.0], ["s", -1.0], [">", -1.0]]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {
        "added_tokens": [{"id": 1, "content": "<s>", "special": True} | flags],
        "model": {"type": "Unigram", "unk_id": unk_id, "vocab": pieces},
    }


@pytest.fixture(params=["beamtok", "sentencepiece"])
def model_path(request, tmp_path):
    """A unigram model with pieces of the user's own stays on the library."""
    settings = {} if request.param == "beamtok" else {"user_defined_symbols": "<sep>"}
    path = write(tmp_path, {"a.model": sentencepiece_model(**settings)}) / "a.model"
    assert Tokenizer.load(path).engine.name.startswith(request.param)
    return path


def test_wordpiece_gives_the_ids_of_its_library_after_pickling(tmp_path):
    tokenizer = pickle.loads(pickle.dumps(load(tmp_path, library_file())))
    assert_same_ids(tokenizer, library_file(), [*TEXTS, "a [SEP] b"])
    assert tokenizer.decode(tokenizer.encode("some words")) == "some words"


@pytest.mark.parametrize("name", ["beamtok", "tokenizers"])
def test_unknown_tokens_and_control_ids_from_text_are_counted(name, tmp_path):
    file, metaspace = unigram_file(0), {"type": "Metaspace", "replacement": "▁"}
    if name == "beamtok":
        file["model"]["vocab"].append(["▁", -1.0])
        file |= {"pre_tokenizer": metaspace, "decoder": metaspace}
    engine, texts = load(tmp_path, file).engine, Ragged.from_texts(["a<s>aßaß"])
    assert engine.name.startswith(name)
    assert engine.encode(texts, False).losses == {"unknown_tokens": 2, "control_tokens": 1}
    assert engine.encode(texts, True).losses == {"unknown_tokens": 2}


def test_a_failure_of_the_library_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="cannot encode"):
        load(tmp_path, unigram_file(None)).encode("ß")


def test_sentencepiece_gives_the_ids_of_its_library(model_path):
    expected = sentencepiece.SentencePieceProcessor(str(model_path)).encode(TEXTS)
    encoded = Tokenizer.load(model_path).engine.encode(Ragged.from_texts(TEXTS), False)
    assert encoded.ids.to_lists().to_pylist() == expected
    assert encoded.losses == {"unknown_tokens": sum(row.count(0) for row in expected)}


def test_sentencepiece_reads_special_tokens_when_allowed(model_path):
    tokenizer = Tokenizer.load(model_path)
    expected = [*tokenizer.encode("the sea"), tokenizer.eos_token_id]
    assert tokenizer.encode("the sea</s>", allow_special=True) == expected


def test_with_one_thread_the_caller_does_all_the_work_of_tokenizers(tmp_path):
    tokenizer, texts = load(tmp_path, library_file()), lines() * 60
    expected = tokenizer.encode_batch(texts)
    everyone, caller = time.process_time(), time.thread_time()
    assert tokenizer.encode_batch(texts, threads=1) == expected
    assert time.thread_time() - caller > 0.7 * (time.process_time() - everyone)


def test_sentencepiece_decodes_special_tokens_unless_they_are_skipped(model_path):
    tokenizer = Tokenizer.load(model_path)
    ids = [*tokenizer.encode("the sea"), tokenizer.eos_token_id]
    assert tokenizer.decode(ids, skip_special_tokens=False) == "the sea</s>"
    assert tokenizer.decode(ids, skip_special_tokens=True) == "the sea"


def test_an_empty_batch_has_no_rows(model_path, tmp_path):
    for tokenizer in (Tokenizer.load(model_path), load(tmp_path, library_file())):
        assert tokenizer.encode_batch([]).to_pylist() == []
