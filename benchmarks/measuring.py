"""Timing programs side by side: each in a process of its own, several times back to back."""

import dataclasses
import json
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.environments import python_for

PROGRAMS = Path(__file__).parent / "programs"
OUTPUT = "{output}"  # Stands for a fresh folder in a program's arguments.


@dataclasses.dataclass(frozen=True)
class Program:
    label: str
    environment: str
    arguments: Sequence[object]
    variables: Mapping[str, str] = dataclasses.field(default_factory=dict)
    keeps_output: bool = False  # Then all runs but an untimed first one are reruns.
    is_slow: bool = False

    @classmethod
    def command(cls, *arguments: object, label: str = "beamtok") -> Program:
        return cls(label, "beamtok", ["-m", "beamtok", *arguments])

    @classmethod
    def script(cls, label: str, environment: str, name: str, *arguments: object) -> Program:
        return cls(label, environment, [PROGRAMS / f"{name}.py", *arguments])


@dataclasses.dataclass(frozen=True)
class Timing:
    label: str
    seconds: float  # The best. A program that times itself prints {"seconds": ...} last.
    peak_mb: float
    runs: int
    output: Path
    reported: Mapping[str, object]


@dataclasses.dataclass(frozen=True)
class Stopwatch:
    work: Path
    runs: int
    slow_runs: int

    def compare(self, *programs: Program) -> list[Timing]:
        shutil.rmtree(self.work / "outputs", ignore_errors=True)
        return [
            self._best(program, self.work / "outputs" / str(number))
            for number, program in enumerate(programs)
        ]

    def prepare(self, program: Program) -> None:
        """Run a program for its output alone."""
        self._run(program, self.work / "outputs" / "unused")

    def _best(self, program: Program, output: Path) -> Timing:
        """On a virtual machine, the first run may pay more for fresh memory than for its work."""
        if program.keeps_output:
            self._run(program, output)
        runs = min(self.runs, self.slow_runs) if program.is_slow else self.runs
        taken = [self._run(program, output) for _ in range(runs)]
        best, peak = min(taken, key=lambda each: each.seconds), max(each.peak_mb for each in taken)
        return dataclasses.replace(best, peak_mb=peak, runs=runs)

    def _run(self, program: Program, output: Path) -> Timing:
        if not program.keeps_output:
            shutil.rmtree(output, ignore_errors=True)
        output.mkdir(parents=True, exist_ok=True)
        os.sync()  # So that no program waits for another's writes.

        def filled(value: object) -> str:
            return str(value).replace(OUTPUT, str(output))

        variables = os.environ | {name: filled(value) for name, value in program.variables.items()}
        # A child's peak memory starts at its parent's, so a small process goes in between.
        launcher = [python_for(program.environment, self.work), PROGRAMS / "launch.py"]
        finished = subprocess.run(
            [*launcher, *map(filled, program.arguments)],
            env=variables,
            capture_output=True,
            text=True,
        )
        if finished.returncode:
            raise SystemExit(f"{program.label} failed:\n{finished.stderr[-3000:]}")
        reported = {}
        for line in reversed(finished.stdout.splitlines()[-2:]):
            reported |= json.loads(line) if line.startswith("{") else {}
        return Timing(program.label, reported["seconds"], reported["peak_mb"], 1, output, reported)
