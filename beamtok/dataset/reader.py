"""Opening a published dataset, and reading its checked shards."""

import os
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from beamtok import storage
from beamtok.dataset.formats.megatron import read_megatron
from beamtok.dataset.manifest import Manifest, StoredFile, read_manifest
from beamtok.dataset.publishing import OutputFolder
from beamtok.dataset.staging import checksum
from beamtok.errors import InputError
from beamtok.layout import SHARDS
from beamtok.tokenizers.post_processor import with_attention_mask


def open_dataset(path: str | os.PathLike[str]) -> tuple[OutputFolder, Manifest]:
    """Open a published dataset. The output of `run` stands for its shards."""
    root = storage.absolute(os.fspath(path))
    for candidate in (root, storage.join(root, SHARDS)):
        folder = OutputFolder(candidate)
        if folder.is_half_published:
            raise InputError(
                f"{candidate} is half published. Run the same command again to complete it."
            )
        if manifest := read_manifest(candidate):
            return folder, manifest
    raise InputError(
        f"{root} has no manifest, so it holds no finished dataset. Check the path, or run the job "
        "again."
    )


def read_checked(folder: str, file: StoredFile) -> bytes:
    content = storage.read(storage.join(folder, file.path))
    if content is None or checksum(content) != file.checksum:
        fault = "is missing" if content is None else "does not match its checksum"
        raise InputError(
            f"{storage.join(folder, file.path)} {fault}. Run the job again to remake it."
        )
    return content


def read_shard(folder: str, files: Sequence[StoredFile]) -> Iterator[pa.RecordBatch]:
    """Yield the checked rows of the shard that `files` start with. A `.bin` needs its `.idx` next."""
    shard = files[0]
    content = read_checked(folder, shard)
    if shard.path.endswith(".parquet"):
        file = pq.ParquetFile(pa.BufferReader(content))
        for group in range(file.num_row_groups):
            yield from file.read_row_group(group, use_threads=False).to_batches()
    elif shard.path.endswith(".bin"):
        columns = with_attention_mask(
            {"input_ids": read_megatron(content, read_checked(folder, files[1]))}
        )
        yield pa.record_batch({name: rows.to_lists() for name, rows in columns.items()})
    elif shard.path.endswith(".txt"):
        yield pa.record_batch({"text": content.decode().split("\n")[:-1]})
