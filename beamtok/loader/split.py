"""The shards of one split, read a row group at a time."""

import itertools
import os
from typing import BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from beamtok import storage
from beamtok.dataset.formats.megatron import read_sequences
from beamtok.dataset.manifest import Manifest, StoredFile
from beamtok.dataset.publishing import OutputFolder, checksum
from beamtok.dataset.reader import check_file, open_dataset
from beamtok.errors import InputError, UsageError, suggestion
from beamtok.layout import DATA, TOKENIZER_COPY
from beamtok.rows.finishing import GROUP_TOKENS, PER_TOKEN
from beamtok.tokenizers.tokenizer import Tokenizer


class Shard(NamedTuple):
    file: StoredFile
    idx: StoredFile | None  # That of a `.bin`.


def open_tokens(path: str | os.PathLike[str]) -> tuple[OutputFolder, Manifest]:
    """Open a dataset whose rows have `input_ids`."""
    folder, manifest = open_dataset(path)
    if manifest.kind != "tokenize":
        raise InputError(
            f"{folder.path} holds no tokens. It was made by `beamtok {manifest.kind}`."
        )
    if manifest.settings.input.preference:
        raise InputError(f"{folder.path} holds preferences. Read it with `datasets.load_dataset`.")
    return folder, manifest


def tokenizer_of(folder: OutputFolder, manifest: Manifest) -> Tokenizer | None:
    """A dataset of a user's own ids has none."""
    path = storage.join(folder.path, TOKENIZER_COPY)
    return Tokenizer.load(path) if manifest.tokenizer else None


class Split:
    """Keeps no file open, so it can be forked and pickled. A shard is checked before its first use."""

    def __init__(self, folder: OutputFolder, manifest: Manifest, name: str) -> None:
        """Raise now, not hours into training, if a file is missing or cut short."""
        files = {file.path: file for file in manifest.shards if file.split == name}
        if not files:
            advice = suggestion(name, {file.split for file in manifest.shards if file.split})
            raise UsageError(f"{folder.path} has no rows in the split {name}. {advice}")
        sizes = folder.sizes(DATA)
        for file in files.values():
            if sizes.get(file.path) != file.size:
                check_file(folder.path, file)
        self.folder = folder.path
        self.shards = [
            Shard(file, files.get(f"{path.removesuffix('.bin')}.idx"))
            for path, file in files.items()
            if file.rows
        ]
        self.rows = sum(file.rows for file in files.values())
        self.fingerprint = checksum(" ".join(file.checksum for file in files.values()).encode())
        self._columns = {*PER_TOKEN, "seq_lengths"}
        if manifest.tokenizer:  # Then we made these, and working them out is quicker than reading.
            output = manifest.settings.output
            self._columns.discard("position_ids")
            if output.pack or not output.pad:
                self._columns.discard("attention_mask")
        self._bounds: dict[int, list[int]] = {}

    def group_bounds(self, shard: int) -> list[int]:
        """Return the first row of each of a shard's row groups, and then its number of rows."""
        if shard not in self._bounds:
            file, idx = self.shards[shard]
            check_file(self.folder, file)
            if idx:
                check_file(self.folder, idx)
                groups = min(file.tokens // GROUP_TOKENS + 1, file.rows)
                bounds = [file.rows * group // groups for group in range(groups + 1)]
            else:
                with self._open(file) as source:
                    footer = pq.read_metadata(source)
                sizes = (footer.row_group(group).num_rows for group in range(footer.num_row_groups))
                bounds = [0, *itertools.accumulate(sizes)]
            self._bounds[shard] = bounds
        return self._bounds[shard]

    def read_group(self, shard: int, group: int) -> pa.RecordBatch:
        """Return the columns that `completed_columns` needs."""
        (file, idx), bounds = self.shards[shard], self.group_bounds(shard)
        with self._open(file) as source:
            if idx:
                with self._open(idx) as index:
                    ids = read_sequences(source, index, bounds[group], bounds[group + 1])
                return pa.record_batch({"input_ids": ids.to_lists()})
            parquet = pq.ParquetFile(source, pre_buffer=False)
            names = [name for name in parquet.schema_arrow.names if name in self._columns]
            rows = parquet.read_row_group(group, names, use_threads=False)
            return rows.combine_chunks().to_batches()[0]

    def _open(self, file: StoredFile) -> BinaryIO:
        path = storage.join(self.folder, file.path)
        return storage.store_for(path).open(path)
