"""The benchmark's inputs, made once from the corpora."""

import bz2
import dataclasses
import functools
import gzip
import hashlib
import itertools
import json
import lzma
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import huggingface_hub
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import beamtok
from benchmarks.environments import python_for

CORPORA = ("english", "code", "hindi", "multilingual")
_FILES = 8
_SOURCE_PACKAGE = "linux-source-6.1"  # Of Debian 12.


def made_once(make: Callable[[Inputs, Path], object]) -> functools.cached_property[Path]:
    """Give `make` a folder to fill, unless an earlier run has."""

    def folder_of(inputs: Inputs) -> Path:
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
    tarball: Path | None = None  # In place of Debian's package.

    def corpus(self, name: str) -> Path:
        return (self.unseen if name == "unseen" else self.corpora) / f"{name}.jsonl"

    def hub_file(self, repository: str, name: str = "tokenizer.json") -> Path:
        return Path(huggingface_hub.hf_hub_download(repository, name))

    @functools.cached_property
    def gpt2(self) -> Path:
        return self.hub_file("openai-community/gpt2")

    @functools.cached_property
    def llama3(self) -> Path:
        return self.hub_file("HuggingFaceTB/SmolLM3-3B")  # It has Llama 3's vocabulary.

    @functools.cached_property
    def bert(self) -> Path:
        return self.hub_file("google-bert/bert-base-cased")

    @made_once
    def mistral(self, folder: Path) -> None:
        program = Path(__file__).parent / "programs" / "convert_mistral.py"
        subprocess.run([python_for("mistral", self.work), program, folder], check=True)

    @functools.cached_property
    def chat_model(self) -> Path:
        repository = "HuggingFaceTB/SmolLM2-135M-Instruct"
        self.hub_file(repository, "tokenizer_config.json")
        return self.hub_file(repository).parent

    @property
    def large_ones(self) -> dict[str, Path]:
        named = {"the mix": self.large, "Linux": self.linux}
        return {f"{size_of(folder)} of {name}": folder for name, folder in named.items()}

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
        _write_as_text(self.large, folder)

    @made_once
    def linux(self, folder: Path) -> None:
        """Text that repeats nothing: each distinct text file of the kernel's source, once."""
        with tempfile.TemporaryDirectory(dir=self.work) as scratch:
            texts = list(_distinct_texts(self.tarball or _download_source(Path(scratch))))
        for number in range(_FILES):
            _write_lines(folder / f"{number}.jsonl", texts[number::_FILES])

    @made_once
    def linux_text(self, folder: Path) -> None:
        _write_as_text(self.linux, folder)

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
    def csv(self, folder: Path) -> None:
        for corpus in (self.large, self.linux):
            (folder / corpus.name).mkdir(exist_ok=True)
            for file in corpus.iterdir():
                _write_table(file, folder / corpus.name / f"{file.stem}.csv")

    @made_once
    def formats(self, folder: Path) -> None:
        """The mix in other formats, a folder each."""
        _write_formats(self.mix, folder)

    @made_once
    def small_formats(self, folder: Path) -> None:
        _write_formats(self.small, folder)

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


def _write_as_text(corpus: Path, folder: Path) -> None:
    for file in corpus.iterdir():
        with (folder / f"{file.stem}.txt").open("wb") as lines:
            lines.writelines(f"{text}\n".encode() for text in _texts(file))


def _write_table(file: Path, path: Path) -> None:
    table = pa.table({"text": list(_texts(file))})
    if path.suffix == ".parquet":
        pq.write_table(table, path)
    else:
        options = pyarrow.csv.WriteOptions(delimiter="\t" if path.suffix == ".tsv" else ",")
        pyarrow.csv.write_csv(table, path, options)


def _write_formats(corpus: Path, folder: Path) -> None:
    def path_for(kind: str, name: str) -> Path:
        (folder / kind).mkdir(exist_ok=True)
        return folder / kind / name

    for file in corpus.iterdir():
        content = file.read_bytes()
        for kind in ("parquet", "csv", "tsv"):
            _write_table(file, path_for(kind, f"{file.stem}.{kind}"))
        path_for("text", f"{file.stem}.txt").write_bytes("\n".join(_texts(file)).encode())
        array = b"[" + b", ".join(content.splitlines()) + b"]"
        path_for("a JSON array", f"{file.stem}.json").write_bytes(array)
        path_for("bzip2", f"{file.name}.bz2").write_bytes(bz2.compress(content))
        path_for("xz", f"{file.name}.xz").write_bytes(lzma.compress(content, preset=1))
        for kind, suffix in (("gzip", "gz"), ("zstd", "zst")):
            with pa.output_stream(path_for(kind, f"{file.name}.{suffix}")) as stream:
                stream.write(content)


def _download_source(folder: Path) -> Path:
    subprocess.run(["apt-get", "download", "-qq", _SOURCE_PACKAGE], cwd=folder, check=True)
    subprocess.run(["dpkg-deb", "--extract", *folder.glob("*.deb"), folder], check=True)
    return folder / "usr" / "src" / f"{_SOURCE_PACKAGE}.tar.xz"


def _distinct_texts(tarball: Path) -> Iterator[str]:
    seen = set()
    with tarfile.open(tarball) as archive:
        for content in (archive.extractfile(each).read() for each in archive if each.isfile()):
            digest = hashlib.sha256(content).digest()
            if content.strip() and b"\0" not in content and digest not in seen:
                seen.add(digest)
                yield content.decode(errors="ignore")
