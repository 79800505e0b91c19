"""Choosing the files of a folder or glob that are the corpus, and saying which were left out.

A folder is one of three things. A source tree's corpus is its text, and its data files are fixtures.
A dataset's corpus is its data, and its notes and scripts describe that. Plain text is all corpus.
"""

import itertools
import logging
import re
from collections import defaultdict
from typing import Literal

from beamtok.configs.schema import InputFormat
from beamtok.errors import InputError
from beamtok.readers.listing.clutter import opening_of
from beamtok.readers.listing.suffixes import UNREADABLE, Role, role_of, suffix_of
from beamtok.storage import FileInfo, urls
from beamtok.storage.overlap import overlapped

_NOTES = re.compile(
    r"(?i)(read_?me|licen[cs]e|copying|copyright|notice|citation|change(s|log)|authors|contributing"
    r"|acknowledge?ments?|code_of_conduct|terms|datasheet|data(set)?_?card|manifest|requirements"
    r"|urls|version)([-_.][\w.-]*)?"
)
_BOOKKEEPING = re.compile(
    r"(?i:(.*[._-])?((md5|sha\d+)(sums?|checksums?)?|(sha|b2|check)sums?)(\.(txt|json|tsv|csv))?"
    r"|.+\.(crc|sig|sfv|fai|gzi|tbi|dvc))"
    r"|(dataset[_-](infos?|dict|metadata)|state|config|meta(data)?|manifest|schema|stat(istic)?s"
    r"|croissant|datapackage|package(-lock)?|[tj]sconfig|composer|deno)\.json|dummy_data\.zip"
)
_PROJECT = re.compile(
    r"(package(-lock)?|[tj]sconfig|composer|deno)\.json|(pyproject|Cargo|Project)\.toml|go\.mod"
    r"|(setup|__init__)\.py|pom\.xml|build\.(gradle(\.kts)?|sbt|zig)|CMakeLists\.txt|Gemfile|mix\.exs"
)
_FIXTURE = re.compile(r"(?i)(^|/)(_*tests?_*|test_?data|testing|fixtures?|specs?|examples?)[/._-]")
_TRAINING = re.compile(r"(?i)(^|[/._-])train(ing)?[\d/._-]")
_CHECKSUM_LINE = re.compile(rb"[0-9a-fA-F]{32,128} [ *]?\S|(MD5|SHA\d+) ?\(.+\) ?= ")
_CONTROL = re.compile(rb"[\0-\x06\x0e-\x19]")  # Those that not even a terminal's log has.
# Source trees are full of JSON, CSV and archives. These formats are made for corpora.
_CORPUS_SUFFIXES = (
    ".jsonl", ".ndjson", ".jsonlines", ".parquet", ".pq", ".fasta", ".fa", ".fna", ".fastq", ".fq",
    ".warc", ".wet", ".arrow", ".feather", ".avro", ".orc",
)  # fmt: skip
_SCRIPTS = (".py", ".ipynb", ".sh", ".bash", ".r", ".pl", ".sql", "")
_FEW_SCRIPTS, _FEW_TEXTS = 10, 100
_MUCH_LARGER = 10  # Times the size.
_BESIDE = "beside the data"

_Kind = Role | Literal["notes", "bookkeeping"]
_Files = defaultdict[_Kind, list[FileInfo]]


def select(files: list[FileInfo], root: str, given_format: InputFormat | None) -> list[FileInfo]:
    if urls.is_hub(root):
        _report(cards := [file for file in files if _describes_repository(file)], root, _BESIDE)
        files = [file for file in files if file not in cards]
    by_kind: _Files = defaultdict(list)
    for file in files:
        by_kind[_kind_of(file.path, given_format)].append(file)
    if given_format in (None, "text") and _is_source_tree(by_kind, root):
        why = "in a source tree, as not source or text"
        skipped = by_kind["records"] + by_kind["unreadable"] + _binaries(by_kind["text"], root)
        skipped += [
            file
            for file in by_kind["bookkeeping"]
            if not given_format and role_of(file.path) in ("records", "unreadable")
        ]
    else:
        check_readable(by_kind["unreadable"], given_format)
        why, skipped = _BESIDE, _side_files(by_kind, root, given_format)
    left_out = {*skipped, *by_kind["media"]}
    if len(left_out) == len(files):
        if given_format or not by_kind["media"] or skipped:  # Then they are what was asked for.
            return files
        raise InputError(f"{root} holds no text, only files such as {files[0].path}.")
    _report(skipped, root, why)
    _report(by_kind["media"], root, "as not text")
    return [file for file in files if file not in left_out]


def check_readable(files: list[FileInfo], given_format: InputFormat | None) -> None:
    for file in files:
        role = None if given_format else role_of(file.path)
        if role == "media":
            raise InputError(
                f"{file.path} is not a text file. If its name misleads, give --format."
            )
        if role == "unreadable":
            raise InputError(
                f"{file.path} {UNREADABLE[suffix_of(file.path)[0]]}, or leave it out. "
                "If its name misleads, give --format."
            )


def _kind_of(path: str, given_format: InputFormat | None) -> _Kind:
    name, role = path.rpartition("/")[2], role_of(path)
    if role != "program" and _BOOKKEEPING.fullmatch(name):
        return "bookkeeping"
    if role in ("text", "markup") and is_note(name):
        return "notes"
    if given_format and role in ("records", "unreadable", "text"):
        return "text" if given_format == "text" else "records"
    return role


def _describes_repository(file: FileInfo) -> bool:
    """On Hugging Face the card, the licence and a loading script are never the corpus."""
    name, _, inside = urls.HubPath.parse(file.path)
    is_script = inside == f"{name.partition('/')[2]}.py"
    return "/" not in inside and (is_script or _kind_of(inside, None) == "notes")


def is_note(name: str) -> bool:
    """LICENSE-MIT and README.de.md are notes, but terms_of_endearment.txt may be a book."""
    match = _NOTES.fullmatch(name)
    return bool(match and (match[1].isupper() or match[1] == name.rsplit(".", 1)[0]))


def _is_source_tree(by_kind: _Files, root: str) -> bool:
    """Raise if the files are as much a dataset as they are source code."""
    if not (programs := by_kind["program"]):
        return False
    names = {file: file.path[len(root) + 1 :] for files in by_kind.values() for file in files}
    is_project = any(_PROJECT.fullmatch(name.rpartition("/")[2]) for name in names.values())
    data = [
        file
        for file in by_kind["records"] + by_kind["unreadable"]
        if not _FIXTURE.search(names[file])
    ]
    corpus = [
        file
        for file in data
        if suffix_of(file.path)[0] in _CORPUS_SUFFIXES
        or (role_of(file.path) == "records" and _TRAINING.search(names[file]))
    ]
    only_scripts = all(suffix_of(file.path)[0] in _SCRIPTS for file in programs)
    code = _size(programs)
    if only_scripts and not is_project and len(programs) <= max(_FEW_SCRIPTS, len(corpus)):
        has_loader = any(file.path.endswith(f"/{root.rpartition('/')[2]}.py") for file in programs)
        is_described = any("/dataset" in file.path[len(root) :] for file in by_kind["bookkeeping"])
        prose = [file for file in by_kind["text"] if not _FIXTURE.search(names[file])]
        if corpus or (data and (has_loader or is_described)):
            return False
        if _size(data + prose) > _MUCH_LARGER * code or any(
            _TRAINING.search(names[e]) for e in prose
        ):
            return False
    if _size(corpus) * _MUCH_LARGER > code or (
        _size(data) > _MUCH_LARGER * code and not is_project
    ):
        largest = max(corpus or data, key=lambda file: file.size).path
        raise InputError(
            f"{root} holds both source code, such as {names[programs[0]]}, and data, such as "
            f"{largest[len(root) + 1 :]}. Pick the files with a glob, such as "
            f"'{root}/**/*{_ending(largest)}', or give --format text to read all of it as text."
        )
    return True


def _side_files(by_kind: _Files, root: str, given_format: InputFormat | None) -> list[FileInfo]:
    """Return the files that only describe a corpus. Raise for those that may or may not."""
    records, texts = by_kind["records"], by_kind["text"] + by_kind["markup"]
    describing = (
        by_kind["bookkeeping"] + by_kind["notes"] + by_kind["program"] + by_kind["settings"]
    )
    if not records:
        is_dataset = by_kind["bookkeeping"] or any(
            _TRAINING.search(file.path[len(root) :]) for file in by_kind["text"]
        )
        return describing if is_dataset and not by_kind["markup"] else by_kind["bookkeeping"]
    lists = []
    if len(texts) <= _FEW_TEXTS:
        openings = overlapped(opening_of, [file.path for file in texts], root)
        lists = [f for f, start in zip(texts, openings, strict=True) if _CHECKSUM_LINE.match(start)]
    unclear = [each for each in texts if each not in lists and suffix_of(each.path)[0] != ".txt"]
    if given_format:  # Markup cannot be in that format.
        return describing + lists + unclear
    if unclear and _size(unclear) * _MUCH_LARGER < _size(records):
        raise InputError(
            f"{unclear[0].path} may be text to read, or may only describe the data beside it. Pick "
            f"the data with a glob, such as '{root}/**/*{_ending(records[0].path)}', and name any "
            "text as an INPUT of its own."
        )
    return describing + lists


def _binaries(files: list[FileInfo], root: str) -> list[FileInfo]:
    """Return the files with control characters near their start, and compressed fixtures."""

    def is_binary(file: FileInfo) -> bool:
        if suffix_of(file.path)[1]:
            return bool(_FIXTURE.search(file.path[len(root) :]))
        start = opening_of(file.path)
        return bool(_CONTROL.search(start)) and not start.startswith((b"\xff\xfe", b"\xfe\xff"))

    return list(itertools.compress(files, overlapped(is_binary, files, root)))


def _size(files: list[FileInfo]) -> int:
    return sum(file.size for file in files)


def _ending(path: str) -> str:
    """Return a file's suffixes as they are spelled, such as .jsonl.gz."""
    suffix, compression = suffix_of(path)
    return "".join(f".{each}" for each in path.split(".")[-bool(suffix) - bool(compression) :])


def _report(skipped: list[FileInfo], root: str, why: str) -> None:
    if names := sorted(file.path[len(root) + 1 :] for file in skipped):
        more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
        logging.getLogger("beamtok").info(
            "Skipping %s%s in %r (%s). To read a file, name it as an INPUT.",
            ", ".join(map(repr, names[:5])), more, root, why,
        )  # fmt: skip
