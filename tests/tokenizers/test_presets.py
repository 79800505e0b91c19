import json
import random
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from beamtok import Tokenizer, UsageError, load_config
from beamtok.cli.main import invoke
from tests.random_texts import any_characters, random_texts
from tests.reference.words import normalize
from tests.sample_tokenizers import PRESETS, SAMPLE, documents, trained

every_preset = pytest.mark.parametrize("preset", PRESETS)
HARD_CASES = ["NASA", "iPhone", "İstanbul ı", "Straße STRAẞE", "ΟΔΟΣ", "a\tb\r\n\n   c ", "▁ a▁b"]
HARD_CASES += ["a < b and c > d", "<upper>x<space></w><0x41>", "", " ", "\0", "ǅ Ⅷ"]


def hard_texts():
    rng = random.Random(0)
    unusual = [any_characters(rng, 12) for _ in range(500)]
    return [*HARD_CASES, *documents(), *random_texts(rng, 500), *unusual]


def stored_rows(folder):
    return pq.read_table(folder / "data" / "train").to_pylist()


@pytest.mark.parametrize("preset", ["lossless", "cased", "dna"])
def test_a_preset_without_normalization_gives_back_any_string(preset):
    tokenizer, texts = trained(preset), hard_texts()
    assert tokenizer.decode_batch(tokenizer.encode_batch(texts)) == texts


@pytest.mark.parametrize("preset", ["bytelevel", "hindi", "hindi-bytes"])
def test_a_normalizing_preset_gives_back_the_normalized_text(preset):
    tokenizer, settings = trained(preset), load_config(preset)
    texts = [*HARD_CASES, *documents(), *random_texts(random.Random(1), 500)]
    expected = [normalize(text, "nfc", settings.prepare.whitespace) for text in texts]
    if settings.words.prefix_space:
        expected = [text.removeprefix(" ") for text in expected]
    assert tokenizer.decode_batch(tokenizer.encode_batch(texts)) == expected


@every_preset
def test_no_text_gives_a_special_id_even_after_training_on_their_spellings(preset):
    specials = load_config(preset).special.tokens
    corpus = [f"{token} a{token}b {token}{token}" for token in specials] * 60
    tokenizer = Tokenizer.train(corpus, preset, vocab_size=600, pattern="whitespace")
    texts = [*specials, *corpus, *hard_texts()]
    ids = tokenizer.encode_batch(texts, add_special_tokens=False).flatten().to_pylist()
    special_ids = [tokenizer.token_to_id(token) for token in specials]
    assert not set(ids) & set(special_ids)
    allowed = tokenizer.encode("".join(specials), add_special_tokens=False, allow_special=True)
    assert allowed == special_ids


@pytest.mark.parametrize("preset", PRESETS[:-1])
@pytest.mark.parametrize("size", [272, 280, 700])
def test_the_vocabulary_never_exceeds_its_limit(preset, size):
    tokenizer = trained(preset, size)
    assert len(tokenizer) == len(tokenizer.get_vocab()) == size
    assert tokenizer.decode(tokenizer.encode("भारत And 中")) == "भारत And 中"


def test_a_vocabulary_too_small_for_the_bytes_is_refused():
    with pytest.raises(UsageError, match="261 or more"):
        Tokenizer.train(["a"], vocab_size=260)


@every_preset
def test_the_command_trains_and_encodes_as_the_api_does(preset, tmp_path, capsys):
    corpus = tmp_path / "corpus.jsonl"
    corpus.write_text("".join(json.dumps({"text": text}) + "\n" for text in documents()))
    flags = ["--config", preset, "--vocab-size", "1500", "--shard-mb", "0.01"]
    assert invoke(["run", str(corpus), "-o", str(tmp_path / "out"), *flags]) == 0
    tokenizer = Tokenizer.load(tmp_path / "out")
    assert tokenizer.get_vocab() == trained(preset).get_vocab()
    stored = [row["input_ids"] for row in stored_rows(tmp_path / "out" / "shards")]
    texts = tokenizer.decode_batch(stored)
    assert tokenizer.encode_batch(texts).to_pylist() == stored
    assert "".join("".join(texts).split()) == "".join("".join(documents()).split())

    capsys.readouterr()
    assert invoke(["encode", "--tokenizer", str(tmp_path / "out"), "Hello भारत"]) == 0
    ids = capsys.readouterr().out.split()
    assert list(map(int, ids)) == tokenizer.encode("Hello भारत")
    assert invoke(["decode", "--tokenizer", str(tmp_path / "out"), *ids]) == 0
    assert capsys.readouterr().out == "Hello भारत\n"


def test_a_new_process_decodes_from_ids_alone_without_importing_beam(tmp_path):
    trained("cased").save(tmp_path)
    script = """if True:
        import json, sys, beamtok
        texts = beamtok.Tokenizer.load(sys.argv[1]).decode_batch(json.load(sys.stdin))
        beamtok.Tokenizer.train(texts, "hindi", vocab_size=300).encode_batch(texts)
        json.dump([texts, "apache_beam" in sys.modules], sys.stdout)
    """
    ids = json.dumps(trained("cased").encode_batch(hard_texts()).to_pylist())
    command = [sys.executable, "-c", script, str(tmp_path)]
    output = subprocess.check_output(command, input=ids, text=True, cwd=SAMPLE.parent.parent)
    assert json.loads(output) == [hard_texts(), False]


def test_lossless_keeps_marks_with_letters_digits_in_threes_and_indentation_together():
    words = trained("lossless").words
    assert words("हिन्दी বাংলা தமிழ்") == ["हिन्दी", " বাংলা", " தமிழ்"]
    assert words("1234567\n        x") == ["123", "456", "7", "\n", "       ", " x"]


@pytest.mark.parametrize("preset", ["lossless", "hindi", "hindi-bytes", "cased"])
@pytest.mark.parametrize("word", ["क्\u200dष", "श्रीमान्\u200cजी", "می\u200cروم"])
def test_joiners_stay_in_their_word(preset, word):
    tokenizer = trained(preset)
    assert tokenizer.words(word) == [word]
    assert tokenizer.decode(tokenizer.encode(word)) == word


def test_hindi_starts_with_its_special_tokens_and_the_boundary():
    tokenizer = trained("hindi")
    assert list(map(tokenizer.id_to_token, range(5))) == ["<PAD>", "<UNK>", "<BOS>", "<EOS>", "▁"]
    assert tokenizer.tokenize("नमस्ते   भारत") == ["नमस्ते", "▁", "भारत"]
    assert 4 not in tokenizer.encode("▁")


@pytest.mark.parametrize("clusters", [["कि", "ता", "बें"], ["বাং", "লা"], ["த", "மி", "ழ்"]])
def test_hindi_starts_from_clusters_in_any_indic_script(clusters):
    word = "".join(clusters)
    tokenizer = Tokenizer.train([word], "hindi", whole_words={"most": 0}, vocab_size=400)
    model = tokenizer.engine.model
    first_merge = map(tokenizer.id_to_token, (model.merges.lefts[0], model.merges.rights[0]))
    assert set(first_merge) <= set(clusters)
    assert tokenizer.tokenize(word) == [word]
    assert tokenizer.tokenize("".join(reversed(clusters))) == clusters[::-1]


def test_whole_words_are_the_listed_ones_and_the_commonest_up_to_their_share():
    listed = ["\u0958लम", "beamtok"]
    tokenizer = Tokenizer.train(
        documents(), "hindi", vocab_size=1000, whole_words={"include": listed}
    )
    whole_words = list(map(tokenizer.id_to_token, tokenizer.engine.model.characters.whole_words))
    assert whole_words[:3] == ["क\u093cलम", "beamtok", "the"]
    assert len(whole_words) == 2 + 100
    assert len(tokenizer.encode("\u0958लम")) == 1


def test_training_can_stop_on_reaching_a_compression():
    text = (SAMPLE / "hindi.txt").read_text("utf-8").replace("\n", " ").strip()

    def compression(tokenizer):
        return len(normalize(text, "nfc", "all").encode()) / len(tokenizer.encode(text))

    options = {"sentences": False, "whole_words": {"most": 0}, "target_compression": 4.5}
    stopped = Tokenizer.train([text], "hindi", stop_at_target=True, **options)
    assert (
        4.5
        <= compression(stopped)
        < 4.55
        < compression(Tokenizer.train([text], "hindi", **options))
    )


def test_hindi_bytes_numbers_bytes_by_value_and_keeps_syllables_whole():
    tokenizer = trained("hindi-bytes")
    assert tokenizer.encode("\0~\U0010ffff") == list("\0~\U0010ffff".encode())
    assert tokenizer.words("iPhoneका दाम") == ["iPhone", "का", " दाम"]
    assert tokenizer.encode("\u0958") == tokenizer.encode("क\u093c")


def test_cased_has_its_seventeen_tokens_first():
    names = "<pad> <s> </s> <unk> <mask> <sep> <cls> <user> </user> <assistant> </assistant> "
    names += "<system> </system> <think> </think> <space> <upper>"
    assert list(map(trained("cased").id_to_token, range(17))) == names.split()


def test_a_capitalized_word_is_the_marker_and_the_small_word():
    tokenizer = trained("cased")
    small, capitalized = (tokenizer.encode(w, add_special_tokens=False) for w in ("hello", "Hello"))
    assert capitalized == [tokenizer.token_to_id("<upper>"), *small]


def test_cased_counts_capitalized_words_and_heeds_the_minimum_frequency():
    tokenizer = Tokenizer.train(["Zebra ZEBRA. mint limb lint"], "cased", min_frequency=2)
    assert tokenizer.tokenize("zebra") == ["zebra</w>"]
    assert tokenizer.tokenize("mint") == ["m", "int</w>"]


def test_a_whole_word_of_cased_must_be_seen_fifty_times():
    tokenizer = Tokenizer.train(["often " * 50 + "seldom " * 49], "cased")
    whole_words = tokenizer.engine.model.characters.whole_words
    assert list(map(tokenizer.id_to_token, whole_words)) == ["often</w>"]


@pytest.mark.parametrize("preset", ["hindi", "cased"])
def test_markers_are_content_and_not_special(preset):
    tokenizer = trained(preset)
    encoded = tokenizer("A b", add_special_tokens=False, return_special_tokens_mask=True)
    assert not any(encoded["special_tokens_mask"])
    assert tokenizer.decode(encoded["input_ids"], skip_special_tokens=True) == "A b"


def rows_of_text_file(text, folder):
    (folder / "in.txt").write_text(text, "utf-8")
    assert invoke(["run", str(folder / "in.txt"), "-o", str(folder / "out")]) == 0
    rows = stored_rows(folder / "out" / "shards")
    return Tokenizer.load(folder / "out").decode_batch([row["input_ids"] for row in rows])


def test_a_file_of_one_sentence_a_line_gives_a_row_a_line_without_any_stops(tmp_path):
    rng, words = (
        random.Random(2),
        ["ferry", "the", "Harbour", "of", "नदी", "waits", "and", "slowly"],
    )
    lines = [" ".join(rng.choices(words, k=rng.randint(8, 14))) for _ in range(300)]
    assert rows_of_text_file("\n".join(lines), tmp_path) == lines


def test_the_lines_of_a_hard_wrapped_story_rejoin(tmp_path):
    rows = rows_of_text_file((SAMPLE / "stories.txt").read_text("utf-8"), tmp_path)
    assert rows[:3] == [
        "The Lighthouse Keeper's Garden",
        "Nothing was supposed to grow on the rock.",
        "The wind came from the west for ten months of the year, and for the other two it came "
        "from everywhere at once.",
    ]
