"""The Python API on one core, with a cold word cache, on texts that are already in memory."""

import dataclasses
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.inputs import CORPORA, Inputs
from benchmarks.measuring import Program, Stopwatch, Timing
from benchmarks.results import Row

_ENVIRONMENTS = {"tiktoken": "gigatoken", "sentencepiece": "tokenizers-0"}
_CUSTOM_PATTERN = r" ?\p{Lu}?[\p{Ll}\p{Lo}\p{M}]+| ?\p{Lu}+|\p{N}{1,2}|\s+|[^\s\p{L}\p{N}]+"


def encode(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    ratios = []
    for name, tokenizer in (("GPT-2", inputs.gpt2), ("Qwen", inputs.qwen / "tokenizer.json")):
        for corpus in (*CORPORA, "unseen"):
            timings = _compare(
                stopwatch, "encode", tokenizer, inputs.corpus(corpus), ["gigatoken", "tokenizers-1"]
            )
            row = _row(f"`encode_batch`, {name}, {corpus}", timings, "0.9x" * (corpus in CORPORA))
            ratios += [row.ratio] if corpus in CORPORA else []
            yield row
    yield Row(
        "`encode_batch`, geometric mean of the four corpora",
        "",
        against="the faster peer",
        ratio=statistics.geometric_mean(ratios),
        goal="1.5x",
    )


def prepared(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    for name, tokenizer in (
        ("NFC and whitespace collapse", _trained(inputs, stopwatch, "bytelevel")),
        ("a custom pattern", _trained(inputs, stopwatch, "lossless", "--pattern", _CUSTOM_PATTERN)),
    ):
        timings = _compare(
            stopwatch,
            "encode",
            tokenizer / "tokenizer.json",
            inputs.mix / "0.jsonl",
            ["tokenizers-1"],
        )
        yield _row(f"`encode_batch` with {name}", timings, "3x")


def decode(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    timings = _compare(
        stopwatch,
        "decode",
        inputs.gpt2,
        inputs.mix / "0.jsonl",
        ["gigatoken", "tokenizers-1", "tiktoken"],
    )
    yield _row("`decode_batch`, GPT-2", timings, "2x")
    ours, theirs = _compare(
        stopwatch, "sentences", inputs.gpt2, inputs.corpus("english"), ["tiktoken"]
    )
    each = [
        f"{timing.seconds / timing.reported['texts'] * 1e6:.1f} µs" for timing in (ours, theirs)
    ]
    yield Row(
        "`encode`, one short sentence",
        each[0],
        theirs.label,
        each[1],
        theirs.seconds / ours.seconds,
        "1x",
    )


def presets(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    names = ("bytelevel", "lossless", "hindi", "hindi-bytes", "cased")
    programs = [
        _program("beamtok", "encode", _trained(inputs, stopwatch, name), inputs.mix / "0.jsonl")
        for name in names
    ]
    default, *timings = stopwatch.compare(*programs)
    for name, timing in zip(names[1:], timings, strict=True):
        yield _row(
            f"`encode_batch`, `{name}`",
            [timing, dataclasses.replace(default, label="`bytelevel`")],
            "0.5x",
        )
    (timing,) = stopwatch.compare(
        _program("beamtok", "dna", inputs.gpt2, inputs.corpora / "genome.fasta")
    )
    yield Row("`encode_batch`, `dna`", _rate(timing), goal="500 MB/s")


def libraries(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    """These use all cores, as the libraries do."""
    for name, library, tokenizer in (
        ("WordPiece", "tokenizers-0", inputs.hub_file("google-bert/bert-base-multilingual-cased")),
        ("SentencePiece", "sentencepiece", inputs.hub_file("google-t5/t5-small", "spiece.model")),
    ):
        timings = _compare(stopwatch, "all-cores", tokenizer, inputs.corpus("hindi"), [library])
        yield _row(f"`encode_batch`, {name}, all cores", timings, "0.8x")
    (timing,) = stopwatch.compare(
        _program("beamtok", "load", inputs.qwen_ranks, inputs.small / "english.jsonl")
    )
    yield Row("Loading Qwen's ranks", f"{timing.seconds:.2f} s", goal="1 s")


def _trained(inputs: Inputs, stopwatch: Stopwatch, preset: str, *flags: str) -> Path:
    folder = stopwatch.work / "tokenizers" / f"{preset}-{len(flags)}"
    stopwatch.prepare(
        Program.command("train", inputs.mix / "1.jsonl", "-o", folder, "--config", preset, *flags)
    )
    return folder


def _program(library: str, task: str, tokenizer: Path, corpus: Path) -> Program:
    program = Program.script(
        library, _ENVIRONMENTS.get(library, library), "call_api", library, task, tokenizer, corpus
    )
    return (
        program
        if task == "all-cores"
        else dataclasses.replace(program, variables={"BENCHMARK_ONE_CORE": "1"})
    )


def _compare(
    stopwatch: Stopwatch, task: str, tokenizer: Path, corpus: Path, peers: Sequence[str]
) -> list[Timing]:
    timings = stopwatch.compare(
        *(_program(library, task, tokenizer, corpus) for library in ("beamtok", *peers))
    )
    for timing in timings:
        if timing.reported["checksum"] != timings[0].reported["checksum"]:
            raise SystemExit(f"beamtok and {timing.label} disagree on {corpus} with {tokenizer}")
    return timings


def _row(work: str, timings: Sequence[Timing], goal: str) -> Row:
    ours, fastest = timings[0], min(timings[1:], key=lambda timing: timing.seconds)
    return Row(
        work, _rate(ours), fastest.label, _rate(fastest), fastest.seconds / ours.seconds, goal
    )


def _rate(timing: Timing) -> str:
    return f"{timing.reported['bytes'] / timing.seconds / 1e6:,.0f} MB/s"
