"""What a job does when it is told little, and that a changed default breaks no existing folder."""

import random
import shutil
from pathlib import Path

import pytest
import regex

from beamtok import Tokenizer, UsageError, load_config, pipelines
from beamtok.cli.main import invoke
from beamtok.configs.patterns import PATTERNS
from beamtok.configs.schema import Config
from tests import foreign
from tests.corpora import files_in, rows_in, write
from tests.random_texts import random_texts

CODE = "def tide(port):\n    if port:\n        return 4.1\n\n\nprint(tide('north'))\n"
RELEASED = Path(__file__).parents[1] / "fixtures" / "tokenizers-v1" / "bytes"


@pytest.fixture
def gpt2_like(tmp_path):
    return Tokenizer.load(write(tmp_path / "gpt2" / "tokenizer.json", foreign._byte_level_json()))


def command(*words):
    return invoke(list(map(str, words)))


def test_packing_with_no_preset_named_keeps_every_byte(tmp_path):
    source, out = write(tmp_path / "tide.py", CODE), tmp_path / "out"
    assert command("run", source, "-o", out, "--pack=best-fit", "--max-length=99") == 0
    [row] = rows_in(out / "shards")
    assert Tokenizer.load(out).decode(row["input_ids"]) == CODE


@pytest.mark.parametrize(
    "stream", [{"pack": "concat", "max_length": 9}, {"output_format": "megatron"}]
)
def test_a_stream_of_tokens_starts_from_lossless_unless_a_preset_is_named(stream, tmp_path):
    plain_file = write(tmp_path / "a.toml", "[model]\nvocab_size = 32000")
    for source in (None, plain_file, load_config(None)):
        assert load_config(source, **stream) == load_config("lossless", **stream)
    assert load_config("bytelevel", **stream).prepare.whitespace == "all"


@pytest.mark.parametrize(
    ("name", "settings", "documents"),
    [
        ("tide.py", {}, 1),
        ("tide.MD", {}, 1),
        ("tide.py", {"documents": "line"}, 4),
        ("tide.txt", {}, 4),
        ("tide.txt", {"pack": "concat", "max_length": 99}, 1),
        ("tide.txt", {"output_format": "megatron"}, 1),
        ("tide.txt", {"output_format": "megatron", "documents": "line"}, 4),
    ],
)
def test_source_files_and_packed_text_files_are_one_document(
    name, settings, documents, gpt2_like, tmp_path
):
    source = write(tmp_path / name, CODE)
    assert (
        pipelines.tokenize(source, tmp_path / "out", gpt2_like, **settings).documents == documents
    )


def test_the_default_pattern_keeps_marks_and_joiners_with_their_letters():
    words = [" हिन्दी", " ภาษาที่ดี", " می\u200cخواهم", " 👩\u200d💻"]
    assert Tokenizer.train(["a"]).words("".join(words).strip()) == words


def test_the_default_pattern_splits_text_without_marks_as_gpt2_does():
    default, gpt2 = (
        Tokenizer.train(["a"], unicode="none", pattern=name) for name in (None, "gpt2")
    )
    for text in random_texts(random.Random(0), 500):
        text = regex.sub(r"[\p{M}\u200c\u200d]", "", text)
        assert default.words(text) == gpt2.words(text)


@pytest.mark.parametrize(
    "given", [[], ["--config=bytelevel"], ["--pack=concat", "--max-length=64"]]
)
def test_a_released_tokenizer_keeps_its_settings_under_new_defaults(given, sample, tmp_path):
    shutil.copytree(RELEASED, tmp_path / "tokenizer")
    assert command("run", sample, "-o", tmp_path, "--vocab-size=330", "--no-report", *given) == 0
    assert files_in(RELEASED).items() <= files_in(tmp_path / "tokenizer").items()
    assert pipelines.underlying_settings(tmp_path / "counts", None).words.patterns == (
        PATTERNS["gpt2"],
    )
    assert pipelines.verify(tmp_path).ok


@pytest.mark.parametrize(
    ("config", "difference"),
    [
        (load_config(None, pattern="gpt2-marks"), "words.pattern"),
        (load_config("bytelevel", vocab_size=32000), "model.vocab_size"),
        ("lossless", "prepare.sentences"),
    ],
)
@pytest.mark.parametrize("job", [pipelines.run, pipelines.train])
def test_what_the_user_asks_for_is_still_compared_with_a_kept_tokenizer(
    job, config, difference, sample, tmp_path
):
    shutil.copytree(RELEASED, tmp_path / "tokenizer")
    with pytest.raises(UsageError, match=f"{difference}.*--retrain"):
        job(sample, tmp_path if job is pipelines.run else tmp_path / "tokenizer", config)


def test_a_stored_default_never_changes():
    """Saved settings leave out the defaults, so a changed one would change old tokenizers."""
    assert (Config().words.pattern, Config().input.documents) == ("gpt2", "line")


def test_the_summary_says_what_was_changed_and_what_was_added(sample, gpt2_like, tmp_path, capsys):
    assert command("run", sample, "-o", tmp_path / "a", "--vocab-size=300", "--no-report") == 0
    said = capsys.readouterr().out
    assert "split into sentences; normalized to NFC; line breaks and runs of white" in said
    assert "<s> at the start of each sentence, </s> at the end of each sentence" in said

    # A preset that normalizes nothing cannot stop a tokenizer that does.
    kept = pipelines.tokenize(sample, tmp_path / "b", tmp_path / "a", "lossless")
    assert kept.prepared.whitespace == "all"

    assert command("tokenize", sample, "-o", tmp_path / "c", "--tokenizer", tmp_path / "gpt2") == 0
    said = capsys.readouterr().out
    assert "nothing changed" in said
    assert "no start or end token" in said


def test_an_extension_is_kept_when_only_the_files_of_its_base_are_written_otherwise(
    gpt2_like, sample, tmp_path
):
    def extend(base):
        return pipelines.train(sample, tmp_path / "out", extend=base, sizes=[base.vocab_size + 5])

    extend(gpt2_like)
    settings = gpt2_like.files["tokenizer_config.json"] + b"\n"
    assert extend(Tokenizer(gpt2_like.files | {"tokenizer_config.json": settings})).kept


def test_a_released_tokenizer_is_kept_when_its_counts_are_made_with_new_defaults(sample, tmp_path):
    shutil.copytree(RELEASED, tmp_path / "tokenizer")
    assert command("count", sample, "-o", tmp_path / "counts") == 0
    assert (
        command("train", tmp_path / "counts", "-o", tmp_path / "tokenizer", "--vocab-size=330") == 0
    )
    assert files_in(RELEASED).items() <= files_in(tmp_path / "tokenizer").items()
