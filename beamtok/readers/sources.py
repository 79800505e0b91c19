"""Finding the files that INPUT arguments stand for, and naming them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

import msgspec

from beamtok import storage
from beamtok.configs.schema import InputFormat
from beamtok.errors import InputError
from beamtok.storage import FileInfo

_COMPRESSIONS = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".bgz": "gzip",
    ".zst": "zstd",
    ".zstd": "zstd",
    ".bz2": "bz2",
    ".xz": "xz",
}
_FORMATS: dict[str, InputFormat] = {
    **dict.fromkeys((".jsonl", ".ndjson", ".jsonlines"), "jsonl"),
    **dict.fromkeys((".fasta", ".fa", ".fna", ".ffn", ".fas"), "fasta"),
    ".json": "json",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".csv": "csv",
    ".tsv": "tsv",
}
# Hidden files, and what Spark, Hadoop, Python, macOS and Windows leave in folders.
_CLUTTER = re.compile(
    r"(^|/)(\.|(_SUCCESS|_(common_)?metadata|_(committed|started)_\d+|_temporary|_delta_log"
    r"|_beamtok|_rejects|__MACOSX|__pycache__|Thumbs\.db|desktop\.ini)(/|$))"
)
_WILDCARD = re.compile(r"[*?\[]")
_OUR_MARKERS = ("_manifest.json", "beamtok.json", "_beamtok/journal.json")


class Source(msgspec.Struct, frozen=True, array_like=True):
    name: str  # Relative to its INPUT, with enough parents to be unique.
    path: str
    size: int
    stamp: str
    format: InputFormat
    compression: str | None
    input: str  # The last part of the INPUT that matched it.


def find_sources(
    inputs: Sequence[str], given_format: InputFormat | None = None, outputs: Sequence[str] = ()
) -> list[Source]:
    """Return each file once, sorted by name. Nothing at or under `outputs` is read."""
    reserved = tuple(f"{_real(output)}/" for output in outputs)
    found: dict[str, tuple[int, FileInfo, str]] = {}
    for given in inputs:
        matches = [(_real(info.path), info, depth) for info, depth in _expand(given)]
        usable = [match for match in matches if not f"{match[0]}/".startswith(reserved)]
        if not usable:
            problem = "holds only this job's own output" if matches else "matches no file"
            raise InputError(f"{given} {problem}. Check the path; nothing was changed.")
        label = PurePosixPath(_root_of(storage.absolute(given), given)).name
        for real, info, depth in usable:
            found[real] = max(found.get(real, (0, info, "")), (depth, info, label))
    files = list(found.values())
    names = _unique_names([info.path for _, info, _ in files], [depth for depth, _, _ in files])
    sources = [
        Source(name, *info, *kind_of(info.path, given_format), label)
        for name, (_, info, label) in zip(names, files, strict=True)
    ]
    return sorted(sources, key=lambda source: source.name)


def _real(path: str) -> str:
    return path if storage.is_url(path) else os.path.realpath(path)


def _root_of(path: str, given: str) -> str:
    """Return the path up to its first part with a wildcard, unless a file has that very name."""
    if not _WILDCARD.search(given) or os.path.exists(path):
        return path
    parts, typed = path.split("/"), given.split("/")
    first = next(index for index, part in enumerate(typed) if _WILDCARD.search(part))
    return "/".join(parts[: len(parts) - len([part for part in typed[first:] if part])])


def _expand(given: str) -> Iterator[tuple[FileInfo, int]]:
    """Yield each file, with the number of parts of its path that come after the INPUT's root."""
    path = storage.absolute(given)
    store, root = storage.store_for(path), _root_of(path, given)
    if root == path and (info := store.info(path)):
        yield info, 1
        return
    if root == path and os.path.exists(path) and not os.path.isdir(path):
        raise InputError(f"{given} is a pipe or a device. Save its content to a file first.")
    files = store.walk(path) if root == path else store.glob(root, path[len(root) + 1 :])
    # The folders of earlier jobs are no corpus, except for the rows of one that is named itself.
    ours = tuple(
        info.path.removesuffix(marker)
        for info in files
        for marker in _OUR_MARKERS
        if info.path.endswith(f"/{marker}")
    )
    for info in files:
        relative = info.path[len(root) + 1 :]
        is_named_dataset = f"{root}/" in ours and relative.startswith("data/")
        if not _CLUTTER.search(relative) and (is_named_dataset or not info.path.startswith(ours)):
            yield info, relative.count("/") + 1


def _unique_names(paths: list[str], depths: list[int]) -> list[str]:
    while True:
        names = [
            "/".join(path.split("/")[-depth:]) for path, depth in zip(paths, depths, strict=True)
        ]
        sharing = defaultdict(list)
        for index, name in enumerate(names):
            sharing[name].append(index)
        clashing = [index for indices in sharing.values() if len(indices) > 1 for index in indices]
        if not clashing:  # A name need not be Unicode, but a Parquet string must.
            return [os.fsencode(name).decode(errors="backslashreplace") for name in names]
        for index in clashing:
            depths[index] += 1


def kind_of(path: str, given_format: InputFormat | None) -> tuple[InputFormat, str | None]:
    stem, suffix = os.path.splitext(path.lower())
    if compression := _COMPRESSIONS.get(suffix):
        suffix = os.path.splitext(stem)[1]
    return given_format or _FORMATS.get(suffix, "text"), compression
