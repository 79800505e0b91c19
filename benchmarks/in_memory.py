"""The Python API on one core, with a cold word cache, on texts that are already in memory."""

import dataclasses
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.inputs import CORPORA, Inputs
from benchmarks.measuring import Program, Stopwatch, Timing
from benchmarks.results import Row

_ENVIRONMENTS = {"tiktoken": "gigatoken"}
_BOTH, _HUGGING_FACE = ("gigatoken", "tokenizers-1"), ("tokenizers-1",)
_CUSTOM_PATTERN = r" ?\p{Lu}?[\p{Ll}\p{Lo}\p{M}]+| ?\p{Lu}+|\p{N}{1,2}|\s+|[^\s\p{L}\p{N}]+"


def _families(inputs: Inputs) -> dict[str, tuple[Path, Sequence[str], str]]:
    """Return each one's file, the peers that can run it, and the goal."""
    return {
        "GPT-2": (inputs.gpt2, _BOTH, "1.5x"),
        "Qwen": (inputs.qwen / "tokenizer.json", _BOTH, "1.5x"),
        "Llama 3": (inputs.llama3, _BOTH, "1.5x"),
        "Mistral": (inputs.mistral / "tokenizer.json", _BOTH, "2x"),
        "BERT, cased": (inputs.bert, _HUGGING_FACE, "3x"),
        "BERT, uncased": (inputs.hub_file("google-bert/bert-base-uncased"), _HUGGING_FACE, "3x"),
        "T5": (inputs.hub_file("google-t5/t5-small"), _HUGGING_FACE, "3x"),
        "XLM-R": (inputs.hub_file("FacebookAI/xlm-roberta-base"), _HUGGING_FACE, "3x"),
    }


def encode(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    """Give the geometric means over the corpora, each against the peer that is fastest on it."""
    for name, (tokenizer, peers, goal) in _families(inputs).items():
        ours, theirs, ratios = [], [], {}
        for corpus in (*CORPORA, "unseen"):
            own, *others = _compare(stopwatch, "encode", tokenizer, inputs.corpus(corpus), peers)
            fastest = min(others, key=lambda timing: timing.seconds)
            ours.append(own)
            theirs.append(fastest)
            ratios[corpus] = fastest.seconds / own.seconds
        worst = min(ratios, key=ratios.get)
        yield Row(
            f"`encode_batch`, {name}",
            _rate(*ours),
            " or ".join(sorted({timing.label for timing in theirs})),
            _rate(*theirs),
            statistics.geometric_mean(ratios.values()),
            f"{goal}. Lowest: {ratios[worst]:.2f}x, {worst}",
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
    for name in ("GPT-2", "Mistral", "BERT, uncased", "XLM-R"):
        tokenizer, peers, _ = _families(inputs)[name]
        peers = [*peers, *["tiktoken"] * (name == "GPT-2")]
        timings = _compare(stopwatch, "decode", tokenizer, inputs.mix / "0.jsonl", peers)
        yield _row(f"`decode_batch`, {name}", timings, "2x")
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
            "0.7x" if name == "hindi" else "0.5x",
        )
    (timing,) = stopwatch.compare(
        _program("beamtok", "dna", inputs.gpt2, inputs.corpora / "genome.fasta")
    )
    yield Row("`encode_batch`, `dna`", _rate(timing), goal="500 MB/s")


def loading(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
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
    is_byte_level = tokenizer.suffix != ".json" or b"ByteLevel" in tokenizer.read_bytes()
    is_slow = library == "tokenizers-1" and not is_byte_level
    return dataclasses.replace(program, variables={"BENCHMARK_ONE_CORE": "1"}, is_slow=is_slow)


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


def _rate(*timings: Timing) -> str:
    rates = (timing.reported["bytes"] / timing.seconds / 1e6 for timing in timings)
    return f"{statistics.geometric_mean(rates):,.0f} MB/s"
