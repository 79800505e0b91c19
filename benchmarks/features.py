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


def selecting(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    """Linux has no copies, and the filter drops nothing, so there selecting saves no work."""
    flags = ("--where", "len(text) > 0", "--dedup")
    corpora = {"Linux": inputs.linux, "the mix": inputs.mix, "short documents": inputs.tweets}
    for name, corpus in corpora.items():
        programs = [_tokenize(inputs, corpus, *more) for more in ((), flags, ("--tokens", "20M"))]
        plain, distinct, sampled = stopwatch.compare(*programs)
        work = f"`tokenize`, {size_of(corpus)} of {name}"
        yield Row.of_processes(f"{work}, `--where`, `--dedup`", distinct, plain, "0.77x")
        yield Row.of_processes(f"{work}, `--tokens 20M`", sampled, plain)


def formats(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    for size, corpus, folder in (
        ("mix", inputs.mix, inputs.formats),
        ("1 MB", inputs.small, inputs.small_formats),
    ):
        kinds = sorted(folder.iterdir())
        plain, *timings = stopwatch.compare(*(_tokenize(inputs, each) for each in (corpus, *kinds)))
        rows = [
            Row.of_processes(f"`tokenize`, {size}, from {kind.name}", timing, plain)
            for kind, timing in zip(kinds, timings, strict=True)
        ]
        if corpus == inputs.small:
            slowest = min(rows, key=lambda row: row.ratio)
            rows = [dataclasses.replace(slowest, work=f"{slowest.work}, the slowest format")]
        yield from rows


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


def large_jobs(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    size, run = size_of(inputs.large), ("run", inputs.large, "-o", OUTPUT)
    timings = stopwatch.compare(
        Program.command(*run), Program.command(*run, "--no-report", label="`--no-report`")
    )
    yield Row.of_processes(f"`run`, {size}", *timings, "0.91x")
    timings = stopwatch.compare(
        _tokenize(inputs, inputs.large, "--shuffle", 1), _tokenize(inputs, inputs.large)
    )
    yield Row.of_processes(f"`tokenize`, {size}, `--shuffle`", *timings, "0.5x, in 1 GB")
    for name, corpus in (("1 MB", inputs.small), ("mix", inputs.mix)):
        train = ("train", corpus, "-o", OUTPUT)
        unigram = dataclasses.replace(Program.command(*train, "--model", "unigram"), is_slow=True)
        timings = stopwatch.compare(unigram, Program.command(*train, label="BPE"))
        yield Row.of_processes(f"`train --model unigram`, {name}", *timings)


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
