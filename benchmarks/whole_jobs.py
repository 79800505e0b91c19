"""Whole processes, from start to exit, against other tools."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.inputs import Inputs, size_of
from benchmarks.measuring import OUTPUT, Program, Stopwatch, Timing
from benchmarks.results import Row, described

_LOSSLESS = ("--config", "lossless", "--pattern", "gpt2")


def train(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    """gigabpe reads only text, line by line, so its merges differ and are not compared."""
    ours, from_text, theirs = stopwatch.compare(
        Program.command("train", inputs.large, "-o", OUTPUT, *_LOSSLESS),
        Program.command("train", inputs.large_text, "-o", OUTPUT, *_LOSSLESS),
        Program.script("gigabpe", "gigabpe", "train_gigabpe", inputs.large_text, OUTPUT),
    )
    yield Row.of_processes(f"`train`, {size_of(inputs.large)}", ours, theirs, "2x, in 1 GB")
    yield Row.of_processes("The same from the peer's text files", from_text, theirs)


def tokenize(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    """No tokenizer that reads and writes with pyarrow can beat pyarrow doing only that."""
    shards = stopwatch.work / "shards"
    stopwatch.prepare(
        Program.command("tokenize", inputs.mix, "--tokenizer", inputs.gpt2, "-o", shards)
    )
    ours, plain, tuned, bound, one_worker = stopwatch.compare(
        _beamtok(inputs.large, inputs.gpt2),
        _gigatoken(inputs.large, inputs.gpt2),
        _gigatoken(inputs.large, inputs.gpt2, "tuned"),
        Program.script(
            "pyarrow reading and writing alone",
            "beamtok",
            "pyarrow_alone",
            inputs.large,
            inputs.mix,
            shards,
            OUTPUT,
        ),
        _beamtok(inputs.large, inputs.gpt2, "--workers", 1, label="one worker"),
    )
    _check_agreement(ours, plain)
    for other, goal in (
        (plain, "1.5x, in half the memory"),
        (tuned, ""),
        (bound, "the bound"),
        (one_worker, "1.8x"),
    ):
        yield Row.of_processes(f"`tokenize`, {size_of(inputs.large)}, GPT-2", ours, other, goal)


def other_inputs(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    trained = stopwatch.work / "trained"
    stopwatch.prepare(Program.command("train", inputs.mix, "-o", trained, *_LOSSLESS))
    for kind, corpus, tokenizer in (
        ("our own 32,000 tokens", inputs.large, trained / "tokenizer.json"),
        ("documents of 140 characters", inputs.tweets, inputs.gpt2),
        ("unseen text", inputs.unseen, inputs.gpt2),
        ("GPT-2", inputs.small, inputs.gpt2),
    ):
        timings = stopwatch.compare(_beamtok(corpus, tokenizer), _gigatoken(corpus, tokenizer))
        _check_agreement(*timings)
        yield Row.of_processes(f"`tokenize`, {size_of(corpus)}, {kind}", *timings)


def datatrove(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    peer = Program.script(
        "datatrove", "datatrove", "tokenize_datatrove", inputs.large, inputs.gpt2, OUTPUT
    )
    ours, theirs = stopwatch.compare(
        Program.command(
            "tokenize", inputs.large, "--tokenizer", inputs.gpt2, "--eos", "-o", OUTPUT
        ),
        dataclasses.replace(peer, is_slow=True),
    )
    yield Row.of_processes(f"`tokenize`, {size_of(inputs.large)}, GPT-2", ours, theirs, "30x")


def prepare(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    """The two splitters draw some boundaries differently, so their rows are not compared."""
    peer = Program.script(
        "sentencex script", "tokenizers-0", "prepare_sentencex", inputs.mix, OUTPUT
    )
    timings = stopwatch.compare(
        Program.command("prepare", inputs.mix, "-o", OUTPUT),
        dataclasses.replace(peer, is_slow=True),
    )
    yield Row.of_processes(f"`prepare`, {size_of(inputs.mix)}", *timings, "3x")


def run(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    peer = Program.script(
        "sentencex, tokenizers 0.23 and pyarrow",
        "tokenizers-0",
        "run_tokenizers",
        inputs.mix,
        OUTPUT,
    )
    timings = stopwatch.compare(
        Program.command("run", inputs.mix, "-o", OUTPUT), dataclasses.replace(peer, is_slow=True)
    )
    yield Row.of_processes(f"`run`, {size_of(inputs.mix)}", *timings, "15x")


def chat(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    chats, model = inputs.chats, inputs.chat_model
    timings = stopwatch.compare(
        Program.command("tokenize", chats, "--chat", "--tokenizer", model, "-o", OUTPUT),
        Program.script("transformers", "transformers", "chat_transformers", chats, model, OUTPUT),
    )
    _check_agreement(*timings)
    yield Row.of_processes(f"`tokenize --chat`, {size_of(chats)}", *timings, "2x")


def uneven(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    timings = stopwatch.compare(
        _beamtok(inputs.uneven, inputs.gpt2),
        _beamtok(inputs.uneven, inputs.gpt2, "--workers", 1, label="one worker"),
    )
    yield Row.of_processes(f"`tokenize`, {size_of(inputs.uneven)}, uneven files", *timings, "1.8x")


def startup(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    small_run = Program.command("run", inputs.small, "-o", OUTPUT)
    first_ever = dataclasses.replace(small_run, variables={"BEAMTOK_CACHE_DIR": f"{OUTPUT}/cache"})
    warm, cold, help_text = stopwatch.compare(small_run, first_ever, Program.command("--help"))
    yield Row("`run`, 1 MB", described(warm), goal="2.5 s")
    yield Row(
        "First-ever compile, on top of that", f"{cold.seconds - warm.seconds:.1f} s", goal="20 s"
    )
    yield Row("`--help`", described(help_text), goal="0.3 s")


def _beamtok(corpus: Path, tokenizer: Path, *flags: object, label: str = "beamtok") -> Program:
    as_the_peer = ("--no-eos", "--allow-special")
    return Program.command(
        "tokenize",
        corpus,
        "--tokenizer",
        tokenizer,
        "-o",
        OUTPUT,
        *as_the_peer,
        *flags,
        label=label,
    )


def _gigatoken(corpus: Path, tokenizer: Path, *flags: str) -> Program:
    label = "the same with our Parquet settings" if flags else "gigatoken and pyarrow"
    return Program.script(
        label, "gigatoken", "tokenize_gigatoken", corpus, tokenizer, OUTPUT, *flags
    )


def _check_agreement(ours: Timing, theirs: Timing) -> None:
    if _checksum(ours.output) != _checksum(theirs.output):
        raise SystemExit(f"beamtok and {theirs.label} give different ids")


def _checksum(folder: Path) -> tuple[int, int]:
    """Count and hash all ids, whatever the order of the rows."""
    count = total = 0
    for path in folder.rglob("*.parquet"):
        for rows in pq.ParquetFile(path).iter_batches(256, columns=["input_ids"]):
            ids = rows["input_ids"].flatten().to_numpy().astype(np.int64)
            count, total = count + len(ids), total + int(ids @ ids)
    return count, total
