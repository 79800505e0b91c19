import runpy
import shutil
import sys

from tests.shard_kinds import EXAMPLES
from tests.test_docs import ROOT, blocks, run_shell


def test_the_tiny_model_learns_and_resumes_to_the_same_loss(shards, tmp_path, monkeypatch, capsys):
    def losses(*options):
        monkeypatch.setattr(sys, "argv", ["train", str(shards("packed")), *options])
        runpy.run_path(str(EXAMPLES / "train_tiny_model.py"), run_name="__main__")
        return [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]

    checkpoint = f"--checkpoint={tmp_path / 'model.pt'}"
    unbroken = losses("--steps=30")
    assert unbroken[-1] < 0.7 * unbroken[0]
    assert losses("--steps=13", checkpoint) + losses("--steps=30", checkpoint) == unbroken


def test_the_page_on_loading_runs(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    page, namespace = ROOT / "docs" / "loading.md", {}
    for language, body, lines_above in blocks(page):
        if language == "sh":
            run_shell(body)
        else:
            exec(compile("\n" * lines_above + body, page, "exec"), namespace)
    assert namespace["merged"].written
