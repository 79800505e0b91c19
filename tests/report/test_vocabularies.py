"""What the report says of a vocabulary itself, in every family."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import regex
import tokenizers

from beamtok import Tokenizer
from beamtok.pipelines import report
from beamtok.report.digits import digits
from beamtok.report.reach import unreachable
from beamtok.report.vocabulary import Vocabulary
from tests import families, foreign
from tests.corpora import write
from tests.sample_tokenizers import PRESETS, documents, trained

PHRASES = r"[^\r\n\p{L}\p{N}]?\p{L}+(?: \p{L}+)*|\p{N}|\s+|."
BYTES = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())


def load(folder, library):
    return foreign.load(folder, json.loads(library.to_str()))


def byte_level(folder, merges, extra=(), pattern=None, **settings):
    names = [*BYTES, *map("".join, merges), *extra]
    library = tokenizers.Tokenizer(
        tokenizers.models.BPE(dict(zip(names, range(len(names)), strict=True)), merges, **settings)
    )
    steps = tokenizers.pre_tokenizers
    library.pre_tokenizer = steps.ByteLevel(add_prefix_space=False, use_regex=not pattern)
    if pattern:
        split = steps.Split(tokenizers.Regex(pattern), "isolated")
        library.pre_tokenizer = steps.Sequence([split, library.pre_tokenizer])
    library.decoder = tokenizers.decoders.ByteLevel()
    return load(folder, library)


def word_piece(folder, names):
    names = ["[UNK]", "[CLS]", "[SEP]", "q", "##q", *names]
    return load(folder, tokenizers.BertWordPieceTokenizer({n: i for i, n in enumerate(names)}))


def unigram(folder, scores):
    pieces = [("<unk>", 0.0), ("▁", -5.0), *scores.items()]
    library = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, 0))
    library.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    library.decoder = tokenizers.decoders.Metaspace()
    library.add_special_tokens(["<unk>"])
    return load(folder, library)


def out_of_reach(tokenizer):
    flags = unreachable(Vocabulary.of(tokenizer), np.ones(len(tokenizer), bool))
    return set(map(tokenizer.id_to_token, np.flatnonzero(flags).tolist()))


def test_families_are_compared_by_text_and_not_by_spelling(tmp_path):
    named = {
        "bytes": byte_level(tmp_path / "a", [("Ġ", "a"), ("Ġa", "t"), ("e", "d"), ("Ã", "©")]),
        "bert": word_piece(tmp_path / "b", ["at", "##ed", "ed", "."]),
        "t5": unigram(tmp_path / "c", dict.fromkeys(["▁at", "ed", "é", "at", "▁кот"], -1.0)),
    }
    corpus = write(tmp_path / "in/a.txt", "at ed кот кот")
    pairs = {each.tokenizers: each for each in report(corpus, tmp_path, named).figures.overlaps}
    assert list(pairs) == [("bytes", "bert"), ("bytes", "t5"), ("bert", "t5")]
    assert [each.shared for each in pairs.values()] == [4, 4, 2]  # " at", "ed", and "q ." or " é"
    bert, t5 = pairs["bert", "t5"].only
    assert {token.piece for token in bert.commonest} == {" ed", " q", "q", "."}
    assert (t5.size, t5.respaced, t5.commonest[0].piece) == (4, 1, " кот")
    assert t5.by_script == {"Latin": 2, "Whitespace": 1, "Cyrillic": 1}
    assert t5.share_of_text == 3 / 5


def test_the_library_s_engine_gives_the_same_texts(tmp_path):
    ours = foreign.load(tmp_path / "a", foreign.byte_level_file())
    theirs = foreign.load(tmp_path / "b", foreign.byte_level_file(normalizer={"type": "Lowercase"}))
    assert ours.engine.name != theirs.engine.name
    assert Vocabulary.of(theirs).texts.to_binary() == Vocabulary.of(ours).texts.to_binary()
    assert "The" in out_of_reach(theirs) - out_of_reach(ours)


@pytest.mark.parametrize("preset", PRESETS)
def test_scripts_are_counted_as_a_slow_search_counts_them(preset):
    tokenizer = trained(preset)
    counts = Vocabulary.of(tokenizer).by_script()
    base = tokenizer.engine.text_engine
    tokens = base.model.tokens.to_binary().to_pylist()
    texts = [token.decode(errors="ignore") for token in tokens]
    for script in ("Devanagari", "Cyrillic", "Tamil"):
        letter = regex.compile(rf"(?V1)[\p{{Script={script}}}&&[\p{{L}}\p{{M}}]]")
        assert counts.get(script, 0) == sum(bool(letter.search(text)) for text in texts)
    assert counts.get("DNA", 0) == (4**6 if preset == "dna" else 0)
    assert Counter(counts).total() == len(tokenizer)


@pytest.mark.parametrize("preset", PRESETS)
def test_no_token_that_occurs_is_called_unreachable(preset):
    tokenizer = trained(preset)
    ids = tokenizer.encode_batch([*documents(), *foreign.TEXTS]).flatten().unique().to_pylist()
    assert not out_of_reach(tokenizer) & set(map(tokenizer.id_to_token, ids))


def test_merges_and_patterns_put_tokens_out_of_reach(tmp_path):
    merges = [("a", "b"), ("b", "c"), ("a", "bc"), ("a", "1"), ("à", "¤"), ("Ġ", "a")]
    extra = ["zz", "à¥"]
    assert out_of_reach(byte_level(tmp_path / "a", merges, extra)) == {"abc", "a1", "zz", "à¥"}
    looked_up = byte_level(tmp_path / "b", merges, extra, ignore_merges=True)
    assert out_of_reach(looked_up) == out_of_reach(looked_up.with_dna(k=2)) == {"a1", "à¥"}


def test_normalizers_and_scores_put_tokens_out_of_reach(tmp_path):
    bert = word_piece(tmp_path / "a", ["a", "##a", "A", "##!", "[unused0]", "中", "##中"])
    assert out_of_reach(bert) == {"A", "##!", "[unused0]", "##中"}
    scores = {"a": -1.0, "b": -1.0, "ab": -3.0, "ba": -1.0, "▁a": -1.0, "a▁b": -1.0}
    assert out_of_reach(unigram(tmp_path / "b", scores)) == {"ab", "a▁b"}


def test_superwords_are_counted_and_can_be_reached(tmp_path):
    merges = [("o", "f"), ("Ġ", "a"), ("of", "Ġa"), ("Ġ", "Ġ"), ("of", "Ġ"), ("Ġa", "Ġa")]
    named = {
        "phrases": byte_level(tmp_path / "a", merges, pattern=PHRASES),
        "words": byte_level(tmp_path / "b", merges),
    }
    corpus = write(tmp_path / "in/a.txt", "of a b")
    phrases, words = (each.usage for each in report(corpus, tmp_path, named).figures.tokenizers)
    assert [token.piece for token in phrases.superwords.examples] == ["of a", " a a"]
    assert (phrases.superwords.share_of_text, phrases.unreachable.size) == (1 / 3, 0)
    assert [token.piece for token in words.unreachable.examples] == ["of a", "of ", " a a"]


@pytest.mark.parametrize(
    ("pattern", "rule", "example", "aligned"),
    [
        (r"\d|\D", (1, None), "1 2 3 4 5 6 7", 1),
        (r"\d{1,3}|\D", (3, "left"), "123 456 7", 2 / 5),  # Those of six and of nine digits.
        (r"\d{1,3}(?=(?:\d{3})*(?!\d))|\D", (3, "right"), "1 234 567", 1),
    ],
)
def test_the_rule_for_digits_is_found(tmp_path, pattern, rule, example, aligned):
    numbers = [f"{number:0{width}}" for width in (2, 3) for number in range(10**width)]
    tokenizer = byte_level(tmp_path, [], numbers, pattern, ignore_merges=True)
    found = digits(Vocabulary.of(tokenizer))
    assert ((found.group, found.side), found.aligned_share) == (rule, aligned)
    assert found.examples[1] == example.split()


def test_digits_without_a_rule_or_without_tokens(tmp_path):
    found = digits(Vocabulary.of(byte_level(tmp_path / "a", [("2", "0")])))
    assert (found.group, found.examples[0]) == (None, ["20", "2", "4"])
    assert found.single_tokens == [1, 1 / 90, 0, 0]
    assert digits(Vocabulary.of(word_piece(tmp_path / "b", ["1"]))) is None


@pytest.mark.hub
@pytest.mark.parametrize("name", ["gpt2", "bert-uncased", "t5", "mistral"])
def test_published_tokens_have_the_text_that_their_library_decodes(name, shared_data, tmp_path):
    ours, _, decode = families.published(name, tmp_path)
    vocabulary, first = Vocabulary.of(ours), ours.encode("a", add_special_tokens=False)
    texts = vocabulary.texts.to_binary().to_pylist()
    for token_id in np.flatnonzero(vocabulary.is_ordinary & ~vocabulary.is_partial)[::7].tolist():
        text, decoded = texts[token_id].decode(), decode([*first, token_id])
        if name == "bert-uncased" and not regex.match(r" ?[\p{Latin}\d]", text):
            # Its decoder has rules of its own for the space before punctuation and ideographs.
            text, decoded = text.lstrip(), decoded.replace(" ", "")
        assert decoded == f"a{text}"


def test_a_saved_unigram_model_has_spaces_and_bytes():
    tokenizer = Tokenizer.load(Path(__file__).parents[1] / "fixtures/tokenizers-v1/unigram")
    texts = Vocabulary.of(tokenizer).texts.take(
        np.array(tokenizer.encode("the ꙮ", add_special_tokens=False))
    )
    assert texts.values.tobytes().decode().lstrip() == "the ꙮ"
