"""Several tokenizers in one report."""

import pytest

from beamtok import Tokenizer, UsageError, load_config
from beamtok.cli.main import invoke
from beamtok.pipelines import report, run
from tests.corpora import write

CODE = "def f(x):\n    return x. Or not.\n\n\n" * 50


@pytest.fixture(scope="module")
def tokenizers():
    presets = ("bytelevel", "lossless", "dna")
    return {name: Tokenizer.train([CODE], name, vocab_size=300) for name in presets}


@pytest.fixture
def corpus(tmp_path):
    return write(tmp_path / "in/code.txt", CODE)


def test_neither_order_nor_company_changes_a_tokenizers_figures(tokenizers, corpus, tmp_path):
    def figures(*names):
        found = report(corpus, tmp_path, {name: tokenizers[name] for name in names}).figures
        assert found.corpus.sample_bytes == len(CODE)
        return {each.name: each for each in found.tokenizers}

    together = figures(*tokenizers)
    assert figures(*reversed(tokenizers)) == together
    for name, tokenizer in tokenizers.items():
        ratio = len(CODE) / len(tokenizer.encode(CODE, add_special_tokens=False))
        assert figures(name)[name].overall == together[name].overall
        assert together[name].overall.bytes_per_token == pytest.approx(ratio)


def test_the_page_and_the_summary_say_who_drops_text(tokenizers, corpus, tmp_path, capsys):
    for name in ("bytelevel", "lossless"):
        tokenizers[name].save(tmp_path / name)
    flags = [f"--tokenizer={tmp_path / name}" for name in ("bytelevel", "lossless")]
    assert invoke(["report", str(corpus), *flags, "-o", str(tmp_path)]) == 0
    (note,) = [line for line in capsys.readouterr().out.splitlines() if "Drops" in line]
    lost = f"Drops or changes {6 / 34:.1%} of the text"  # Of the 34 bytes that repeat.
    assert f"bytelevel: {lost} and 100% of its line breaks" in note
    assert (tmp_path / "report.html").read_text("utf-8").count(lost) == 2


def test_a_jobs_preparation_is_not_forced_on_other_tokenizers(tokenizers, corpus, tmp_path):
    run(corpus, tmp_path / "run", load_config("bytelevel", vocab_size=300), report=False)
    figures = report(tmp_path / "run", tmp_path, {"other": tokenizers["lossless"]}).figures
    assert figures.corpus.sample_bytes == len(CODE)
    assert [each.round_trips.lost_line_breaks_share for each in figures.tokenizers] == [1, 0]
    with pytest.raises(UsageError, match="Leave out --format"):
        report(tmp_path / "run", tmp_path, format="csv")


def test_fasta_is_read_for_whichever_tokenizer_has_kmers(tokenizers, tmp_path):
    genome = write(tmp_path / "in/a.fasta", ">a\n" + "ACGTAC" * 50 + "\n")
    pair = {name: tokenizers[name] for name in ("lossless", "dna")}
    text, dna = report(genome, tmp_path, pair).figures.tokenizers
    assert (text.vocab_size, dna.usage.tokens) == (len(pair["lossless"]), 52)
    assert report(genome, tmp_path, pair, k=6).figures.tokenizers[0].usage.tokens == 52


@pytest.mark.parametrize("setting", [{"vocab_size": 9}, {"max_length": 9}, {"sample_mb": 0}])
def test_a_setting_that_a_report_cannot_use_is_refused(tokenizers, corpus, tmp_path, setting):
    with pytest.raises(UsageError, match=r"no use for|--sample-mb"):
        report(corpus, tmp_path, tokenizers, **setting)


@pytest.mark.parametrize(
    "setting",
    [{"delimiter": ";"}, {"text_field": "a"}, {"messages_field": "a"}, {"whitespace": "none"}],
)
def test_an_option_that_would_have_no_effect_is_refused(tokenizers, corpus, tmp_path, setting):
    with pytest.raises(UsageError, match="no effect"):
        report(corpus, tmp_path, tokenizers, **setting)
