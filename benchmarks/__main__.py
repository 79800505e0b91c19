"""Install the peers, run them beside beamtok, check that outputs agree, and print the ratios."""

import argparse
import dataclasses
import json
import sys
from pathlib import Path

from benchmarks import chart, features, in_memory, vocabularies, whole_jobs
from benchmarks.inputs import Inputs
from benchmarks.measuring import OUTPUT, Program, Stopwatch
from benchmarks.results import Row, as_markdown

TABLES = {
    "Headlines": (
        *(whole_jobs.tokenize, whole_jobs.train, whole_jobs.tweets),
        *(whole_jobs.prepare, whole_jobs.small_run),
    ),
    "Other whole jobs": (
        *(
            whole_jobs.other_inputs,
            whole_jobs.families,
            whole_jobs.datatrove,
            whole_jobs.run,
            whole_jobs.chat,
        ),
        *(whole_jobs.workers, whole_jobs.startup),
    ),
    "The Python API": (
        *(in_memory.encode, in_memory.prepared, in_memory.decode),
        *(in_memory.presets, in_memory.loading),
    ),
    "Options, formats, interfaces and other commands": (
        *(features.options, features.selecting, features.formats, features.interfaces),
        *(features.commands, features.large_jobs),
    ),
    "Superwords and parity": (vocabularies.superwords, vocabularies.parity),
}
SUITES = {suite.__name__: suite for suites in TABLES.values() for suite in suites}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "corpora",
        type=Path,
        help="holds english, code, hindi and multilingual .jsonl, and genome.fasta",
    )
    parser.add_argument("qwen_ranks", type=Path, help="Qwen's .tiktoken file")
    parser.add_argument("--only", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument(
        "--quick",
        action="store_const",
        dest="only",
        const=[suite.__name__ for suite in TABLES["Headlines"]],
        help="only the headlines, in about ten minutes",
    )
    parser.add_argument("--tarball", type=Path, help="of Linux's source, if not from apt-get")
    parser.add_argument("--gigabytes", type=float, default=1.6, help="of the large mix, at least")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--slow-runs", type=int, default=3, help="for peers that take minutes")
    parser.add_argument("--work", type=Path, default=Path(__file__).parent / ".work")
    arguments = parser.parse_args()
    work = arguments.work.absolute()
    inputs = Inputs(
        arguments.corpora.absolute(),
        arguments.qwen_ranks.absolute(),
        work,
        arguments.gigabytes,
        arguments.tarball,
    )
    stopwatch = Stopwatch(work, arguments.runs, arguments.slow_runs)
    (work / "results").mkdir(parents=True, exist_ok=True)
    stopwatch.prepare(Program.command("run", inputs.small, "-o", OUTPUT))  # Compiles the kernels.
    for name in arguments.only:
        print(f"Measuring {name}", file=sys.stderr)
        rows = list(map(dataclasses.asdict, SUITES[name](inputs, stopwatch)))
        (work / "results" / f"{name}.json").write_text(json.dumps(rows))
    for title, suites in TABLES.items():  # Those of earlier runs in this folder are shown too.
        paths = [work / "results" / f"{suite.__name__}.json" for suite in suites]
        rows = [
            Row(**row) for path in paths if path.exists() for row in json.loads(path.read_text())
        ]
        if rows:
            print(f"### {title}\n\n{as_markdown(rows)}\n")
        if title == "Headlines" and all(path.exists() for path in paths):
            (work / "speed.svg").write_bytes(chart.draw(rows))


main()
