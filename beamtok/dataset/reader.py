"""Reading a published dataset: its manifest, and its shards, which are checked first."""

import os
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from beamtok import storage
from beamtok.dataset.formats.megatron import read_megatron
from beamtok.dataset.manifest import Manifest, StoredFile, read_manifest
from beamtok.dataset.publishing import OutputFolder, checksum
from beamtok.errors import InputError
from beamtok.layout import SHARDS
from beamtok.tokenizers.post_processor import with_attention_mask

_BLOCK_BYTES = 4 << 20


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
        raise _damaged(folder, file, is_missing=content is None)
    return content


def check_file(folder: str, file: StoredFile) -> None:
    """Raise as `read_checked` does, without holding the file in memory."""
    if (found := checksum_of(storage.join(folder, file.path))) != file.checksum:
        raise _damaged(folder, file, is_missing=found is None)


def checksum_of(path: str) -> str | None:
    """Return None if there is no such file."""
    store, digest = storage.store_for(path), xxhash.xxh3_128()
    if not store.info(path):
        return None
    with store.open(path) as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()


def _damaged(folder: str, file: StoredFile, is_missing: bool) -> InputError:
    fault = "is missing" if is_missing else "does not match its checksum"
    return InputError(f"{storage.join(folder, file.path)} {fault}. Run the job again to remake it.")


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
