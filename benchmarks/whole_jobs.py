"""Whole processes, from start to exit, against other tools."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.inputs import Inputs
from benchmarks.measuring import OUTPUT, Program, Stopwatch
from benchmarks.results import Row, described

_LOSSLESS = ("--config", "lossless", "--pattern", "gpt2")


def train(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    """gigabpe reads only text, line by line, so its merges differ and are not compared."""
    ours, from_text, theirs = stopwatch.compare(
        Program.command("train", inputs.large, "-o", OUTPUT, *_LOSSLESS),
        Program.command("train", inputs.large_text, "-o", OUTPUT, *_LOSSLESS),
        Program.script("gigabpe", "gigabpe", "train_gigabpe", inputs.large_text, OUTPUT),
    )
    yield Row.of_processes("`train`, large mix as JSON Lines", ours, theirs, "2x, in 1 GB")
    yield Row.of_processes("`train`, large mix as the peer's text files", from_text, theirs)


def tokenize(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    ours, plain, tuned = _against_gigatoken(inputs.large, inputs.gpt2, stopwatch, "plain", "tuned")
    yield Row.of_processes("`tokenize`, large mix, GPT-2", ours, plain, "1.5x, in half the memory")
    yield Row.of_processes("`tokenize`, large mix, GPT-2", ours, tuned)
    trained = stopwatch.work / "trained"
    Stopwatch(stopwatch.work, 1, 1).compare(
        Program.command("train", inputs.mix, "-o", trained, *_LOSSLESS)
    )
    for work, corpus, tokenizer in (
        ("large mix, our own 32,000 tokens", inputs.large, trained / "tokenizer.json"),
        ("mix in documents of 140 characters", inputs.tweets, inputs.gpt2),
        ("unseen text", inputs.unseen, inputs.gpt2),
        ("1 MB", inputs.small, inputs.gpt2),
    ):
        yield Row.of_processes(
            f"`tokenize`, {work}", *_against_gigatoken(corpus, tokenizer, stopwatch, "plain")
        )


def bound(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    """No tokenizer that reads and writes with pyarrow can beat pyarrow doing only that."""
    shards = stopwatch.work / "shards"
    command = ("tokenize", inputs.mix, "--tokenizer", inputs.gpt2, "-o")
    Stopwatch(stopwatch.work, 1, 1).compare(Program.command(*command, shards))
    ours, alone = stopwatch.compare(
        Program.command("tokenize", inputs.large, "--tokenizer", inputs.gpt2, "-o", OUTPUT),
        Program.script(
            "pyarrow reading and writing alone",
            "beamtok",
            "pyarrow_alone",
            inputs.large,
            inputs.mix,
            shards,
            OUTPUT,
        ),
    )
    yield Row.of_processes("`tokenize`, large mix, GPT-2", ours, alone, "the bound")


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
    yield Row.of_processes("`tokenize`, large mix, GPT-2", ours, theirs, "30x")


def prepare(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    """The two splitters draw some boundaries differently, so their rows are not compared."""
    peer = Program.script(
        "sentencex script", "tokenizers-0", "prepare_sentencex", inputs.mix, OUTPUT
    )
    timings = stopwatch.compare(
        Program.command("prepare", inputs.mix, "-o", OUTPUT),
        dataclasses.replace(peer, is_slow=True),
    )
    yield Row.of_processes("`prepare`, mix", *timings, "3x")


def run(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    peer = Program.script(
        "that script, tokenizers 0.23, pyarrow",
        "tokenizers-0",
        "run_tokenizers",
        inputs.mix,
        OUTPUT,
    )
    timings = stopwatch.compare(
        Program.command("run", inputs.mix, "-o", OUTPUT), dataclasses.replace(peer, is_slow=True)
    )
    yield Row.of_processes("`run`, mix", *timings, "15x")


def workers(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    for name, corpus in (("large mix", inputs.large), ("uneven files", inputs.uneven)):
        command = ("tokenize", corpus, "--tokenizer", inputs.gpt2, "-o", OUTPUT, "--workers")
        timings = stopwatch.compare(
            Program.command(*command, 2), Program.command(*command, 1, label="one worker")
        )
        yield Row.of_processes(f"`tokenize`, two workers, {name}", *timings, "1.8x")


def startup(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    small_run = Program.command("run", inputs.small, "-o", OUTPUT)
    first_ever = dataclasses.replace(small_run, variables={"BEAMTOK_CACHE_DIR": f"{OUTPUT}/cache"})
    warm, cold, help_text = stopwatch.compare(small_run, first_ever, Program.command("--help"))
    yield Row("`run`, 1 MB", described(warm), goal="2.5 s")
    yield Row(
        "First-ever compile, on top of that", f"{cold.seconds - warm.seconds:.1f} s", goal="20 s"
    )
    yield Row("`--help`", described(help_text), goal="0.3 s")


def _against_gigatoken(corpus: Path, tokenizer: Path, stopwatch: Stopwatch, *writers: str) -> list:
    labels = {"plain": "gigatoken and pyarrow", "tuned": "the same with our Parquet settings"}
    ours, *peers = stopwatch.compare(
        Program.command(
            "tokenize",
            corpus,
            "--tokenizer",
            tokenizer,
            "--no-eos",
            "--allow-special",
            "-o",
            OUTPUT,
        ),
        *(
            Program.script(
                labels[writer], "gigatoken", "tokenize_gigatoken", corpus, tokenizer, OUTPUT, writer
            )
            for writer in writers
        ),
    )
    if _checksum(ours.output) != _checksum(peers[0].output):
        raise SystemExit(f"beamtok and gigatoken give different ids for {corpus}")
    return [ours, *peers]


def _checksum(folder: Path) -> tuple[int, int]:
    """Count and hash all ids, whatever the order of the rows."""
    count = total = 0
    for path in folder.rglob("*.parquet"):
        for rows in pq.ParquetFile(path).iter_batches(256, columns=["input_ids"]):
            ids = rows["input_ids"].flatten().to_numpy().astype(np.int64)
            count, total = count + len(ids), total + int(ids @ ids)
    return count, total
