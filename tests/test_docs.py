"""Runs each page's `python` and `sh` blocks, in order, in a folder that has a copy of examples/.

A `toml` block whose first line is `# NAME.toml` is saved under that name for later blocks.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from beamtok.cli.main import invoke

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
# A command that needs no shell: plain words, quoted strings, and perhaps a comment.
PLAIN_COMMAND = re.compile(r"""beamtok(?:[\w\s./=,:%@-]|'[^']*'|"[^"$`\\]*")*(?:\s#.*)?""")
LINK = re.compile(r"\]\((?!\w+:)([^)#]+)")

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    """Yield each block's language, its text, and the number of lines above it."""
    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        indent, language, body = block.groups()
        yield language, re.sub(f"(?m)^{indent}", "", body), text.count("\n", 0, block.start(3))


def run_shell(script):
    """Run a block of plain beamtok commands in this process, which is quicker than a shell."""
    lines = map(str.strip, script.replace("\\\n", " ").splitlines())
    commands = [line for line in lines if line and not line.startswith("#")]
    if all(map(PLAIN_COMMAND.fullmatch, commands)):
        for command in commands:
            assert invoke(shlex.split(command, comments=True)[1:]) == 0, command
    else:
        subprocess.run(["bash", "-e", "-o", "pipefail", "-c", script], check=True)


@every_page
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    namespace = {"__name__": "__main__"}
    for language, body, lines_above in blocks(page):
        if language == "python":
            exec(compile("\n" * lines_above + body, page, "exec"), namespace)
        elif language == "sh":
            run_shell(body)
        elif language == "toml" and (name := re.match(r"# ([\w-]+\.toml)\n", body)):
            Path(name[1]).write_text(body, "utf-8")


@every_page
def test_links_lead_to_files(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    assert [link for link in LINK.findall(prose) if not (page.parent / link).exists()] == []
