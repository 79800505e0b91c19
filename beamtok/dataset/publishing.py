"""Replacing a folder's files so that a crash at any moment can be made good.

First a journal lists all that is to be done. Every step of it can be repeated, so whichever run
finds a journal carries it out. Until it is gone, `verify` and the reader refuse the folder.
"""

import contextlib
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager

import msgspec

from beamtok import storage
from beamtok.dataset.lock import Lease
from beamtok.dataset.manifest import StoredFile, is_inside
from beamtok.dataset.staging import Staging
from beamtok.errors import InputError, UsageError
from beamtok.layout import JOURNAL
from beamtok.storage.overlap import overlapped


class _Journal(msgspec.Struct):
    arriving: list[StoredFile]  # The last comes after the deletions.
    leaving: list[str]
    subfolders: list[str] = []  # Each has a journal drafted, which is to be carried out too.


class OutputFolder:
    def __init__(self, path: str, check_lock: Callable[[], None] = lambda: None) -> None:
        self.path, self.staging, self.store = path, Staging(path), storage.store_for(path)
        self._check_lock = check_lock
        self._journal = self.staging.path(JOURNAL)
        self._draft = f"{self._journal}.draft"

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
        self._draft_journal(arriving, leaving)
        self._commit()

    @contextlib.contextmanager
    def together(self) -> Iterator[Callable[[str], AbstractContextManager["OutputFolder"]]]:
        """Yield an opener of subfolders. What they publish appears at the end: all of it or none."""
        waiting: list[_WaitingFolder] = []
        with contextlib.ExitStack() as locks:

            def open_subfolder(path: str) -> AbstractContextManager[OutputFolder]:
                folder = locks.enter_context(open_output(path))
                waiting.append(_WaitingFolder(folder.path, folder._check_lock))
                return contextlib.nullcontext(waiting[-1])

            yield open_subfolder
            if names := [each.path[len(self.path) + 1 :] for each in waiting if each.has_draft]:
                self._draft_journal([], [], names)
                self._commit()

    def _draft_journal(
        self, arriving: Sequence[StoredFile], leaving: Iterable[str], subfolders: Sequence[str] = ()
    ) -> None:
        self.store.flush(map(self.staging.path_of, arriving))
        self._check_lock()
        outdated = sorted(set(leaving) - {file.path for file in arriving})
        journal = _Journal(list(arriving), outdated, list(subfolders))
        self.store.write(self._draft, msgspec.json.encode(journal))
        self.store.flush([self._draft])

    def _commit(self) -> None:
        if self.store.info(self._draft):  # Else a run that died has come further than this.
            self.store.move(self._draft, self._journal)
            self.store.flush([self._journal])
        self.complete_publishing()

    def complete_publishing(self) -> None:
        if (journal := self._read_journal()) is None:
            return
        for name in journal.subfolders:
            OutputFolder(storage.join(self.path, name))._commit()
        staged = {info.path for info in self.store.walk(self.staging.path("files"))}

        def bring_in(files: list[StoredFile]) -> None:
            moves = {
                self.staging.path_of(file): storage.join(self.path, file.path)
                for file in files
                if self.staging.path_of(file) in staged
            }
            list(overlapped(lambda move: self.store.move(*move), moves.items(), self.path))
            self.store.flush(moves.values())

        bring_in(journal.arriving[:-1])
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
        self.store.delete_folder(self.staging.path())


class _WaitingFolder(OutputFolder):
    """A subfolder that only drafts its journal. Its parent's journal then commits it."""

    has_draft = False

    def publish(self, arriving: Sequence[StoredFile], leaving: Iterable[str]) -> None:
        self._draft_journal(arriving, leaving)
        self.has_draft = True


@contextlib.contextmanager
def open_output(path: str) -> Iterator[OutputFolder]:
    """Lock a folder, and first finish what a run that died there was publishing."""
    path = storage.absolute(path)
    if storage.portable(path) != path:
        raise UsageError(f"{path} is not a name in UTF-8. Give -o another folder.")
    if storage.store_for(path).info(path):
        raise UsageError(f"{path} is a file. Give -o a folder.")
    lease = Lease(path, uuid.uuid4().hex)
    lease.acquire()
    try:
        with lease.held():
            folder = OutputFolder(path, lease.check)
            folder.complete_publishing()
            yield folder
    finally:
        lease.release()
