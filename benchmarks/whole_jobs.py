"""Whole processes, from start to exit, against other tools."""

import dataclasses
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.inputs import Inputs, size_of
from benchmarks.measuring import OUTPUT, Program, Stopwatch, Timing
from benchmarks.results import Row, described

_LOSSLESS = ("--config", "lossless", "--pattern", "gpt2")


def tokenize(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    for name, corpus in inputs.large_ones.items():
        for model, tokenizer in (("GPT-2", inputs.gpt2), ("Llama 3", inputs.llama3)):
            has_csv = model == "GPT-2"
            ours, *from_csv, plain, tuned = stopwatch.compare(
                _beamtok(corpus, tokenizer, label="our JSON Lines"),
                *[_beamtok(inputs.csv / corpus.name, tokenizer)] * has_csv,
                _gigatoken(corpus, tokenizer),
                _gigatoken(corpus, tokenizer, "tuned"),
            )
            _check_agreement(ours, tuned)
            work = f"`tokenize`, {name}, {model}"
            yield Row.of_processes(work, ours, plain, "2.5x, in 1 GB")
            yield Row.of_processes(work, ours, tuned, "1.6x")
            for timing in from_csv:
                yield Row.of_processes(f"{work}, from CSV", timing, ours, "0.9x")


def train(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    """gigabpe reads only text, line by line, so its merges differ and are not compared."""
    as_text = (inputs.large_text, inputs.linux_text)
    for (name, corpus), text in zip(inputs.large_ones.items(), as_text, strict=True):
        timings = stopwatch.compare(
            Program.command("train", corpus, "-o", OUTPUT, *_LOSSLESS),
            Program.script("gigabpe", "gigabpe", "train_gigabpe", text, OUTPUT),
        )
        yield Row.of_processes(f"`train`, {name}", *timings, "2.5x, in 1 GB")


def tweets(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    yield _side_by_side(stopwatch, "documents of 140 characters", inputs.tweets, inputs.gpt2, "2x")


def small_run(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    (timing,) = stopwatch.compare(Program.command("run", inputs.small, "-o", OUTPUT))
    yield Row("`run`, 1 MB", described(timing), goal="2 s")


def other_inputs(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    trained = stopwatch.work / "trained"
    stopwatch.prepare(Program.command("train", inputs.mix, "-o", trained, *_LOSSLESS))
    yield _side_by_side(
        stopwatch, "our own 32,000 tokens", inputs.large, trained / "tokenizer.json"
    )
    yield _side_by_side(stopwatch, "unseen text", inputs.unseen, inputs.gpt2)
    yield _side_by_side(stopwatch, "GPT-2", inputs.small, inputs.gpt2)


def families(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    """Each is against the fastest script that can run it, with the tuned Parquet settings."""
    mistral, corpus = inputs.mistral / "tokenizer.json", inputs.large
    for name, tokenizer in (("Mistral", mistral), ("BERT", inputs.bert)):
        arguments = ("tokenizers-1", "tokenize_tokenizers", corpus, tokenizer, OUTPUT)
        peers = [Program.script("tokenizers 1.x and pyarrow, tuned", *arguments)]
        peers += [_gigatoken(corpus, tokenizer, "tuned")] * (name == "Mistral")
        ours, *theirs = stopwatch.compare(
            _beamtok(corpus, tokenizer, "--no-bos"),
            *(dataclasses.replace(peer, is_slow=True) for peer in peers),
        )
        fastest = min(theirs, key=lambda timing: timing.seconds)
        _check_agreement(ours, fastest)
        yield Row.of_processes(f"`tokenize`, {size_of(corpus)}, {name}", ours, fastest, "3x")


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
    yield Row.of_processes(f"`prepare`, {size_of(inputs.mix)}", *timings, "4x")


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


def workers(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    """More workers than cores are no faster, but show what each adds to the memory."""
    for kind, corpus in (("", inputs.large), (", uneven files", inputs.uneven)):
        timings = stopwatch.compare(
            _beamtok(corpus, inputs.gpt2),
            _beamtok(corpus, inputs.gpt2, "--workers", 1, label="one worker"),
        )
        yield Row.of_processes(f"`tokenize`, {size_of(corpus)}{kind}", *timings, "1.8x")
    for job, flags in (("tokenize", ["--tokenizer", inputs.gpt2]), ("train", _LOSSLESS)):
        for count in (4, 8):
            command = Program.command(job, inputs.large, "-o", OUTPUT, *flags, "--workers", count)
            (timing,) = stopwatch.compare(command)
            yield Row(f"`{job}`, {size_of(inputs.large)}, {count} workers", described(timing))


def startup(inputs: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    small = Program.command("run", inputs.small, "-o", OUTPUT)
    first_ever = dataclasses.replace(small, variables={"BEAMTOK_CACHE_DIR": f"{OUTPUT}/cache"})
    warm, cold, help_text = stopwatch.compare(small, first_ever, Program.command("--help"))
    yield Row(
        "First-ever compile, on top of `run`", f"{cold.seconds - warm.seconds:.1f} s", goal="20 s"
    )
    yield Row("`--help`", described(help_text), goal="0.3 s")


def _side_by_side(
    stopwatch: Stopwatch, kind: str, corpus: Path, tokenizer: Path, goal: str = ""
) -> Row:
    timings = stopwatch.compare(_beamtok(corpus, tokenizer), _gigatoken(corpus, tokenizer))
    _check_agreement(*timings)
    return Row.of_processes(f"`tokenize`, {size_of(corpus)}, {kind}", *timings, goal)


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
    label = "gigatoken and pyarrow, tuned" if flags else "gigatoken and pyarrow"
    return Program.script(
        label, "gigatoken", "tokenize_gigatoken", corpus, tokenizer, OUTPUT, *flags
    )


def _check_agreement(ours: Timing, theirs: Timing) -> None:
    if _checksum(ours.output) != _checksum(theirs.output):
        raise SystemExit(f"beamtok and {theirs.label} give different ids")


def _checksum(folder: Path) -> tuple[int, int]:
    """Count and hash all ids, whatever the order of the rows."""
    with ThreadPoolExecutor() as pool:
        counts, totals = zip(*pool.map(_checksum_of_file, folder.rglob("*.parquet")), strict=True)
    return sum(counts), sum(totals)


def _checksum_of_file(path: Path) -> tuple[int, int]:
    count = total = 0
    for rows in pq.ParquetFile(path).iter_batches(256, columns=["input_ids"]):
        ids = rows["input_ids"].flatten().to_numpy().astype(np.int64)
        count, total = count + len(ids), total + int(ids @ ids)
    return count, total
