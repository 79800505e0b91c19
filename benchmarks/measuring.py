"""Timing programs side by side: each in a process of its own, in turn, several times."""

import dataclasses
import json
import os
import shutil
import statistics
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
    def command(cls, *arguments: object, label: str = "beamtok") -> "Program":
        return cls(label, "beamtok", ["-m", "beamtok", *arguments])

    @classmethod
    def script(cls, label: str, environment: str, name: str, *arguments: object) -> "Program":
        return cls(label, environment, [PROGRAMS / f"{name}.py", *arguments])


@dataclasses.dataclass(frozen=True)
class Timing:
    label: str
    seconds: float  # The median. A program that times itself prints {"seconds": ...} last.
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
        outputs = [self.work / "outputs" / str(number) for number in range(len(programs))]
        samples: list[list[Timing]] = [[] for _ in programs]
        for turn in range(self.runs):
            for program, output, taken in zip(programs, outputs, samples, strict=True):
                if program.keeps_output and not turn:
                    self._run(program, output)
                if not program.is_slow or turn < self.slow_runs:
                    taken.append(self._run(program, output))
        return [
            dataclasses.replace(
                taken[-1],
                seconds=statistics.median(each.seconds for each in taken),
                peak_mb=max(each.peak_mb for each in taken),
                runs=len(taken),
            )
            for taken in samples
        ]

    def prepare(self, program: Program) -> None:
        """Run a program for its output alone."""
        self._run(program, self.work / "outputs" / "unused")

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
