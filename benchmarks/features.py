"""What each preset, format, option and interface costs, against beamtok's own plain job."""

import dataclasses
from collections.abc import Iterator

from benchmarks.inputs import Inputs
from benchmarks.measuring import OUTPUT, Program, Stopwatch
from benchmarks.results import Row, described


def options(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    def tokenize(*flags: object, corpus: object = inputs.mix) -> Program:
        return Program.command(
            "tokenize",
            corpus,
            "--tokenizer",
            inputs.gpt2,
            "-o",
            OUTPUT,
            *flags,
            label="plain JSON Lines",
        )

    in_pipeline = Program.script("", "beamtok", "own_pipeline", inputs.mix, inputs.gpt2, OUTPUT)
    variants = {
        "`--pack best-fit`": (tokenize("--pack", "best-fit", "--max-length", 2048), "0.77x"),
        "`--pack concat`": (tokenize("--pack", "concat", "--max-length", 2048), "0.77x"),
        "`--max-length`": (tokenize("--max-length", 2048), "0.77x"),
        "`--split`": (tokenize("--split", "validation=0.01"), "0.77x"),
        "`--shuffle`": (tokenize("--shuffle", 1), "0.5x"),
        "Megatron output": (tokenize("--output-format", "megatron"), ""),
        **{
            f"from {each.name}": (tokenize(corpus=each), "")
            for each in sorted(inputs.formats.iterdir())
        },
        "in a pipeline of your own": (in_pipeline, ""),
        "unchanged rerun": (dataclasses.replace(tokenize(), keeps_output=True), "2 s"),
    }
    plain, *timings = stopwatch.compare(tokenize(), *(program for program, _ in variants.values()))
    for (name, (_, goal)), timing in zip(variants.items(), timings, strict=True):
        yield Row.of_processes(f"`tokenize`, mix, {name}", timing, plain, goal)


def commands(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    done = stopwatch.work / "finished-run"
    Stopwatch(stopwatch.work, 1, 1).compare(Program.command("run", inputs.mix, "-o", done))
    programs = {
        "`count`, mix": ("count", inputs.mix, "-o", OUTPUT),
        "`train` from its counts": ("train", done / "counts", "-o", OUTPUT, "--vocab-size", 50_000),
        "`verify`, mix": ("verify", done),
        "`encode`, one sentence": ("encode", "--tokenizer", done, "Hello, world."),
    }
    timings = stopwatch.compare(*(Program.command(*arguments) for arguments in programs.values()))
    for name, timing in zip(programs, timings, strict=True):
        yield Row(name, described(timing), goal="5 s" * ("counts" in name))
    command = ("run", inputs.large, "--config", "lossless", "-o", OUTPUT)
    timings = stopwatch.compare(
        Program.command(*command), Program.command(*command, "--no-report", label="`--no-report`")
    )
    yield Row.of_processes("`run --config lossless`, large mix", *timings, "0.91x")
