"""What superwords and parity gain on held-out text, and what they cost in time and memory."""

import dataclasses
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from beamtok import Tokenizer, load_config
from beamtok.configs.patterns import PATTERNS
from beamtok.ragged import Ragged
from beamtok.tokenizers.lexicon import Lexicon
from beamtok.tokenizers.trainers.word_counts import WordFinder
from benchmarks.in_memory import _compare, _row
from benchmarks.inputs import CORPORA, Inputs, made_once, size_of
from benchmarks.measuring import OUTPUT, Program, Stopwatch
from benchmarks.results import Row

_PLAIN = ("--config", "lossless", "--vocab-size", 64_000)
_SUPERWORDS = (*_PLAIN, "--superwords", 16_000)
_WRAPPED = re.compile(r"(?<=\S)[ \t]*\n[ \t]*(?=\S)")


class _Inputs(Inputs):
    @made_once
    def tenths(self, folder: Path) -> None:
        """Each corpus with every tenth document held out. English has its wrapped lines rejoined."""
        for name in CORPORA:
            texts = [record["text"] for record in _read(self.corpus(name))]
            if name == "english":
                texts = [_WRAPPED.sub(" ", text.replace("\r\n", "\n")) for text in texts]
            _write(folder / f"held/{name}.jsonl", ({"text": text} for text in texts[::10]))
            del texts[::10]
            _write(folder / f"train/{name}.jsonl", ({"text": text} for text in texts))

    @made_once
    def prose(self, folder: Path) -> None:
        """A gigabyte in which few phrases repeat: each word follows the last as it does in English."""
        texts = [record["text"] for record in _read(self.tenths / "train/english.jsonl")]
        lexicon, random = Lexicon(), np.random.default_rng(0)
        words = lexicon.add(WordFinder(load_config("lossless")).words(Ragged.from_texts(texts)))
        followers, counts = np.roll(words, -1)[words.argsort(kind="stable")], np.bincount(words)
        firsts = np.cumsum(counts) - counts
        for number in range(8):
            columns = [random.choice(words, 14_000)]
            for _ in range(1899):
                columns.append(
                    followers[firsts[columns[-1]] + random.integers(counts[columns[-1]])]
                )
            rows = np.column_stack(columns)
            offsets = np.arange(0, rows.size + 1, len(columns), dtype=np.int32)
            made = lexicon.words().join(Ragged(rows.ravel(), offsets)).to_strings().to_pylist()
            _write(folder / f"{number}.jsonl", ({"text": text} for text in made))

    @made_once
    def languages(self, folder: Path) -> None:
        """NTREX's languages. A fifth of its stories are the parallel text, and a fifth held out."""
        records = _read(self.corpus("multilingual"))
        ntrex = {each["id"]: each for each in records if each["id"].startswith("ntrex/")}
        stories = sorted({name.split("/", 2)[2] for name in ntrex})
        fifths = {name: stories.index(name.split("/", 2)[2]) % 5 for name in ntrex}
        languages = {each["lang"] for each in ntrex.values()}
        for name, fifth in (("parallel", 0), ("held", 1)):
            _write(
                folder / f"{name}.jsonl", (ntrex[each] for each in ntrex if fifths[each] == fifth)
            )
        rest = (each for each in records if fifths.get(each["id"], 2) > 1)
        _write(folder / "train.jsonl", (each for each in rest if each.get("lang") in languages))


def superwords(given: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    inputs = _Inputs(*dataclasses.astuple(given))
    for name, corpus, goals in (
        ("English", inputs.tenths / "train/english.jsonl", {"english": "1.25x"}),
        (
            "the mix",
            inputs.tenths / "train",
            dict.fromkeys(CORPORA, "") | {"code": "1x", "hindi": "1x"},
        ),
    ):
        ours, plain = (_trained(stopwatch, corpus, *flags) for flags in (_SUPERWORDS, _PLAIN))
        for held, goal in goals.items():
            fewer, more = (
                _tokens(each, inputs.tenths / f"held/{held}.jsonl").total()
                for each in (ours, plain)
            )
            work = f"Tokens with superwords from {name}, held-out {held}"
            yield Row(work, f"{fewer:,}", "plain BPE", f"{more:,}", more / fewer, goal)
    alone = stopwatch.work / "tokenizers" / "superwords.json"
    alone.write_bytes(ours.files["tokenizer.json"])
    for name in CORPORA:
        corpus = inputs.tenths / f"train/{name}.jsonl"
        timings = _compare(stopwatch, "encode", alone, corpus, ["tokenizers-1"])
        yield _row(f"`encode_batch` with superwords, {name}", timings, "2x")
    for name, corpus in (("Linux", inputs.linux), ("made-up prose", inputs.prose)):
        train = ("train", corpus, "-o", OUTPUT)
        timings = stopwatch.compare(
            Program.command(*train, *_SUPERWORDS),
            Program.command(*train, *_PLAIN, label="plain BPE"),
        )
        work = f"`train --superwords`, {size_of(corpus)} of {name}"
        yield Row.of_processes(work, *timings, "0.2x, in 3 GB")


def parity(given: Inputs, stopwatch: Stopwatch) -> Iterator[Row]:
    folder = _Inputs(*dataclasses.astuple(given)).languages
    corpus, parallel, held = (folder / f"{name}.jsonl" for name in ("train", "parallel", "held"))
    plain = ("--config", "lossless", "--group-by", "lang", "--vocab-size", 32_000)
    fair = (*plain, "--parity", parallel)
    arguments = (corpus, parallel, PATTERNS["lossless"], 32_000 - 258, OUTPUT)
    peer = Program.script("`ParityBpeTrainer`", "tokenizers-0", "train_parity", *arguments)
    timings = stopwatch.compare(
        Program.command("train", corpus, "-o", OUTPUT, *fair),
        dataclasses.replace(peer, is_slow=True),
    )
    ours, theirs = (json.loads((each.output / "tokenizer.json").read_bytes()) for each in timings)
    if ours["model"]["merges"] != theirs["model"]["merges"]:
        raise SystemExit("beamtok and ParityBpeTrainer disagree on the merges")
    yield Row.of_processes(
        f"`train --parity`, {corpus.stat().st_size / 1e6:.0f} MB", *timings, "20x"
    )
    for name, flags in {
        "plain BPE": plain,
        "`--temperature 3`": (*plain, "--temperature", 3),
        "`--parity`": fair,
        "`--parity-after 16000`": (*fair, "--parity-after", 16_000),
        "`--parity` with `--superwords 8000`": (*fair, "--superwords", 8000),
    }.items():
        tokens = np.array([*_tokens(_trained(stopwatch, corpus, *flags), held).values()])
        gini = abs(tokens[:, None] - tokens).mean() / (2 * tokens.mean())
        figures = f"Gini {gini:.4f}; {tokens.min():,} to {tokens.max():,}; {tokens.sum():,} in all"
        yield Row(f"Held-out tokens by language, {name}", figures, goal="0.012" * (flags == fair))


def _trained(stopwatch: Stopwatch, corpus: Path, *flags: object) -> Tokenizer:
    folder = stopwatch.work / "tokenizers" / "vocabulary"
    stopwatch.prepare(Program.command("train", corpus, "-o", folder, "--retrain", *flags))
    return Tokenizer.load(folder)


def _tokens(tokenizer: Tokenizer, path: Path) -> Counter[str]:
    """Count them by language."""
    records, tokens = _read(path), Counter[str]()
    rows = tokenizer.encode_batch([each["text"] for each in records], add_special_tokens=False)
    for record, row in zip(records, rows, strict=True):
        tokens[record.get("lang", "")] += len(row)
    return tokens


def _read(path: Path) -> list[dict[str, str]]:
    return list(map(json.loads, path.read_bytes().splitlines()))


def _write(path: Path, records: Iterable[dict[str, str]]) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
