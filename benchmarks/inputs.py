"""The benchmark's inputs, made once from the corpora."""

import dataclasses
import functools
import gzip
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import huggingface_hub
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import beamtok

CORPORA = ("english", "code", "hindi", "multilingual")
_FILES = 8


def made_once(make: Callable[["Inputs", Path], object]) -> "functools.cached_property[Path]":
    """Give `make` a folder to fill, unless an earlier run has."""

    def folder_of(inputs: "Inputs") -> Path:
        folder = inputs.work / "inputs" / f"{make.__name__}-{inputs.gigabytes}"
        if not folder.exists():
            draft = folder.with_name(f"{folder.name}.draft")
            draft.mkdir(parents=True, exist_ok=True)
            make(inputs, draft)
            draft.rename(folder)
        return folder

    return functools.cached_property(folder_of)


@dataclasses.dataclass
class Inputs:
    corpora: Path
    qwen_ranks: Path
    work: Path
    gigabytes: float

    def corpus(self, name: str) -> Path:
        return (self.unseen if name == "unseen" else self.corpora) / f"{name}.jsonl"

    def hub_file(self, repository: str, name: str = "tokenizer.json") -> Path:
        return Path(huggingface_hub.hf_hub_download(repository, name))

    @functools.cached_property
    def gpt2(self) -> Path:
        return self.hub_file("openai-community/gpt2")

    @functools.cached_property
    def chat_model(self) -> Path:
        repository = "HuggingFaceTB/SmolLM2-135M-Instruct"
        self.hub_file(repository, "tokenizer_config.json")
        return self.hub_file(repository).parent

    @made_once
    def qwen(self, folder: Path) -> None:
        beamtok.Tokenizer.load(self.qwen_ranks, pattern="qwen").save(folder)

    @made_once
    def mix(self, folder: Path) -> None:
        for number, lines in enumerate(self._dealt()):
            (folder / f"{number}.jsonl").write_bytes(b"".join(lines))

    @made_once
    def large(self, folder: Path) -> None:
        for file in self.mix.iterdir():
            (folder / file.name).write_bytes(file.read_bytes() * self._repeats)

    @made_once
    def large_text(self, folder: Path) -> None:
        for number, lines in enumerate(self._dealt()):
            text = "".join(f"{json.loads(line)['text']}\n" for line in lines)
            (folder / f"{number}.txt").write_bytes(text.encode() * self._repeats)

    @made_once
    def uneven(self, folder: Path) -> None:
        """The large mix again, in one file of five eighths, one of a quarter, and 64 small ones."""
        files = sorted(self.large.iterdir())
        for name, some in (("huge", files[:5]), ("middling", files[5:7])):
            (folder / f"{name}.jsonl").write_bytes(b"".join(file.read_bytes() for file in some))
        lines = files[7].read_bytes().splitlines(keepends=True)
        for number in range(64):
            (folder / f"small-{number}.jsonl").write_bytes(b"".join(lines[number::64]))

    @made_once
    def small(self, folder: Path) -> None:
        """One megabyte, a quarter from each corpus."""
        for name in CORPORA:
            openings = (text[:5000] for text in _texts(self.corpus(name)))
            sizes = itertools.accumulate(
                len(text[:5000].encode()) for text in _texts(self.corpus(name))
            )
            _write_lines(
                folder / f"{name}.jsonl",
                (text for text, size in zip(openings, sizes, strict=True) if size <= 250_000),
            )

    @made_once
    def tweets(self, folder: Path) -> None:
        """The mix in documents of 140 characters."""
        for file in self.mix.iterdir():
            pieces = (
                text[start : start + 140]
                for text in _texts(file)
                for start in range(0, len(text), 140)
            )
            _write_lines(folder / file.name, pieces)

    @made_once
    def unseen(self, folder: Path) -> None:
        """Text that nothing was tuned on: this machine's documentation, manuals and C headers."""
        roots = map(Path, ("/usr/share/doc", "/usr/share/man", "/usr/include"))
        files = sorted(
            file
            for root in roots
            for file in root.rglob("*")
            if file.is_file() and not file.is_symlink()
        )
        contents = (
            gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
            for file in files
        )
        texts = (content.decode(errors="ignore") for content in contents if b"\0" not in content)
        _write_lines(folder / "unseen.jsonl", filter(None, texts))

    @made_once
    def formats(self, folder: Path) -> None:
        """The mix in other formats, a folder each."""
        for name in ("gzip", "zstd", "parquet", "csv", "text"):
            (folder / name).mkdir(exist_ok=True)
        for file in self.mix.iterdir():
            table = pa.table({"text": list(_texts(file))})
            pq.write_table(table, folder / "parquet" / f"{file.stem}.parquet")
            pyarrow.csv.write_csv(table, folder / "csv" / f"{file.stem}.csv")
            (folder / "text" / f"{file.stem}.txt").write_bytes("\n".join(_texts(file)).encode())
            for name, suffix in (("gzip", "gz"), ("zstd", "zst")):
                with pa.output_stream(folder / name / f"{file.name}.{suffix}") as stream:
                    stream.write(file.read_bytes())

    @made_once
    def chats(self, folder: Path) -> None:
        """A part of the mix as 24,000 conversations of four messages, each of 400 characters."""
        for file in self.mix.iterdir():
            text = "".join(each[:40_000] for each in _texts(file))
            pieces = (text[start : start + 400] for start in itertools.count(0, 400))
            roles = ("user", "assistant") * 2
            chats = (
                {"messages": [{"role": role, "content": next(pieces)} for role in roles]}
                for _ in range(3000)
            )
            (folder / file.name).write_text("".join(f"{json.dumps(chat)}\n" for chat in chats))

    @made_once
    def genomes(self, folder: Path) -> None:
        """The genome over and over, to about the size of the mix."""
        genome = (self.corpora / "genome.fasta").read_bytes()
        for number in range(_FILES):
            (folder / f"{number}.fasta").write_bytes(genome * (40_000_000 // len(genome) + 1))

    @property
    def _repeats(self) -> int:
        size = sum(file.stat().st_size for file in self.mix.iterdir())
        return -int(-self.gigabytes * 1e9 // size)

    def _dealt(self) -> list[list[bytes]]:
        lines = [
            line for name in CORPORA for line in self.corpus(name).read_bytes().splitlines(True)
        ]
        return [lines[number::_FILES] for number in range(_FILES)]


def size_of(folder: Path) -> str:
    size = sum(file.stat().st_size for file in folder.iterdir())
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def _texts(path: Path) -> Iterator[str]:
    with path.open("rb") as lines:
        yield from (json.loads(line)["text"] for line in lines)


def _write_lines(path: Path, texts: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts)
