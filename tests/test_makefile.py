"""Every make target works in a fresh clone, alone or beside another."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
RULES = ["Makefile", "tests/remote/remote.mk"]
TARGETS = [
    target
    for name in RULES
    for line in re.findall(r"^\.PHONY:(.*)", (ROOT / name).read_text("utf-8"), re.MULTILINE)
    for target in line.split()
]
# What an install command must name for an environment to have a tool.
COMES_WITH = {"ruff": "lint", "mypy": "lint", "lint-imports": "lint"}

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


@pytest.fixture
def make(tmp_path):
    for name in [*RULES, "pyproject.toml", "constraints.txt", "tests/remote/flink/pom.xml"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)

    def dry_run(*arguments):
        command = [shutil.which("make"), "--dry-run", *arguments]
        return subprocess.run(command, cwd=tmp_path, env={}, capture_output=True, encoding="utf-8")

    return dry_run


@pytest.mark.parametrize("target", TARGETS)
def test_a_target_installs_each_tool_before_it_runs_it(make, target):
    plan = make(target, "CORPORA=corpora", "QWEN_RANKS=qwen.tiktoken")
    assert plan.returncode == 0, plan.stderr
    uses = list(re.finditer(r"([\w./]+)/bin/([\w-]+)(?: -m (pytest))?", plan.stdout))
    assert uses
    for use in uses:
        environment, tool = use[1], use[3] or use[2]
        earlier = [line for line in plan.stdout[: use.start()].splitlines() if environment in line]
        assert any(" venv " in line and line.endswith(environment) for line in earlier)
        if tool != "python":
            wanted = "test" if tool == "pytest" else COMES_WITH.get(tool, tool)
            assert any(wanted in line.partition(" install ")[2] for line in earlier), use[0]


def test_targets_share_one_build_of_the_wheel_and_one_install_of_the_extras(make):
    plan = make("lint", "test", "test-lowest", "test-flink", "test-cloud").stdout
    assert plan.count(" --wheel ") == plan.count('--editable ".[') == 1


def test_benchmark_names_its_variables_before_it_installs_anything(make):
    plan = make("benchmark")
    assert (plan.returncode, plan.stdout) == (2, "")
    assert "CORPORA=FOLDER QWEN_RANKS=FILE" in plan.stderr
