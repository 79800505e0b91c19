"""What a dataset is made by: the settings, and what becomes of each part of the input."""

import abc
import dataclasses
import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, Protocol, Self

import msgspec
import pyarrow as pa

import beamtok
from beamtok import layout
from beamtok.arrays import Int64s
from beamtok.configs.schema import Config, Prepare
from beamtok.dataset.formats.writers import Writer
from beamtok.dataset.manifest import Kind, StoredFile, read_manifest
from beamtok.dataset.publishing import Staging, checksum
from beamtok.errors import UsageError, suggestion
from beamtok.readers.documents import Batch, ReadOptions, Reject
from beamtok.readers.listing.clutter import holds_dataset
from beamtok.readers.listing.sources import Source
from beamtok.readers.preflight import declared_types, inspect_sources
from beamtok.rows.encoding import ONE_CORE, Cores, RowEncoder
from beamtok.rows.maker import Carry
from beamtok.rows.mapping import DocumentFunction, mapped
from beamtok.rows.preparing import row_settings
from beamtok.rows.selection import check_conditions, filtered
from beamtok.rows.settings import settings_for, with_fields
from beamtok.tokenizers.sharing import SharedTokenizer
from beamtok.tokenizers.trainers.word_counts import WordFinder

Advance = Callable[[int], None]  # Reports progress, and raises if the job has been cancelled.

_SHARD = re.compile(rf"(?P<folder>.+)/{layout.DATA}/\w+/part-[^/]+")


class PartWriter(Protocol):
    """Takes the batches of one part, and stages its files."""

    @property
    def totals(self) -> Counter[str]: ...

    @property
    def carry(self) -> Carry | None: ...

    def add(self, documents: pa.RecordBatch) -> list[Reject]: ...

    def close(self) -> list[StoredFile]: ...


@dataclasses.dataclass(frozen=True)
class Recipe(abc.ABC):
    """Each kind of dataset has a subclass: see `shards.py`, and `counts/counting.py`."""

    name: ClassVar[Kind]
    stage: ClassVar[str]  # As progress is labelled.
    reduce_stage: ClassVar[str]
    keeps_spills: ClassVar[bool] = False
    takes_documents: ClassVar[bool] = True

    config: Config
    kept_types: dict[str, str]
    coordinates: bool = False
    tokenizer: SharedTokenizer | None = None
    functions: tuple[DocumentFunction, ...] = ()
    counted_for: Config | None = None
    version: str = beamtok.__version__
    cores: Cores = ONE_CORE

    @classmethod
    def define(cls, config: Config, sources: Sequence[Source], **more: Any) -> Self:
        """Raise now, before anything is written, whatever a look at settings and input can find."""
        fields, config = config.input, cls.in_effect(config)
        if more.get("functions"):  # They may read any field, even where no column has it.
            config = with_fields(config, fields)
        elif config.input.keep_columns and config.output.format != "parquet":
            raise UsageError("Only Parquet has a place for --keep-columns. Leave it out.")
        if config.output.splits:
            _refuse_sentences(sources)
        check_conditions(config.input.conditions)
        _check_shares(config, sources)
        if sources:
            found = inspect_sources(sources, config)
            recipe = cls(found.config, dict(found.kept_types), found.coordinates, **more)
        else:  # There is no file to infer a kept column's type from.
            declared = declared_types(config.input).items()
            recipe = cls(config, {path: given or "string" for path, given in declared}, **more)
        _ = recipe.encoder  # Making it checks the settings against the tokenizer.
        return recipe

    @classmethod
    def in_effect(cls, config: Config) -> Config:
        return settings_for(cls.name, config)

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @abc.abstractmethod
    def part_writer(self, staging: Staging, name: str, carry: Carry | None) -> PartWriter: ...

    @staticmethod
    @abc.abstractmethod
    def hash_keys(rows: pa.RecordBatch) -> Int64s:
        """Return what decides the partition of each spilled row."""

    @abc.abstractmethod
    def partition_bytes(self, spilled_bytes: int, text_bytes: int) -> int: ...

    @abc.abstractmethod
    def reduce(self, partition: Iterable[pa.RecordBatch]) -> Writer:
        """Return a writer that holds the shard of one partition, which is not empty."""

    def why_empty(self, totals: Counter[str]) -> tuple[str, str]:
        """Return the cause and the remedy if there is nothing to publish."""
        if totals["dropped"]:
            return "Every chat is too long", "Raise --max-length"
        if totals["filtered"]:
            culprits = ["--where"] * bool(self.config.input.where)
            culprits += ["your function"] * bool(self.functions)
            return "Every document was filtered out", f"Check {' and '.join(culprits)}"
        return "The input has no text", "Check the input"

    @functools.cached_property
    def key(self) -> str:
        """A hash of all that decides the output, apart from the input."""
        facts: list[object] = [
            self.name,
            self.config.canonical(),
            self.kept_types,
            self.coordinates,
        ]
        facts += [self.fingerprint, self.version, *self.function_versions]
        return checksum(msgspec.msgpack.encode(facts, order="deterministic"))

    @property
    def fingerprint(self) -> str | None:
        return self.tokenizer.fingerprint if self.tokenizer else None

    @property
    def function_versions(self) -> list[str]:
        return [function.version for function in self.functions]

    @functools.cached_property
    def read_options(self) -> ReadOptions:
        in_one_part = bool(self.functions) or self.config.selects
        return ReadOptions(
            self.config, self.kept_types, self.coordinates, self._can_cut, in_one_part
        )

    @functools.cached_property
    def encoder(self) -> RowEncoder | None:
        return RowEncoder(self.tokenizer.get(), self.config, self.cores) if self.tokenizer else None

    @functools.cached_property
    def word_finder(self) -> WordFinder:
        return WordFinder(self.config)

    @property
    def preparation(self) -> Prepare:
        return self.encoder.preparation if self.encoder else row_settings(self.config)

    def mapped(self, batches: Iterable[Batch], totals: Counter[str]) -> Iterator[Batch]:
        """Apply `--where`, and then the user's functions."""
        if self.config.input.where:
            batches = filtered(batches, self.read_options, totals)
        return mapped(batches, self.functions, self.read_options, totals)

    def _can_cut(self, before: str, after: str) -> bool:
        if self.encoder:
            return self.encoder.can_cut(before, after)
        if self.config.dna:  # Only the whole text shows whether a region is open.
            return False
        return self.word_finder.can_cut(before, after)


def _check_shares(config: Config, sources: Sequence[Source]) -> None:
    if config.output.shares and not config.input.is_grouped:
        raise UsageError("--share needs groups. Give --group-by FIELD or --group-by-input.")
    inputs = {source.input for source in sources}
    if config.input.group_by_input and (unknown := config.output.shares.keys() - inputs):
        name = min(unknown)
        raise UsageError(f'--share names "{name}", which is no INPUT. {suggestion(name, inputs)}')


def _refuse_sentences(sources: Sequence[Source]) -> None:
    """Each row that `prepare` wrote is read as a document, so splits would share real documents."""
    shards = filter(None, (_SHARD.fullmatch(source.path) for source in sources))
    for folder in filter(holds_dataset, sorted({shard["folder"] for shard in shards})):
        manifest = read_manifest(folder)
        if manifest and manifest.settings.prepare.sentences:
            raise UsageError(
                f"{folder} holds sentences, so --split would scatter each document. Give --split "
                "to `prepare`, or use the original corpus."
            )
