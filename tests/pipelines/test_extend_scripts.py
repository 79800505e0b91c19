import random

import pytest
import regex
import tokenizers
import unicodedata2

from beamtok import InputError, Tokenizer, UsageError, load_config
from beamtok.configs.scripts import SCRIPTS
from beamtok.pipelines import count, train, underlying_settings
from beamtok.tokenizers.trainers.scripts import Scripts

# Neighbours in UTF-8, what other scripts share with Devanagari, and what stands beside its words.
OTHERS = [*"।॥\u0951\u0952\u200c\u200d\u0301ঃকাি্ਕਾกาิ่ࠀ॒꣎ \n,.'s1#", "the", " th", "e"]


def settings(pattern, **more):
    return load_config("lossless", pattern=pattern, **more)


@pytest.fixture(scope="module")
def corpus(sample, tmp_path_factory):
    noise = "".join(random.Random(0).choices(OTHERS, k=5000))
    text = (sample / "hindi.txt").read_text("utf-8") * 3 + noise
    (path := tmp_path_factory.mktemp("scripts") / "text.txt").write_text(text, "utf-8")
    return path


@pytest.fixture(scope="module")
def stories(sample):
    return (sample / "stories.txt").read_text("utf-8").splitlines()


@pytest.mark.parametrize("pattern", ["gpt2", "llama3", "o200k"])
def test_text_without_the_scripts_keeps_its_ids(corpus, stories, tmp_path, pattern):
    base = Tokenizer.train(stories, settings(pattern, vocab_size=400))
    train(corpus, tmp_path, settings(pattern, scripts=["DEVANAGARI"]), sizes=[900], extend=base)
    extended, choose = Tokenizer.load(tmp_path), random.Random(1).choices
    texts = [*stories, *("".join(choose(OTHERS, k=12)) for _ in range(2000))]
    assert extended.encode_batch(texts) == base.encode_batch(texts)

    hindi = corpus.read_text("utf-8")
    library = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert extended.encode(hindi) == library.encode(hindi).ids
    assert extended.words("एक किताब") == ["एक", " किताब"]
    assert extended.tokenize(" में") == [" में"]


def test_only_bytes_that_no_other_character_has_tell_a_script():
    names, own = ("Devanagari", "Tamil"), regex.compile(r"[\p{Devanagari}\p{Tamil}]")
    telling = {}
    for character in map(chr, range(0x1100)):
        if unicodedata2.category(character) != "Cn":
            for length in range(1, len(character.encode()) + 1):
                start = character.encode()[:length]
                telling[start] = telling.get(start, True) and bool(own.match(character))
    for start, expected in telling.items():
        if start[0] != 0xE1:  # Its characters go on beyond those tried.
            assert Scripts(names).are_in(b"\xa4 " + start) == expected
    assert telling[b"\xe0\xa4"]
    assert not telling[b"\xe0\xa5"]


def test_scripts_go_by_unicodes_names(corpus, tmp_path):
    assert load_config(None, scripts=["tamil", "OL chiki", "Tamil"]).words.scripts == (
        "Ol_Chiki",
        "Tamil",
    )
    assert all(regex.compile(rf"\p{{Script={name}}}") for name in SCRIPTS)
    with pytest.raises(UsageError, match=r"Did you mean Devanagari\?$"):
        load_config(None, scripts=["devnagri"])
    with pytest.raises(UsageError, match="--extend"):
        train(corpus, tmp_path, load_config(None, scripts="Tamil"))


def test_saved_counts_need_the_same_scripts(corpus, stories, tmp_path):
    base = Tokenizer.train(stories, settings("gpt2", vocab_size=400))
    config, options = settings("gpt2", scripts="Devanagari"), {"sizes": [500], "extend": base}
    count(corpus, tmp_path / "cut", settings("gpt2"))
    with pytest.raises(InputError, match=r"words.scripts.*Count again"):
        train(tmp_path / "cut", tmp_path / "one", config, **options)
    count(corpus, tmp_path / "whole", config)
    train(tmp_path / "whole", tmp_path / "one", config, **options)
    train(corpus, tmp_path / "other", config, **options)
    assert Tokenizer.load(tmp_path / "one").files == Tokenizer.load(tmp_path / "other").files


def test_an_extension_extends_again_and_qwens_class_leaves_its_pattern(corpus, stories, tmp_path):
    from transformers import AutoTokenizer

    base = Tokenizer.train(stories, settings("qwen", vocab_size=400))
    for script, size in [("Devanagari", 600), ("Bengali", 610)]:
        config = load_config(None, base=underlying_settings(corpus, base), scripts=script)
        train(corpus, tmp_path / script, config, sizes=[size], extend=base)
        base = Tokenizer.load(tmp_path / script)
    assert base.words("किताब কাকি") == ["किताब", " কাকি"]
    (tmp_path / "Bengali/config.json").write_text('{"model_type": "qwen2"}')
    loaded, text = AutoTokenizer.from_pretrained(tmp_path / "Bengali"), corpus.read_text("utf-8")
    assert loaded(text)["input_ids"] == base.encode(text)
