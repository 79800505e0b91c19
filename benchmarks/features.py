"""What each preset, format, option and interface costs, against beamtok's own plain job."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path

from benchmarks.inputs import Inputs, size_of
from benchmarks.measuring import OUTPUT, Program, Stopwatch
from benchmarks.results import Row, described


def options(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    tokenize = functools.partial(_tokenize, inputs, inputs.mix)
    variants = {
        "`--pack best-fit`": (tokenize("--pack", "best-fit", "--max-length", 2048), "0.77x"),
        "`--pack concat`": (tokenize("--pack", "concat", "--max-length", 2048), "0.77x"),
        "`--max-length`": (tokenize("--max-length", 2048), "0.77x"),
        "`--split`": (tokenize("--split", "validation=0.01"), "0.77x"),
        "`--shuffle`": (tokenize("--shuffle", 1), "0.5x"),
        "Megatron output": (tokenize("--output-format", "megatron"), ""),
        "unchanged rerun": (dataclasses.replace(tokenize(), keeps_output=True), "2 s"),
    }
    yield from _against_plain(inputs, stopwatch, variants)


def formats(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    variants = {
        f"from {each.name}": (_tokenize(inputs, each), "")
        for each in sorted(inputs.formats.iterdir())
    }
    yield from _against_plain(inputs, stopwatch, variants)


def interfaces(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    """Each transform and `Tokenizer.train`, against the command that does the same."""
    for job in ("run", "tokenize", "prepare", "train"):
        definition = [inputs.gpt2] * (job == "tokenize")
        flags = ["--tokenizer", *definition] if definition else ["--no-report"] * (job == "run")
        others = {
            "in your own pipeline": Program.script(
                "", "beamtok", "own_pipeline", job, inputs.mix, OUTPUT, *definition
            )
        }
        if job == "train":
            others["with `Tokenizer.train`"] = Program.script(
                "", "beamtok", "train_in_memory", inputs.mix, OUTPUT
            )
        command = Program.command(job, inputs.mix, "-o", OUTPUT, *flags, label="the command")
        plain, *timings = stopwatch.compare(command, *others.values())
        for name, timing in zip(others, timings, strict=True):
            yield Row.of_processes(f"`{job}`, mix, {name}", timing, plain, "0.9x" * (job == "run"))


def commands(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    done = stopwatch.work / "finished-run"
    stopwatch.prepare(Program.command("run", inputs.mix, "-o", done))
    programs = {
        "`count`, mix": ("count", inputs.mix, "-o", OUTPUT),
        "`train` from its counts": ("train", done / "counts", "-o", OUTPUT, "--vocab-size", 50_000),
        f"`tokenize --config dna`, {size_of(inputs.genomes)} of FASTA": (
            *("tokenize", inputs.genomes, "--tokenizer", inputs.gpt2),
            *("--config", "dna", "-o", OUTPUT),
        ),
        "`report`, mix": ("report", done, "-o", OUTPUT),
        "`verify`, mix": ("verify", done),
        "`encode`, one sentence": ("encode", "--tokenizer", done, "Hello, world."),
    }
    timings = stopwatch.compare(*(Program.command(*arguments) for arguments in programs.values()))
    for name, timing in zip(programs, timings, strict=True):
        yield Row(name, described(timing), goal="5 s" * ("counts" in name))


def report(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    command = ("run", inputs.large, "--config", "lossless", "-o", OUTPUT)
    timings = stopwatch.compare(
        Program.command(*command), Program.command(*command, "--no-report", label="`--no-report`")
    )
    yield Row.of_processes(f"`run --config lossless`, {size_of(inputs.large)}", *timings, "0.91x")


def _tokenize(inputs: Inputs, corpus: Path, *flags: object) -> Program:
    return Program.command(
        "tokenize",
        corpus,
        "--tokenizer",
        inputs.gpt2,
        "-o",
        OUTPUT,
        *flags,
        label="plain `tokenize`",
    )


def _against_plain(
    inputs: Inputs, stopwatch: Stopwatch, variants: dict[str, tuple[Program, str]]
) -> Iterator[Row]:
    programs = (program for program, _ in variants.values())
    plain, *timings = stopwatch.compare(_tokenize(inputs, inputs.mix), *programs)
    for (name, (_, goal)), timing in zip(variants.items(), timings, strict=True):
        yield Row.of_processes(f"`tokenize`, mix, {name}", timing, plain, goal)
