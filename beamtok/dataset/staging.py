"""Where finished work waits to be published, and where a later run finds it again."""

import dataclasses

import msgspec
import xxhash

from beamtok import storage
from beamtok.dataset.formats.writers import Writer
from beamtok.dataset.manifest import Part, StoredFile
from beamtok.layout import WORK_FOLDER


def checksum(content: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(content)


@dataclasses.dataclass(frozen=True)
class Staging:
    """Names follow from content, so work that is done twice lands in one place."""

    folder: str  # The output folder.

    def path(self, *names: str) -> str:
        return storage.join(self.folder, WORK_FOLDER, *names)

    def path_of(self, file: StoredFile) -> str:
        # No suffix, so that no reader's search for Parquet files finds it.
        return self.path("files", checksum(f"{file.path} {file.checksum}".encode()))

    def put(self, path: str, content: bytes) -> StoredFile:
        """Stage a file that is to be published under `path`."""
        return self._put(StoredFile(path, len(content), checksum(content)), content)

    def put_all(self, writer: Writer, split: str, stem: str) -> list[StoredFile]:
        """Close a writer and stage its files."""
        return [
            self._put(StoredFile(stem + suffix, len(data), checksum(data), split, *counts), data)
            for suffix, data, *counts in writer.close()
        ]

    def _put(self, file: StoredFile, content: bytes | memoryview) -> StoredFile:
        storage.write(self.path_of(file), content)
        return file

    def save_part(self, task_key: str, part: Part) -> None:
        storage.write(self.path("parts", f"{task_key}-{part.number}"), msgspec.msgpack.encode(part))

    def find_part(self, task_key: str, number: int) -> Part | None:
        """Return a part that an earlier attempt finished, if a crash has left its files whole."""
        try:
            record = storage.read(self.path("parts", f"{task_key}-{number}")) or b""
            part = msgspec.msgpack.decode(record, type=Part)
        except msgspec.DecodeError:
            return None
        whole = all(
            checksum(storage.read(self.path_of(file)) or b"") == file.checksum
            for file in part.files
        )
        return part if whole else None
