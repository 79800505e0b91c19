"""Staging files, and putting them in place so that a crash at any moment can be made good.

First a journal lists all that is to be done. Every step of it can be repeated, so whichever run
finds a journal carries it out. Until it is gone, `verify` and the reader refuse the folder.
"""

import contextlib
import dataclasses
import uuid
from collections.abc import Iterable, Sequence

import msgspec
import xxhash

from beamtok import storage
from beamtok.dataset.formats.writers import Writer
from beamtok.dataset.lock import Lease
from beamtok.dataset.manifest import Part, StoredFile, is_inside
from beamtok.dataset.spills import Spill
from beamtok.errors import InputError, UsageError
from beamtok.layout import DATA, JOURNAL, WORK_FOLDER
from beamtok.storage.overlap import overlapped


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

    def spill_in(self, file: StoredFile) -> Spill:
        return Spill([self.path_of(file), storage.join(self.folder, file.path)], file.unpacked_size)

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
        storage.write(path := self.path_of(file), content)
        if file.path.startswith(DATA) and file.tokens:  # Counts and spills are read again.
            storage.store_for(path).evict_soon(path)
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


class _Journal(msgspec.Struct):
    arriving: list[StoredFile]  # The last comes after the deletions.
    leaving: list[str]
    subfolders: list[str] = []  # Each has a journal drafted, which is to be carried out too.


class OutputFolder:
    """With `waits`, `publish` only drafts a journal, for the parent's `publish_together`."""

    def __init__(self, path: str, leases: Sequence[Lease] = (), waits: bool = False) -> None:
        self.path, self.staging, self.store = path, Staging(path), storage.store_for(path)
        self._leases, self._waits = leases, waits
        self._journal = self.staging.path(JOURNAL)
        self._draft = f"{self._journal}.draft"

    def __reduce__(self) -> tuple[object, ...]:
        return OutputFolder, (self.path, self._leases, self._waits)  # A store's client stays here.

    @property
    def is_half_published(self) -> bool:
        return bool(self.store.info(self._journal))

    def sizes(self, *names: str) -> dict[str, int]:
        """List the published files that have these names, or lie in folders that do."""
        files = []
        for path in (storage.join(self.path, name) for name in names):
            files += [info] if (info := self.store.info(path)) else self.store.walk(path)
        return {info.path[len(self.path) + 1 :]: info.size for info in files}

    def publish(self, arriving: Sequence[StoredFile], leaving: Iterable[str]) -> None:
        """Move staged files into place, the last of them last, and delete the ones they outdate."""
        staged = self._staged()
        for file in arriving:  # A step that is tried again may find that it has moved them.
            if self.staging.path_of(file) not in staged and not self.sizes(file.path):
                raise InputError(f"{self.staging.path_of(file)} has gone. Run the job again.")
        self.store.flush(staged.intersection(map(self.staging.path_of, arriving)))
        outdated = sorted(set(leaving) - {file.path for file in arriving})
        self._write_draft(_Journal(list(arriving), outdated))
        if not self._waits:
            self._commit()

    def publish_together(self, subfolders: Sequence[str]) -> None:
        """Carry out what these subfolders have drafted: all of it or none."""
        self.complete_publishing()  # In case this step is being tried again.
        drafted = [path for path in subfolders if self.store.info(OutputFolder(path)._draft)]
        if drafted:
            self._write_draft(_Journal([], [], [path[len(self.path) + 1 :] for path in drafted]))
            self._commit()

    def _staged(self) -> set[str]:
        return {info.path for info in self.store.walk(self.staging.path("files"))}

    def _write_draft(self, journal: _Journal) -> None:
        self._check_leases()
        self.store.write(self._draft, msgspec.json.encode(journal))
        self.store.flush([self._draft])

    def _check_leases(self) -> None:
        for lease in self._leases:
            lease.check()

    def _commit(self) -> None:
        if self.store.info(self._draft):  # Else a run that died has come further than this.
            self.store.move(self._draft, self._journal)
            self.store.flush([self._journal])
        self.complete_publishing()

    def complete_publishing(self) -> None:
        if (journal := self._read_journal()) is None:
            return
        for name in journal.subfolders:
            OutputFolder(storage.join(self.path, name), self._leases)._commit()
        staged = self._staged()

        def bring_in(files: list[StoredFile]) -> None:
            moves = {
                self.staging.path_of(file): storage.join(self.path, file.path)
                for file in files
                if self.staging.path_of(file) in staged
            }
            list(overlapped(lambda move: self.store.move(*move), moves.items(), self.path))
            self.store.flush(moves.values())

        bring_in(journal.arriving[:-1])
        self._check_leases()  # That may have taken long, and the rest cannot be undone.
        self.store.delete(storage.join(self.path, path) for path in journal.leaving)
        bring_in(journal.arriving[-1:])
        self.store.delete([self._journal])
        self.clear_staging()

    def _read_journal(self) -> _Journal | None:
        if (content := storage.read(self._journal)) is None:
            return None
        with contextlib.suppress(msgspec.DecodeError):
            journal = msgspec.json.decode(content, type=_Journal)
            arriving = (file.path for file in journal.arriving)
            if all(map(is_inside, [*arriving, *journal.leaving, *journal.subfolders])):
                return journal
        raise InputError(
            f"{self._journal} is damaged or is not beamtok's. Use a new output folder."
        )

    def clear_staging(self) -> None:
        self._check_leases()
        self.store.delete_folder(self.staging.path())


def take_folder(lease: Lease, dead: str | None = None) -> str | None:
    """Keep other runs out of a folder, and finish what one that died there was publishing."""
    path = lease.folder
    if storage.portable(path) != path:
        raise UsageError(f"{path} is not a name in UTF-8. Give -o another folder.")
    if storage.store_for(path).info(path):
        raise UsageError(f"{path} is a file. Give -o a folder.")
    dead = lease.acquire(dead)
    with lease.held():
        OutputFolder(path, [lease]).complete_publishing()
    return dead


def finish_publishing(path: str) -> None:
    if OutputFolder(path).is_half_published:
        take_folder(lease := Lease(path, uuid.uuid4().hex))
        lease.release()
