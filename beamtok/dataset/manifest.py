"""The record of what a folder holds and what it was made from."""

import re
from collections.abc import Iterator
from typing import Literal

import msgspec

from beamtok import storage
from beamtok.configs.schema import Config
from beamtok.errors import InputError
from beamtok.layout import MANIFEST
from beamtok.readers.documents import Reject
from beamtok.readers.listing.sources import Source
from beamtok.readers.listing.suffixes import kind_of
from beamtok.rows.maker import Carry
from beamtok.rows.preparing import FATES

FORMAT_VERSION = 1

# The totals that every job has. Others are groups' tallies, or notes such as tokens that were cut off.
COUNTED = ("documents", *FATES, "repeated", "bytes", "words", "rows", "tokens", "learned_tokens")

# Megatron-Core keeps its indices in a folder named after the `.bin` that they are for.
_MEGATRON_CACHE = re.compile(r"data/\w+/[^/]+/cache/\w+_indices/[^/]+\.(npy|txt)")

Kind = Literal["prepare", "count", "tokenize"]


class StoredFile(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    path: str  # Relative to the folder.
    size: int
    checksum: str  # XXH3, 128 bits.
    split: str | None = None
    rows: int = 0
    tokens: int = 0  # With padding.
    unpacked_size: int = 0  # Of a spill.


class Part(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the input behind one shard gave."""

    number: int
    files: list[StoredFile]
    totals: dict[str, int]
    first_rejects: list[Reject] = []
    carry: Carry | None = None


class InputFile(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    source: str
    location: str
    input: str
    size: int
    digests: list[str]  # Of its consecutive ranges.
    lines: list[int] = []  # In each range, if workers can start in mid-file.
    version: str | None = None  # The object store's own checksum.

    def as_source(self, settings: Config, stamp: str = "") -> Source:
        kind = kind_of(self.location, settings.input.format)
        return Source(self.source, self.location, self.size, stamp, *kind, self.input)


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    kind: Kind
    beamtok: str
    settings: Config
    counted_for: Config | None  # The tokenizer that `train` makes of these counts by default.
    kept_types: dict[str, str]
    tokenizer: str | None  # Its fingerprint.
    engine: str | None
    functions: list[
        str
    ] = []  # The versions of the user's functions that the documents went through.
    totals: dict[str, int]
    shards: list[StoredFile]  # In corpus order.
    other_files: list[StoredFile]
    inputs: list[InputFile]
    tasks: dict[str, list[Part]]  # By the hash of all that decides their output.
    surveys: dict[str, list[Part]] = {}  # Likewise, for --dedup and --tokens.

    @property
    def files(self) -> Iterator[StoredFile]:
        yield from self.shards
        yield from self.other_files


def read_manifest(folder: str) -> Manifest | None:
    path = storage.join(folder, MANIFEST)
    if (content := storage.read(path)) is None:
        return None
    try:
        version = msgspec.json.decode(content, type=_Versioned).format_version
        if version != FORMAT_VERSION:
            raise InputError(f"{path} has format version {version}, so it needs a later beamtok.")
        manifest = msgspec.json.decode(content, type=Manifest)
    except msgspec.DecodeError as error:
        raise InputError(
            f"{path} is damaged or is not beamtok's ({error}). Use a new output folder."
        ) from error
    if outside := [file.path for file in manifest.files if not is_inside(file.path)]:
        raise InputError(
            f"{path} lists {outside[0]}, which is outside its folder. Use a new output folder."
        )
    return manifest


def is_inside(relative_path: str) -> bool:
    return not {"", ".."} & set(relative_path.replace("\\", "/").split("/"))


def is_hidden(path: str) -> bool:
    """Tell whether every reader of a dataset passes over this file, as over `.DS_Store`."""
    is_dotted = path.rpartition("/")[2].startswith(".") and not path.endswith(".parquet")
    return is_dotted or bool(_MEGATRON_CACHE.fullmatch(path))


class _Versioned(msgspec.Struct):
    format_version: int
