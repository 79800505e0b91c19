"""Offsets and word ids: those of `tokenizers` where it has any, and else the text that a token is."""

import copy
import functools
import io
import itertools
import json
import pickle
import random
import re

import numpy as np
import pytest
import sentencepiece
import tokenizers
import unicodedata2
from transformers import PreTrainedTokenizerFast

from beamtok import InputError, Tokenizer, UsageError
from tests.families import published
from tests.random_texts import random_texts
from tests.sample_tokenizers import SAMPLE, documents, trained
from tests.tokenizers.test_families import HARD

# The library's offsets slip after these, which its normalizer deletes or its vocabulary lacks.
FRAGMENTS = [each for each in HARD if each not in "\v\x1c\u1b44\U0001d165"]
FIRST = ["The wind came from the west for ten months, and नदी rose.", "", "A  b", "Née <mask> ﬁt"]
SECOND = ["Yes", "The gulls pulled up every onion and laid it down.", "c D", "So it is, " * 4]


def library_of(ours):
    return tokenizers.Tokenizer.from_str(ours.files["tokenizer.json"].decode())


def assert_as_library(ours, texts):
    library = library_of(ours)
    for allow_special in (False, True):
        library.encode_special_tokens = not allow_special
        found = ours(texts, allow_special=allow_special, return_offsets_mapping=True)
        for row, expected in enumerate(library.encode_batch(texts)):
            assert found["offset_mapping"][row] == expected.offsets, ascii(texts[row][:200])
            assert found.word_ids(row) == expected.word_ids, ascii(texts[row][:200])


def hard_texts(count=400):
    return random_texts(random.Random(0), count, 10, FRAGMENTS)


def edited(ours, folder, **parts):
    file = json.loads(ours.files["tokenizer.json"]) | parts
    (path := folder / "edited.json").write_text(json.dumps(file))
    return Tokenizer.load(path)


def stories():
    return (SAMPLE / "stories.txt").read_text("utf-8").splitlines()


@functools.cache
def small(kind):
    """A tokenizer that `tokenizers` has trained, on too little text to know every character."""
    if kind == "wordpiece":
        library = tokenizers.BertWordPieceTokenizer()
    elif kind == "unigram":
        library = tokenizers.SentencePieceUnigramTokenizer()
        library.normalizer = tokenizers.normalizers.NFKC()
    else:
        library = tokenizers.SentencePieceBPETokenizer(fuse_unk=kind == "fused")
    options = {"unk_token": "<unk>"} if kind == "unigram" else {}
    library.train_from_iterator(stories(), vocab_size=400, show_progress=False, **options)
    return library.to_str()


def load_small(kind, folder, **parts):
    (path := folder / "small.json").write_text(json.dumps(json.loads(small(kind)) | parts))
    return Tokenizer.load(path)


def load_sentencepiece(folder, **settings):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(stories()),
        model_writer=model,
        vocab_size=500,
        hard_vocab_limit=False,
        minloglevel=2,
        **settings,
    )
    (path := folder / "tokenizer.model").write_bytes(model.getvalue())
    return Tokenizer.load(path)


def under(tokenizer, text, **options):
    found = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, **options)
    return [text[start:end] for start, end in found["offset_mapping"]]


@pytest.mark.parametrize("preset", ["bytelevel", "lossless", "hindi-bytes"])
def test_our_presets(preset):
    assert_as_library(trained(preset), [*hard_texts(), *documents()[-20:]])


@pytest.mark.parametrize("kind", ["wordpiece", "unigram", "fused", "unfused"])
def test_unknown_tokens(kind, tmp_path):
    ours = load_small(kind, tmp_path)
    assert ours.engine.name == "beamtok"
    assert_as_library(ours, hard_texts())


@pytest.mark.parametrize("corpus", ["stories.txt", "hindi.txt"])
def test_our_unigram_has_words(corpus):
    lines = (SAMPLE / corpus).read_text("utf-8").splitlines()
    ours = Tokenizer.train(lines, model="unigram", vocab_size=600)
    assert ours.engine.name == "beamtok"
    assert_as_library(ours, hard_texts())
    assert {*ours("The café नदी 😀 exists.").word_ids()} == {None, *range(5)}


def test_unigram_with_byte_fallback(tmp_path):
    model = json.loads(small("unigram"))["model"] | {"byte_fallback": True}
    model["vocab"] += [[f"<0x{byte:02X}>", 0.0] for byte in range(256)]
    assert_as_library(load_small("unigram", tmp_path, model=model), hard_texts())


@pytest.mark.parametrize("prefix", [False, True])
def test_trimming_and_added_tokens_that_take_in_spaces(prefix, tmp_path):
    library = library_of(trained("bytelevel"))
    library.post_processor = tokenizers.processors.ByteLevel(prefix, trim_offsets=True)
    library.add_tokens([tokenizers.AddedToken("NASA", lstrip=True, rstrip=True, normalized=False)])
    library.add_tokens([tokenizers.AddedToken("iPhone", lstrip=True)])
    ours = edited(trained("bytelevel"), tmp_path, **json.loads(library.to_str()))
    assert ours.engine.name == "beamtok"
    assert_as_library(ours, hard_texts(1000))


def test_a_tokenizer_that_runs_on_the_library(tmp_path):
    ours = load_small("wordpiece", tmp_path, pre_tokenizer={"type": "Whitespace"})
    assert ours.engine.name != "beamtok"
    assert_as_library(ours, hard_texts(50))


@pytest.mark.hub
@pytest.mark.parametrize(
    "name", ["roberta", "bert-cased", "bert-uncased", "t5", "flan-t5", "mistral", "gemma-like"]
)
def test_published_tokenizers(name, shared_data, tmp_path):
    assert_as_library(published(name, tmp_path).ours, [*hard_texts(), *documents()[-20:]])


@pytest.mark.hub
def test_a_deleted_first_character_moves_nothing(shared_data, tmp_path):
    assert under(published("t5", tmp_path).ours, "\x01the wind") == ["the", "wind"]


@pytest.mark.parametrize(
    "options",
    [
        {"padding": True, "padding_side": "left"},
        {"add_special_tokens": False, "return_token_type_ids": False},
        {"padding": "max_length", "max_length": 11, "truncation": True, "return_tensors": "np"},
        {"max_length": 11, "truncation": True, "return_overflowing_tokens": True},
        {"max_length": 12, "truncation": True, "return_overflowing_tokens": True, "stride": 2},
    ],
    ids=str,
)
@pytest.mark.parametrize("is_split", [False, True])
def test_rows_are_those_of_transformers(options, is_split):
    ours = trained("bytelevel")
    theirs = PreTrainedTokenizerFast(tokenizer_object=library_of(ours), pad_token="<pad>")
    options = {"return_token_type_ids": True, "is_split_into_words": is_split} | options
    first, second = (
        [each.split() if is_split else each for each in side] for side in (FIRST, SECOND)
    )
    for texts in [(first,), (first, second), (first[0], second[3])]:
        found = ours(*texts, allow_special=True, return_offsets_mapping=True, **options)
        expected = theirs(*texts, return_offsets_mapping=True, **options)
        np.testing.assert_equal(dict(found), dict(expected))
        for row in range(len(expected.encodings)):
            assert found.word_ids(row) == expected.word_ids(row)
            assert found.sequence_ids(row) == expected.sequence_ids(row)


def test_a_question_stays_whole_in_each_window():
    options = {"truncation": "only_second", "max_length": 14, "return_overflowing_tokens": True}
    found = trained("bytelevel")("the", FIRST[0], return_offsets_mapping=True, stride=3, **options)
    passages = [
        [span for span, text in zip(spans, found.sequence_ids(row), strict=True) if text == 1]
        for row, spans in enumerate(found["offset_mapping"])
    ]
    assert (passages[0][0][0], passages[-1][-1][1]) == (0, len(FIRST[0]))
    assert all(one[-3:] == other[:3] for one, other in itertools.pairwise(passages))
    assert {row[1] for row in found["input_ids"]} == {trained("bytelevel").encode("the")[1]}


@pytest.mark.parametrize(
    "options",
    [
        {"stride": 2},
        {"return_overflowing_tokens": True},
        {"return_overflowing_tokens": True, "truncation": True, "max_length": 6, "stride": 4},
        {"return_overflowing_tokens": True, "truncation": True, "max_length": 6, "stride": -1},
        {"is_split_into_words": True},
    ],
)
def test_options_that_cannot_work_are_refused(options):
    with pytest.raises(UsageError):
        trained("bytelevel")(FIRST[0], **options)


def test_the_result_is_a_dict_that_outlives_its_input():
    texts = ["the wind"]
    found = trained("bytelevel")(texts)
    texts.clear()
    assert found.word_ids() == [None, 0, 1, None]
    assert pickle.loads(pickle.dumps(found)) == copy.copy(found) == found
    assert trained("bytelevel")([], return_offsets_mapping=True)["offset_mapping"] == []


def assert_tokens_are_their_text(tokenizer, texts, normalize):
    """Tokens that share a character are judged together, and whitespace is not judged."""
    found = tokenizer(texts, add_special_tokens=False, return_offsets_mapping=True)
    for text, ids, spans in zip(texts, found["input_ids"], found["offset_mapping"], strict=True):
        groups, position = [], 0
        for token, (start, end) in zip(ids, spans, strict=True):
            if start < position:
                groups[-1][1].append(token)
            else:
                assert not normalize(text[position:start]).strip(), ascii(text)
                groups.append((start, [token]))
            position = max(position, end)
        assert not normalize(text[position:]).strip(), ascii(text)
        starts = [start for start, _ in groups]
        decoded = tokenizer.decode_batch([group for _, group in groups])
        for (start, end), piece in zip(
            itertools.pairwise([*starts, len(text)]), decoded, strict=True
        ):
            expected = normalize(text[start:end])
            assert "".join(piece.upper().split()) == "".join(expected.upper().split()), ascii(text)


@pytest.mark.parametrize("preset", ["hindi", "cased"])
def test_our_alphabets(preset):
    tokenizer = trained(preset)
    form = tokenizer.config.prepare.unicode.upper()
    normalize = str if form == "NONE" else functools.partial(unicodedata2.normalize, form)
    texts = [*hard_texts(), "Ⱥb ȺȺ", "e\u0301 न\u093cा", *documents()[-5:]]
    assert_tokens_are_their_text(tokenizer, texts, normalize)


def test_a_marker_and_a_prefix_space_stand_for_no_text(tmp_path):
    assert under(trained("cased"), "The") == ["", "The"]
    assert under(load_sentencepiece(tmp_path), "Ж") == ["", "Ж"]


@pytest.mark.parametrize("settings", [{}, {"model_type": "bpe"}, {"model_type": "char"}], ids=str)
def test_sentencepiece_models(settings, tmp_path):
    tokenizer = load_sentencepiece(tmp_path, byte_fallback=True, **settings)
    library = sentencepiece.SentencePieceProcessor(str(tmp_path / "tokenizer.model"))
    texts = [*documents()[-5:], "ﬁve  e\u0301 ｶﾞ 中国 ™"]
    if "char" not in settings.values():  # The library gives some tokens no text.
        texts += hard_texts()
        assert_tokens_are_their_text(
            tokenizer, texts, lambda text: library.normalize(text).replace("▁", " ")
        )
    assert "".join(under(tokenizer, "the</s>no", allow_special=True)) == "the</s>no"
    assert sorted(set(tokenizer("the  wind came", add_special_tokens=False).word_ids())) == [
        0,
        1,
        2,
    ]


def test_spaces_beside_dna_are_their_own(tmp_path):
    text = "the <dna>A</dna>  the"
    stripping, keeping = (
        load_sentencepiece(
            tmp_path, remove_extra_whitespaces=strips, normalization_rule_name="identity"
        )
        for strips in (True, False)
    )
    assert under(stripping.with_dna(), text) == ["the", " ", "<dna>", "A", "</dna>", " the"]
    assert "".join(under(keeping.with_dna(), text)) == text


def test_dna():
    text = "né <dna>ATCG\nATNNNNNNcg</dna> the"
    pieces = under(trained("dna"), text)
    first = pieces.index("<dna>")
    assert pieces[first:] == ["<dna>", "ATCG\nAT", "NNNNNN", "cg", "</dna>", " the"]
    assert trained("dna")(text).word_ids()[first:] == [*range(2, 8)]
    tagging = trained("dna").with_dna(auto_tags=True)
    found = tagging(["", "ATCGATCG", "<dna>A"], return_offsets_mapping=True)["offset_mapping"]
    assert found == [[], [(0, 0), (0, 6), (6, 8), (8, 8)], [(0, 5), (5, 6)]]
    with pytest.raises(InputError, match="index 1"):
        tagging([["A", "C"], ["G", "prose"]], is_split_into_words=True, return_offsets_mapping=True)


@pytest.mark.parametrize("base", ["bytelevel", "hindi", "cased", "wordpiece", "unigram", "fused"])
def test_text_around_dna(base, tmp_path):
    is_preset = base in ("bytelevel", "hindi", "cased")
    tokenizer = (trained(base) if is_preset else load_small(base, tmp_path)).with_dna()
    fragments = ["the", "wind", " ", " ", "  ", ",", "<dna>ATCGAT</dna>"]
    for text in random_texts(random.Random(0), 60, 8, fragments):
        names = map(tokenizer.engine.piece, tokenizer.encode(text))
        expected = [re.sub("##|</w>|<space>|▁| ", "", name) for name in names]
        assert [piece.strip() for piece in under(tokenizer, text)] == expected, text
