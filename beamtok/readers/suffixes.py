"""What a file's name says of its content."""

import os

from beamtok.configs.schema import InputFormat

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
_CODE = frozenset((".py", ".c", ".h", ".go", ".rs", ".js", ".md"))


def kind_of(path: str, given_format: InputFormat | None) -> tuple[InputFormat, str | None]:
    """Return a file's format and its compression."""
    suffix, compression = _suffix_of(path)
    return given_format or _FORMATS.get(suffix, "text"), compression


def is_code(path: str) -> bool:
    """Tell source and Markdown files, whose lines and paragraphs do not stand alone, from prose."""
    return _suffix_of(path)[0] in _CODE


def _suffix_of(path: str) -> tuple[str, str | None]:
    stem, suffix = os.path.splitext(path.lower())
    compression = _COMPRESSIONS.get(suffix)
    return os.path.splitext(stem)[1] if compression else suffix, compression
