"""What parallel text costs in each language."""

import itertools
import json

import pytest
import tokenizers

from beamtok import InputError, UsageError
from beamtok.cli.main import invoke
from beamtok.pipelines import report
from tests import foreign
from tests.corpora import write
from tests.sample_tokenizers import trained

TEXTS = {
    "deu": ["Der Wind ist kalt", "Es regnet"],
    "eng": ["The wind is cold", "It rains"],
    "hin": ["हवा ठंडी है", "बारिश हो रही है"],
}


@pytest.fixture
def folder(tmp_path):
    for language, lines in TEXTS.items():
        write(tmp_path / f"parallel/{language}.txt", "\n".join(lines))
    return tmp_path / "parallel"


@pytest.fixture
def records_file(tmp_path):
    rows = [{"code": language, "text": line} for language in TEXTS for line in TEXTS[language]]
    return write(tmp_path / "in/parallel.jsonl", "\n".join(map(json.dumps, rows)))


def test_the_figures_are_sums_of_the_librarys_tokens(folder, tmp_path):
    tokenizer = trained("bytelevel")
    library = tokenizers.Tokenizer.from_str(tokenizer.files["tokenizer.json"].decode())
    tokens = {
        language: sum(len(library.encode(line, add_special_tokens=False)) for line in lines)
        for language, lines in TEXTS.items()
    }
    named = {"text": tokenizer, "dna": tokenizer.with_dna(k=2)}
    figures = report([], tmp_path, named, parallel=folder).figures
    found = figures.tokenizers[0].parity
    assert (found.tokens, figures.parallel.rows) == (tokens, 2)
    assert found.relative == {each: tokens[each] / min(tokens.values()) for each in tokens}
    differences = sum(abs(a - b) for a, b in itertools.product(tokens.values(), repeat=2))
    assert found.gini == pytest.approx(differences / (2 * 3 * sum(tokens.values())))
    assert figures.tokenizers[1].parity == found


def test_a_language_of_unknown_tokens_is_not_the_cheapest(folder, tmp_path):
    bert = foreign.load(tmp_path / "bert", foreign.wordpiece_file())
    figures = report([], tmp_path, {"bert": bert}, parallel=folder).figures
    found = figures.tokenizers[0].parity
    assert (found.tokens, found.lost_shares["hin"]) == ({"deu": 22, "eng": 20, "hin": 7}, 1)
    assert (found.relative, found.gini) == ({"deu": 1.1, "eng": 1}, pytest.approx(2 / 84))
    assert "lost-language" in [finding.kind for finding in figures.findings]
    (folder / "deu.txt").unlink()
    assert (
        report([], tmp_path, {"b": bert}, parallel=folder).figures.tokenizers[0].parity.gini is None
    )


def test_group_by_serves_whichever_side_has_the_field(sample, folder, records_file, tmp_path):
    def study(corpus, parallel, field):
        named = {"it": trained("lossless")}
        figures = report(
            sample / corpus, tmp_path, named, parallel=parallel, group_by=field
        ).figures
        return figures.corpus.grouped_by, list(figures.parallel.bytes)

    assert study("world.jsonl", folder, "lang") == ("lang", list(TEXTS))
    assert study("hindi.txt", records_file, "code") == (None, list(TEXTS))
    with pytest.raises(InputError, match='no field "code"'):
        study("hindi.txt", folder, "code")


def test_the_command_writes_and_says_the_figures(records_file, tmp_path, capsys):
    trained("lossless").save(tmp_path / "it")
    flags = [f"--parallel={records_file}", "--group-by=code", f"--tokenizer={tmp_path / 'it'}"]
    assert invoke(["report", *flags, "-o", str(tmp_path)]) == 0
    figures = json.loads((tmp_path / "report.json").read_text("utf-8"))
    gini = f"{figures['tokenizers'][0]['parity']['gini']:.3f}"
    assert f"Gini {gini}" in capsys.readouterr().out
    assert gini in (tmp_path / "report.html").read_text("utf-8")


def test_a_report_needs_some_text(tmp_path):
    with pytest.raises(UsageError, match="Give a corpus as INPUT, or parallel text"):
        report([], tmp_path, {"it": trained("lossless")})
