"""The batches of documents that readers yield, and the options that say how to read them."""

import base64
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beamtok.arrays import Int64s
from beamtok.configs.conditions import Condition, Kind
from beamtok.configs.schema import Config, Documents
from beamtok.readers.listing.sources import Source
from beamtok.readers.listing.suffixes import is_code
from beamtok.tokenizers.sentences import UNKNOWN_MARGIN

MAX_RECORD_BYTES = 512 << 20
CHUNK_BYTES = 8 << 20  # A longer document becomes several rows.
BLOCK_BYTES = 4 << 20
OPENING_BYTES = 64 << 10  # A document's split is chosen from this much of its start.

# Columns for our own use.
POSITION, PAIR, GROUP = "_position", "_pair", "_group"
COMPARED = "_compared"  # Starts the name of each field that is read for `--where`.
CONTINUES = "_continues"  # Flags a chunk whose document goes on in the next row.
MARGIN = "_margin"  # The width that a text file's paragraph is wrapped at, given its neighbours.
_OUR_COLUMNS = {
    "id", "index", "source", "text", "start", "end", "input_ids", "attention_mask", "token_mask",
    "special_tokens_mask", "token_type_ids", "loss_mask", "position_ids", "seq_lengths",
}  # fmt: skip
COMPARED_TYPES = {
    "text": pa.string(),
    "number": pa.float64(),
    "truth": pa.bool_(),
    "time": pa.timestamp("us"),
    "length": pa.float64(),
}
NO_FILE = Source("", "", 0, "", "jsonl", None, "")

CanCut = Callable[[str, str], bool]  # Whether text may be cut between the text before and after.


class BadRecord(Exception):
    """Says why a record is rejected."""


class Reject(msgspec.Struct, frozen=True):
    source: str
    position: int  # From 1: the line, or the record in Parquet and in a JSON array.
    reason: str
    bytes_base64: str

    @classmethod
    def of(cls, source: str, position: int, reason: str, content: bytes) -> Reject:
        return cls(source, int(position), reason, base64.b64encode(content).decode())


@dataclasses.dataclass(frozen=True)
class Batch:
    part: int  # Which of its file's shards it goes to.
    documents: pa.RecordBatch
    rejects: list[Reject]


def is_valid(strings: pa.Array) -> bool:
    try:
        strings.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


class Field(NamedTuple):
    column: str
    path: str
    type: pa.DataType  # What JSON and CSV are parsed as.
    required: bool = False
    compared_as: Kind | None = None

    @property
    def column_type(self) -> pa.DataType:
        return COMPARED_TYPES[self.compared_as] if self.compared_as else self.type


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """How to read every file of a job into the same columns."""

    config: Config
    kept_types: Mapping[str, str] = dataclasses.field(default_factory=dict)  # By field.
    coordinates: bool = False
    can_cut: CanCut | None = None
    in_one_part: bool = False  # Keeps all chunks of a document together.

    @functools.cached_property
    def fields(self) -> list[Field]:
        settings, string = self.config.input, pa.string()
        fields = [
            Field("text", settings.text_field, string, True),
            Field("id", settings.id_field, string),
        ]
        fields += [Field(PAIR, settings.pair_field, string, True)] if settings.pair_field else []
        on_fields = {self.column_for(each): each for each in self.field_conditions}
        for column, condition in on_fields.items():
            kind = condition.kind
            parsed_as = COMPARED_TYPES[kind] if kind in ("number", "truth") else string
            fields.append(Field(column, condition.path, parsed_as, compared_as=kind))
        fields += [Field(GROUP, settings.group_by, string)] if settings.group_by else []
        for path, alias in self.kept_types.items():
            column = f"kept_{path}" if path in _OUR_COLUMNS or path.startswith("_") else path
            fields.append(Field(column, path, pa.type_for_alias(alias)))
        return fields

    @functools.cached_property
    def schema(self) -> pa.Schema:
        columns = {"id": pa.string(), "index": pa.int64(), "source": pa.string()}
        columns |= {"start": pa.int64(), "end": pa.int64()} if self.coordinates else {}
        columns |= {field.column: field.column_type for field in self.fields}
        columns |= {GROUP: pa.string()} if self.config.input.group_by_input else {}
        return pa.schema(
            columns | {POSITION: pa.int64(), CONTINUES: pa.bool_(), MARGIN: pa.int32()}
        )

    def column_for(self, condition: Condition) -> str:
        """Even a file without fields gives each document a text and an id."""
        settings, path = self.config.input, condition.path
        is_on_text = condition.kind in ("text", "length")
        if is_on_text and path == settings.text_field:
            return "text"
        if is_on_text and path == settings.id_field == "id":
            return "id"
        return f"{COMPARED} {condition.kind} {path}"

    @property
    def field_conditions(self) -> list[Condition]:
        conditions = self.config.input.conditions
        return [each for each in conditions if self.column_for(each).startswith(COMPARED)]

    def unit(self, source: Source) -> Documents:
        """Return what a document is in a text file."""
        settings = self.config.input
        return settings.code_documents if is_code(source.path) else settings.documents

    def comes_whole(self, source: Source) -> bool:
        """Tell whether a file is one document."""
        return source.format == "text" and self.unit(source) == "file"

    def comes_in_chunks(self, source: Source) -> bool:
        """Tell whether a file's documents may go on from one part to the next."""
        return source.format == "fasta" or self.comes_whole(source)

    def step(self, source: Source) -> int:
        """Return the nominal size of a block. A file is cut near each multiple of it.

        Where a cut can fall inside a document or affect its sentences, `shard_mb` does not move it.
        """
        if source.format == "text" and self.unit(source) != "line":
            return CHUNK_BYTES if self.comes_whole(source) else BLOCK_BYTES
        return min(BLOCK_BYTES, self.config.output.shard_bytes)

    def part_bytes(self, source: Source) -> int:
        """Return the input size of one shard: whole blocks, or some of one block's paragraphs."""
        step, shard_bytes = self.step(source), self.config.output.shard_bytes
        if self.in_one_part and self.comes_whole(source):
            return 1 << 60
        if shard_bytes < step:
            return step if self.comes_whole(source) else shard_bytes
        return shard_bytes // step * step

    def part_at(self, source: Source, offset: int) -> int:
        return offset // self.part_bytes(source)

    def batch(
        self,
        source: Source,
        offset: int,
        positions: Int64s,
        columns: Mapping[str, Any],
        rejects: list[Reject],
    ) -> Batch:
        """Fill in what `columns` lack. A record without an id is named by its file and position."""
        usual = {"index": 0, "source": source.name, CONTINUES: False, MARGIN: UNKNOWN_MARGIN}
        group = source.input if self.config.input.group_by_input else None
        given = {**usual, GROUP: group, POSITION: positions, **columns}
        arrays = {
            field.name: _as_column(given.get(field.name), field.type, len(positions))
            for field in self.schema
        }
        if arrays["id"].null_count and source.name:
            numbers = arrays[POSITION].cast(pa.string())
            places = pc.binary_join_element_wise(arrays["source"], numbers, ":")
            arrays["id"] = pc.coalesce(arrays["id"], places)
        return Batch(self.part_at(source, offset), pa.record_batch(arrays, self.schema), rejects)


def _as_column(value: Any, kind: pa.DataType, length: int) -> pa.Array:
    if isinstance(value, pa.Array):
        return value
    if isinstance(value, list | np.ndarray):
        return pa.array(value, kind)
    return pa.repeat(_scalar(value, kind), length)


_scalar = functools.lru_cache(maxsize=64)(pa.scalar)  # Slow enough to matter with tiny files.


@dataclasses.dataclass(frozen=True)
class FileTask:
    """What a task reads of one file: a byte range, or some of its parts."""

    source: Source
    start: int = 0
    end: int | None = None  # These two are multiples of the step, in an uncompressed file.
    lines_before: int = 0
    wants_part: Callable[[int], bool] = lambda _: True
