import json
import re
import shutil
from html.parser import HTMLParser

import pytest

from beamtok import InputError, Tokenizer, UsageError, load_config
from beamtok.cli.main import invoke
from beamtok.layout import REPORT_NAMES
from beamtok.pipelines import count, report, run
from tests.corpora import write

CONFIG = load_config("bytelevel", vocab_size=500)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def finished(sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    assert run(sample, folder, CONFIG).report == str(folder / "report.html")
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def stamps(folder):
    return [(folder / name).stat().st_mtime_ns for name in REPORT_NAMES]


def test_run_reports_what_it_wrote(finished):
    figures = json.loads((finished / "report.json").read_text("utf-8"))
    manifest = json.loads((finished / "shards/_manifest.json").read_text("utf-8"))
    assert figures["shards"]["tokens"] == manifest["totals"]["tokens"]
    assert figures["corpus"]["sample_rows"] == manifest["totals"]["rows"]
    ratio = figures["tokenizers"][0]["overall"]["bytes_per_token"]
    assert f"{ratio:.2f}" in Page(finished / "report.html").text


def test_an_unchanged_rerun_leaves_the_report_and_a_lost_one_comes_back_the_same(sample, folder):
    before, page = stamps(folder), (folder / "report.html").read_bytes()
    assert run(sample, folder, CONFIG).report == str(folder / "report.html")
    assert stamps(folder) == before
    (folder / "report.html").unlink()
    run(sample, folder, CONFIG)
    assert (folder / "report.html").read_bytes() == page


def test_a_report_follows_the_corpus(sample, folder):
    run(sample / "hindi.txt", folder, CONFIG, allow_shrink=True)
    assert json.loads((folder / "report.json").read_text("utf-8"))["corpus"]["files"] == 1


def test_no_report_removes_one_that_is_out_of_date(sample, folder):
    (folder / "report.json").write_text("mine")
    flags = ["-o", str(folder), "--vocab-size=500", "--no-report", "--allow-shrink"]
    assert invoke(["run", str(sample / "hindi.txt"), *flags]) == 0
    assert not (folder / "report.html").exists()
    assert (folder / "report.json").read_text() == "mine"


@pytest.mark.parametrize("name", REPORT_NAMES)
def test_another_file_of_that_name_is_never_replaced(sample, finished, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(UsageError, match=r"did not write .*--no-report"):
        run(sample, tmp_path, CONFIG)
    with pytest.raises(UsageError, match="did not write"):
        report(finished, tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


def test_a_report_is_not_read_as_corpus(sample, folder, tmp_path):
    shutil.copy(sample / "hindi.txt", tmp_path)
    assert sum(count(tmp_path, tmp_path / "counts").read_as.values()) == 1


def test_the_command_sets_tokenizers_side_by_side(sample, finished, tmp_path, capsys):
    Tokenizer.train(["a"], "lossless").save(tmp_path / "bytes")
    names = [str(finished), str(tmp_path / "bytes")]
    flags = [f"--tokenizer={name}" for name in names] + ["-o", str(tmp_path / "both.html")]
    assert invoke(["report", str(sample), *flags, "--group-by=lang", "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)["figures"]
    assert figures == json.loads((tmp_path / "both.json").read_text("utf-8"))
    assert [each["name"] for each in figures["tokenizers"]] == names
    assert figures["tokenizers"][1]["by_group"]["zh"]["bytes_per_token"] == 1


def test_wrong_inputs_are_explained(sample, finished, tmp_path):
    with pytest.raises(UsageError, match="Give --tokenizer"):
        report(sample, tmp_path)
    with pytest.raises(UsageError, match="needs text"):
        report(finished / "counts", tmp_path, [finished])
    with pytest.raises(InputError, match='no field "language"'):
        report(finished, tmp_path, group_by="language")
    corpus = shutil.copy(sample / "hindi.txt", tmp_path)
    run(corpus, tmp_path / "run", CONFIG, report=False)
    (tmp_path / "hindi.txt").unlink()
    with pytest.raises(InputError, match=r"hindi\.txt has changed or gone"):
        report(tmp_path / "run", tmp_path)


def test_markup_and_escapes_stay_text_and_the_page_loads_nothing(tmp_path):
    hostile = '"><script>alert(1)</script><img src=x onerror=f()>\x1b[31m\u202e{{7*7}}'
    records = [json.dumps({"text": hostile, "lang": lang}) for lang in (hostile, "b")]
    corpus = write(tmp_path / "in/corpus.jsonl", "\n".join(records))
    tokenizer = Tokenizer.train([hostile], "lossless", pattern="whitespace")
    named = {hostile: tokenizer, "b": Tokenizer.train(["b"], "lossless")}
    report(corpus, tmp_path, named, parallel=corpus, group_by="lang")
    page = Page(tmp_path / "report.html")
    assert '"><script>alert(1)</script><img src=x onerror=f()>␛[31m<U+202E>{{7*7}}' in page.text
    assert "svg" in page.tags
    assert not page.tags & {"script", "img", "link", "iframe"}
    assert not page.attributes & {"src", "href", "onerror"}
    source = (tmp_path / "report.html").read_text("utf-8")
    assert not re.search(r"[\x00-\x09\x0b-\x1f\u202e]|url\(|@import", source)


def test_a_report_normalizes_text_as_the_job_would(tmp_path):
    tokenizer = Tokenizer.untrained(load_config("lossless"))
    corpus = write(tmp_path / "in/a.txt", "a      b\n")
    figures = report(corpus, tmp_path / "out", {"bytes": tokenizer}, whitespace="all").figures
    assert figures.corpus.sample_bytes == len("a b\n")
