"""Folders of counts as the input of training."""

import dataclasses
import os
from collections.abc import Iterator, Sequence

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from beamtok import storage
from beamtok.configs.loading import differences
from beamtok.configs.schema import Config, Input, Prepare, Words
from beamtok.dataset.manifest import Manifest, StoredFile
from beamtok.dataset.reader import open_dataset, read_checked
from beamtok.dataset.rejects import OUR_REJECTS
from beamtok.dataset.update import Dataset
from beamtok.errors import InputError, UsageError
from beamtok.packed import Packed
from beamtok.readers.listing.clutter import corpus_files, holds_dataset
from beamtok.readers.listing.sources import as_inputs
from beamtok.rows.groups import Groups
from beamtok.tokenizers.trainers.word_counts import WordCounts, WordFinder

_ROWS_PER_TABLE = 1 << 17
_NOT_FOR_COUNTING = {"id_field", "keep_columns", "documents", "code_documents"}


class CountsFile(msgspec.Struct, frozen=True, array_like=True):
    """All of a folder's rows for a word are in the same file."""

    folder: str
    file: StoredFile

    @property
    def cost(self) -> int:
        return self.file.size

    def tables(self) -> Iterator[pa.RecordBatch]:
        content = pa.BufferReader(read_checked(self.folder, self.file))
        yield from pq.ParquetFile(content).iter_batches(_ROWS_PER_TABLE, use_threads=False)

    def with_groups(self) -> Iterator[tuple[WordCounts, Groups]]:
        for table in self.tables():
            yield WordCounts.from_arrow(table), Groups.of(table)


@dataclasses.dataclass(frozen=True)
class SavedCounts(Packed):
    name: str  # The path as it was given.
    path: str
    manifest: Manifest

    @classmethod
    def of(cls, dataset: Dataset) -> SavedCounts:
        if not dataset.manifest or dataset.manifest.kind != "count":
            raise UsageError(f"{dataset.summary.output} holds no counts. Apply CountWords() first.")
        return cls(dataset.summary.output, dataset.summary.output, dataset.manifest)

    @property
    def files(self) -> list[CountsFile]:
        return [CountsFile(self.path, shard) for shard in self.manifest.shards]

    @property
    def has_phrases(self) -> bool:
        return self.manifest.settings.words.phrases

    def rejects(self) -> dict[str, bytes]:
        files = (file for file in self.manifest.other_files if OUR_REJECTS.fullmatch(file.path))
        return {file.path: read_checked(self.path, file) for file in files}

    @property
    def aliases(self) -> set[str]:
        """What the folder may be called when it is given a weight."""
        return {self.path, self.name, self.name.rstrip("/"), os.path.basename(self.path)}


def find(inputs: str | Sequence[str]) -> list[SavedCounts]:
    """Return the folders of counts, sorted by path, or nothing if the inputs are a corpus."""
    counts, others = [], []
    for path, name in sorted({storage.absolute(name): name for name in as_inputs(inputs)}.items()):
        if holds_dataset(path) and (manifest := open_dataset(path)[1]).kind == "count":
            corpus_files(storage.store_for(path).walk(path), path)  # Refuses text beside them.
            counts.append(SavedCounts(name, path, manifest))
        else:
            others.append(name)
    if counts and others:
        raise UsageError(
            f"{others[0]} is not a folder of counts, and other inputs are. Run `beamtok count` "
            "on it first."
        )
    return counts


def word_differences(one: Config, other: Config) -> list[str]:
    """Describe the differences in preparation and splitting, if they give other words."""

    def effective(config: Config) -> tuple[Prepare, Words]:
        patterns = WordFinder(config).pre_tokenizer.patterns  # A name and its regex are the same.
        return config.prepare, Words(patterns, config.words.prefix_space)

    if effective(one) == effective(other):
        return []
    return [
        *differences(one.prepare, other.prepare, "prepare."),
        *(each for each in differences(one.words, other.words, "words.") if "phrases:" not in each),
    ]


def check_alike(counts: Sequence[SavedCounts], config: Config) -> None:
    """Raise unless all were counted as the first was, and as `config` would count."""
    first = counts[0]
    pairs = [(each, first.manifest.settings, first.name) for each in counts[1:]]
    for saved, settings, other in [*pairs, (first, config, "this training")]:
        if changed := word_differences(saved.manifest.settings, settings):
            raise InputError(
                f"{saved.name} was counted with other preparation than {other} "
                f"({'; '.join(changed)}). Count again with the same settings."
            )
    for saved in counts:
        if config.model.superwords and not saved.has_phrases:
            raise InputError(
                f"{saved.name} holds counts of words, and --superwords needs phrases. Count again "
                "with --phrases, or train from the corpus."
            )
    readings = [Input(), *(saved.manifest.settings.input for saved in counts)]
    for name in sorted(set(Input.__struct_fields__) - _NOT_FOR_COUNTING):
        if all(getattr(config.input, name) != getattr(each, name) for each in readings):
            raise UsageError(
                f"{first.name} holds counts, so input.{name} can no longer apply. Leave it out, "
                "or count again with it."
            )
