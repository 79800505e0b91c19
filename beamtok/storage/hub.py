"""Datasets on Hugging Face. Its library lists them, and their files are read by ranges."""

import contextlib
import functools
import logging
import os
import re
from collections.abc import Callable, Iterator
from urllib.parse import quote

import huggingface_hub as hub
from huggingface_hub import errors

from beamtok.errors import InputError
from beamtok.storage.base import Entry, FileInfo
from beamtok.storage.globs import Pattern
from beamtok.storage.objects import ReadOnlyStore
from beamtok.storage.urls import HubPath
from beamtok.storage.web import Client, failure

_COMMIT = re.compile(r"[0-9a-f]{40}")
_LOG_IN = "run `hf auth login` or set HF_TOKEN"
_GATED = f"accept its terms on its page, and {_LOG_IN}"
_TIMEOUT = 60.0


class HubStore(ReadOnlyStore):
    """A file's stamp is Git's hash of it, which a commit that leaves the file alone does not change."""

    def __init__(self) -> None:
        self._client = Client(f"if the dataset is gated, {_GATED}")
        self._listing = functools.lru_cache(maxsize=1 << 14)(self._list)  # A commit never changes.

    def pin(self, path: str) -> str:
        given = HubPath.parse(path)
        if (place := _at_commit(given)) != given:
            logging.getLogger("beamtok").info("Reading %s at commit %s.", path, place.revision)
        return str(place)

    def info(self, path: str) -> FileInfo | None:
        found = self._find(_at_commit(HubPath.parse(path)))
        return found._replace(path=path) if isinstance(found, FileInfo) else None

    def entries(
        self, folder: str, pattern: Pattern, is_wanted: Callable[[str], bool]
    ) -> Iterator[Entry]:
        place = _at_commit(HubPath.parse(folder))
        if isinstance(self._find(place), str):
            for name, entry in self._listing(place).items():
                if is_wanted(name):
                    path = f"{folder}/{name}"
                    yield path if isinstance(entry, str) else entry._replace(path=path)

    def read_range(self, file: FileInfo, start: int, end: int) -> bytes:
        name, revision, inside = HubPath.parse(file.path)
        branch = quote(revision or "main", safe="")
        url = f"{_api().endpoint}/datasets/{name}/resolve/{branch}/{quote(inside)}"
        headers = {"Authorization": f"Bearer {token}"} if (token := hub.get_token()) else {}
        return self._client.read_range(url, file, start, end, headers)[0]

    def _find(self, place: HubPath) -> Entry | None:
        """Go by the listings of the folders above, so that what does not exist costs no request."""
        if not place.inside:
            return str(place)
        above, _, name = place.inside.rpartition("/")
        parent = place._replace(inside=above)
        return self._listing(parent).get(name) if isinstance(self._find(parent), str) else None

    def _list(self, folder: HubPath) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        with _explaining(folder):
            for each in _api().list_repo_tree(
                folder.name, folder.inside or None, revision=folder.revision, repo_type="dataset"
            ):
                path = str(folder._replace(inside=each.path))
                entries[each.path.rpartition("/")[2]] = (
                    FileInfo(path, each.size, each.blob_id)
                    if isinstance(each, hub.RepoFile)
                    else path
                )
        return entries


def _api() -> hub.HfApi:
    return hub.HfApi(endpoint=os.environ.get("HF_ENDPOINT", "").rstrip("/") or None)


def _at_commit(place: HubPath) -> HubPath:
    if _COMMIT.fullmatch(place.revision or ""):
        return place
    with _explaining(place):
        found = _api().dataset_info(
            place.name, revision=place.revision, expand=["sha"], timeout=_TIMEOUT
        )
    return place._replace(revision=found.sha)


@contextlib.contextmanager
def _explaining(place: HubPath) -> Iterator[None]:
    dataset = f"hf://datasets/{place.name}"
    try:
        yield
    except errors.GatedRepoError as error:
        raise InputError(f"{dataset} is gated. To read it, {_GATED}.") from error
    except errors.RevisionNotFoundError as error:
        raise InputError(
            f"{dataset} has no revision {place.revision}. Give a branch, a tag or a commit."
        ) from error
    except errors.RepositoryNotFoundError as error:
        raise InputError(
            f"{dataset} does not exist, or is private. Check its name, or {_LOG_IN}."
        ) from error
    except Exception as error:  # Some are its HTTP client's, which changes between versions.
        reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise failure(dataset, f"Listing it failed ({reason})") from error
