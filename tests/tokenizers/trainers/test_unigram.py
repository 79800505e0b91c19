import functools

import numpy as np
import pytest
import sentencepiece

from beamtok import Tokenizer
from beamtok.configs.loading import load_config
from beamtok.errors import InputError
from beamtok.ragged import Ragged
from beamtok.tokenizers.trainers.unigram import learn_unigram
from beamtok.tokenizers.trainers.word_counts import WordCounts
from tests.foreign import TEXTS, lines


@functools.cache
def trained(preset, **settings):
    return Tokenizer.train(lines(), preset, model="unigram", **{"vocab_size": 500} | settings)


def test_the_model_file_gives_our_ids_in_sentencepiece():
    tokenizer = trained("lossless")
    library = sentencepiece.SentencePieceProcessor(model_proto=tokenizer.files["tokenizer.model"])
    assert tokenizer.encode_batch(TEXTS).to_pylist() == library.encode(TEXTS, add_eos=True)


def test_all_text_comes_back_except_the_librarys_space_mark():
    tokenizer = trained("lossless")
    decoded = tokenizer.decode_batch(tokenizer.encode_batch(TEXTS))
    assert decoded == [text.replace("▁", " ") for text in TEXTS]


def test_special_tokens_keep_their_ids_and_are_read_only_if_allowed():
    tokenizer = trained("bytelevel")
    assert tokenizer.engine.tokens[:5] == ["<pad>", "<unk>", "<s>", "</s>", "<mask>"]
    assert min(tokenizer.encode("a <mask>", add_special_tokens=False)) > 4
    assert tokenizer.encode("<mask>", allow_special=True) == [2, 4, 3]


def test_the_model_file_of_our_folder_stands_for_the_folder(tmp_path):
    trained("bytelevel").save(tmp_path)
    assert Tokenizer.load(tmp_path / "tokenizer.model").files == trained("bytelevel").files


def test_the_order_of_texts_does_not_change_the_model():
    again = Tokenizer.train(lines()[::-1], "lossless", model="unigram", vocab_size=500)
    assert again.files == trained("lossless").files


def test_counts_beyond_32_bits_decide_the_pieces():
    words = [f" {stem}{end}" for stem in ("walk", "jump", "sing") for end in ("", "s", "ed", "ing")]
    counts = np.array([5 << 32 if word == " jumping" else 1 << 24 for word in words])
    config = load_config("lossless", model="unigram", vocab_size=280)
    model = learn_unigram(WordCounts(Ragged.from_texts(words), counts), config)
    library = sentencepiece.SentencePieceProcessor(model_proto=model)
    assert library.encode(" jumping", out_type=str) == ["▁jumping"]


def test_a_vocabulary_that_the_words_cannot_fill_is_still_a_multiple():
    size = trained("lossless", vocab_size=30_000, multiple_of=128).vocab_size
    assert size < 30_000
    assert size % 128 == 0


def test_too_small_a_vocabulary_is_refused_with_the_size_needed():
    with pytest.raises(InputError, match=r"Set --vocab-size to \d+ or more"):
        trained("lossless", vocab_size=270)
