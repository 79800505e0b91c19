"""Small random vocabularies with every setting, against slow twins and against their libraries."""

import base64
import functools
import itertools
import json
import random

import numpy as np
import pytest
import sentencepiece
import tokenizers

from beamtok import Tokenizer
from beamtok.errors import InputError
from beamtok.kernels.subwords import Fallback
from beamtok.ragged import Ragged
from beamtok.tokenizers.formats import sentencepiece_model as pieces
from beamtok.tokenizers.models.subwords import Unigram, WordPiece
from beamtok.tokenizers.normalizer_steps import Precompiled
from beamtok.tokenizers.pre_tokenizer import PreTokenizer
from tests.foreign import assert_same_ids, load, write
from tests.random_texts import FRAGMENTS, lists, random_text, random_texts, strings
from tests.reference.subwords import best_score, replace_longest, word_pieces

LETTERS = [*"aaabbé中▁▁"]
TEXT = [*"aaabbéÉ中国▁   \n\t.😀\u0301\0ª", "<s>", "<unk>", "Ab", "  ", "\r\n"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
NO_FALLBACK = Fallback(np.zeros(0, np.int32), 0, True)
SPACE, METASPACE = {"String": " "}, {"String": "▁"}


def random_tokens(rng, letters=LETTERS):
    return list(dict.fromkeys([*letters, *filter(None, random_texts(rng, 40, 4, letters))]))


@functools.cache
def nfkc():
    normalizer = sentencepiece.SentencePieceNormalizer(rule_name="nmt_nfkc")
    return charsmap_of(normalizer)


def charsmap_of(normalizer):
    spec = pieces.parse_model(b"").normalizer_spec.FromString(
        normalizer.serialized_normalizer_spec()
    )
    return spec.precompiled_charsmap


@pytest.mark.parametrize("seed", range(10))
def test_wordpiece_takes_the_longest_token_from_the_left(seed):
    rng = random.Random(seed)
    names = [
        "?",
        *random_tokens(rng, [*"aé中"]),
        *(f"##{each}" for each in random_tokens(rng, [*"aé"])),
    ]
    words = [random_text(rng, rng.randint(1, 12), [*"aaéé中"]) for _ in range(200)]
    found = WordPiece(Ragged.from_texts(names), NO_FALLBACK, "##", 10, None).encode_words(
        Ragged.from_texts(words)
    )
    expected = [(len(word) <= 10 and word_pieces(word, names)) or ["?"] for word in words]
    assert [[names[each] for each in row] for row in lists(found)] == expected


@pytest.mark.parametrize("seed", range(10))
def test_unigram_finds_a_path_of_the_best_score(seed):
    rng = random.Random(seed)
    scores = {name: -rng.randint(1, 9) for name in ["?", *random_tokens(rng)]}
    names, words = list(scores), random_texts(rng, 100, 9, LETTERS)
    model = Unigram(
        Ragged.from_texts(names), NO_FALLBACK, np.array([*scores.values()], float), -20.0
    )
    for word, row in zip(words, lists(model.encode_words(Ragged.from_texts(words))), strict=True):
        assert "".join(names[each] for each in row) == word
        assert sum(scores[names[each]] for each in row) == best_score(word, scores)


def test_text_is_cut_between_just_the_chosen_pairs_of_bytes():
    rng, cuts = random.Random(0), np.random.default_rng(0).random((256, 256)) < 0.5
    texts, expected = random_texts(rng, 200, 60), []
    for text in filter(None, texts):
        expected.append(text[0])
        for before, after in itertools.pairwise(text):
            expected += [""] * int(cuts[before.encode()[-1], after.encode()[0]])
            expected[-1] += after
    assert strings(PreTokenizer.between(cuts).split(Ragged.from_texts(texts))[0]) == expected


def test_a_charsmap_replaces_its_longest_keys(tmp_path):
    rules = {"a": "b", "ab": "", "abé": "X" * 300, "é": "e", "中a": "ab", "\n": " "}
    lines = (
        "\t".join(" ".join(f"{ord(each):X}" for each in side) for side in rule)
        for rule in rules.items()
    )
    path = write(tmp_path, {"rules.tsv": "\n".join(lines).encode()}) / "rules.tsv"
    step = Precompiled(
        charsmap_of(sentencepiece.SentencePieceNormalizer(rule_tsv=str(path))), False
    )
    texts = random_texts(random.Random(0), 500, 20, TEXT)
    assert strings(step.apply(Ragged.from_texts(texts))) == [
        replace_longest(each, rules) for each in texts
    ]


def test_by_grapheme_a_charsmap_does_as_hugging_face_does():
    hard = [*FRAGMENTS, *"ª™©\u0600\u0651\u0958\u094d\u1100\u1161\ufe0f\u0e33🇮\u3131\uff76\uff9e"]
    texts, library = (
        random_texts(random.Random(0), 5000, 6, hard),
        tokenizers.normalizers.Precompiled(nfkc()),
    )
    found = strings(Precompiled(nfkc(), True).apply(Ragged.from_texts(texts)))
    assert found == list(map(library.normalize_str, texts))


def sequence(name, *steps):
    return {"type": "Sequence", name: [each for each in steps if each]}


def random_added_tokens(rng):
    def token(content, special):
        flags = {name: rng.random() < 0.2 for name in ("lstrip", "rstrip", "normalized")}
        return {"id": 0, "content": content, "single_word": False, "special": special} | flags

    return [token("<s>", True), token("<unk>", True), *[token("Ab", False)] * rng.randrange(2)]


def random_wordpiece(rng):
    tokens = random_tokens(rng, [*"abeE中.\u0301"])
    names = ["<unk>", "<s>", *tokens, *(f"##{each}" for each in tokens[1:])]
    settings = ("clean_text", "handle_chinese_chars", "strip_accents", "lowercase")
    normalizer = {"type": "BertNormalizer"} | {name: rng.random() < 0.6 for name in settings}
    model = {"unk_token": "<unk>", "continuing_subword_prefix": "##", "max_input_chars_per_word": 6}
    return {
        "normalizer": rng.choice([normalizer, normalizer, None]),
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": rng.random() < 0.5},
        "model": model | {"type": "WordPiece", "vocab": dict(zip(names, itertools.count()))},
    }


def random_metaspace(rng, splits):
    scheme = rng.choice(["always", "first", "never"])
    metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": splits}
    charsmap = {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(nfkc()).decode()}
    collapse = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": rng.choice(" ▁")}
    strip = {"type": "Strip", "strip_left": rng.random() < 0.5, "strip_right": True}
    steps = [
        each for each in (charsmap, strip, collapse) if scheme != "first" and rng.random() < 0.5
    ]
    by_words = (
        {"type": "WhitespaceSplit"}
        if splits and scheme == "always" and rng.random() < 0.5
        else None
    )
    to_space = {"type": "Replace", "pattern": METASPACE, "content": " "}
    stripping = rng.choice([{"type": "Strip", "content": " ", "start": 1, "stop": 0}, None])
    with_bytes = sequence(
        "decoders", to_space, {"type": "ByteFallback"}, {"type": "Fuse"}, stripping
    )
    return {
        "normalizer": sequence("normalizers", *steps),
        "pre_tokenizer": sequence("pretokenizers", by_words, metaspace),
        "decoder": rng.choice([metaspace, with_bytes]),
    }


def random_unigram(rng):
    has_bytes = rng.random() < 0.5
    names = ["<unk>", "<s>", *random_tokens(rng), *BYTES * has_bytes]
    vocabulary = [[name, float(np.float32(-rng.uniform(1, 15)))] for name in names]
    model = {"type": "Unigram", "unk_id": 0, "vocab": vocabulary, "byte_fallback": has_bytes}
    return random_metaspace(rng, True) | {"model": model}


def random_bpe(rng):
    has_bytes, tokens, file = (
        rng.random() < 0.5,
        random_tokens(rng),
        random_metaspace(rng, rng.random() < 0.3),
    )
    merges = [[left, right] for left in tokens for right in tokens if left + right in tokens]
    if rng.random() < 0.4:
        prepend = rng.choice([{"type": "Prepend", "prepend": "▁"}, None])
        steps = sequence(
            "normalizers", prepend, {"type": "Replace", "pattern": SPACE, "content": "▁"}
        )
        file |= {"normalizer": steps, "pre_tokenizer": None}
    names = ["<unk>", "<s>", *tokens, *BYTES * has_bytes]
    model = {"unk_token": "<unk>", "fuse_unk": rng.random() < 0.5, "byte_fallback": has_bytes}
    model |= {
        "vocab": dict(zip(names, itertools.count())),
        "merges": rng.sample(merges, len(merges)),
    }
    return file | {"model": {"type": "BPE"} | model}


@pytest.mark.parametrize("make", [random_wordpiece, random_unigram, random_bpe])
def test_any_settings_give_the_ids_and_text_of_tokenizers(make, tmp_path):
    engines = []
    for seed in range(40):
        rng = random.Random(seed)
        file = make(rng) | {"added_tokens": random_added_tokens(rng)}
        tokenizer, library = load(tmp_path, file), tokenizers.Tokenizer.from_str(json.dumps(file))
        assert_same_ids(tokenizer, file, random_texts(rng, 60, 25, TEXT))
        rows = [rng.choices(range(len(tokenizer)), k=rng.randrange(6)) for _ in range(50)]
        assert tokenizer.decode_batch(rows, skip_special_tokens=False) == library.decode_batch(
            rows, False
        )
        engines.append(tokenizer.engine.name)
    assert engines.count("beamtok") >= 25


def random_model_file(rng):
    model, has_bytes, is_bpe = pieces.parse_model(b""), rng.random() < 0.5, rng.random() < 0.5
    model.pieces.add(piece="<unk>", type=pieces.UNKNOWN)
    model.pieces.add(piece="<s>", type=pieces.CONTROL)
    for name in BYTES * has_bytes:
        model.pieces.add(piece=name, type=pieces.BYTE)
    for name in random_tokens(rng):  # Many tie, or all but tie.
        model.pieces.add(piece=name, score=-rng.randint(1, 4) * 1.1 - rng.choice([0, 0.001]))
    model.trainer_spec.model_type, model.trainer_spec.byte_fallback = 1 + is_bpe, has_bytes
    spec = model.normalizer_spec
    spec.add_dummy_prefix, spec.remove_extra_whitespaces = rng.random() < 0.7, rng.random() < 0.5
    if spec.remove_extra_whitespaces:
        spec.precompiled_charsmap = rng.choice([nfkc(), b""])
    elif is_bpe:
        model.pieces.add(piece="▁Ab", type=pieces.USER_DEFINED)
    return model.SerializeToString()


@pytest.mark.parametrize("seed", range(30))
def test_any_model_file_gives_the_ids_and_text_of_sentencepiece(seed, tmp_path):
    rng = random.Random(seed)
    path = write(tmp_path, {"a.model": random_model_file(rng)}) / "a.model"
    tokenizer, library = Tokenizer.load(path), sentencepiece.SentencePieceProcessor(str(path))
    assert tokenizer.engine.name == "beamtok"
    texts = random_texts(rng, 100, 25, TEXT)
    assert list(map(tokenizer.encode, texts)) == library.encode(texts)
    # Scores pass 100,000 several times in these.
    texts += [random_text(rng, 150_000, each) for each in (LETTERS, [*LETTERS * 9, *TEXT])]
    assert tokenizer.encode_batch(texts).to_pylist() == library.encode(texts)
    rows = [
        rng.choices([*range(2, len(library)), *[library["▁"]] * 30], k=rng.randrange(6))
        for _ in range(200)
    ]
    assert tokenizer.decode_batch(rows) == [library.decode(row) if row else "" for row in rows]


@pytest.mark.parametrize("matched", ["only_space", "any_unicode"])
def test_metaspace_as_version_1_saves_it_gives_the_same_ids(matched, tmp_path):
    rng = random.Random(0)
    metaspace = {"type": "Metaspace", "replacement": "▁"}
    by_words = {"type": "WhitespaceSplit"} if matched == "any_unicode" else None
    old = random_unigram(rng) | {"normalizer": None, "added_tokens": []}
    old |= {"pre_tokenizer": sequence("pretokenizers", by_words, metaspace)}
    split = {"type": "Split", "pattern": METASPACE, "behavior": "MergedWithNext", "invert": False}
    step = metaspace | {"prepend": "always", "whitespace_match": matched}
    tokenizer = load(tmp_path, old | {"pre_tokenizer": split, "piece_normalizer": step})
    assert_same_ids(tokenizer, old, random_texts(rng, 60, 25, TEXT))


def test_a_model_file_adds_no_space_after_a_special_token(tmp_path):
    model = pieces.parse_model(random_model_file(random.Random(0)))
    model.normalizer_spec.ClearField("precompiled_charsmap")
    model.normalizer_spec.add_dummy_prefix = True
    model.normalizer_spec.remove_extra_whitespaces = False
    path = write(tmp_path, {"a.model": model.SerializeToString()}) / "a.model"
    tokenizer = Tokenizer.load(path)
    ids = tokenizer.encode("a<s> b", allow_special=True)
    assert ids == [*tokenizer.encode("a"), 1, *tokenizer.encode("b")]
    assert tokenizer.decode(ids) == "a<s> b"
    model.ClearField("normalizer_spec")
    path.write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="cut short"):
        Tokenizer.load(path)


def test_a_missing_charsmap_is_an_input_error(tmp_path):
    normalizer = {"type": "Precompiled", "precompiled_charsmap": None}
    with pytest.raises(InputError, match="character map is damaged"):
        load(tmp_path, random_unigram(random.Random(0)) | {"normalizer": normalizer})
