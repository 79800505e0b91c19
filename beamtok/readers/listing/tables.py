"""Delta, Iceberg and Hudi tables, whose folders keep the Parquet files of rows that were deleted."""

import gzip
import json
import logging
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

import pyarrow.parquet as pq

from beamtok import storage
from beamtok.errors import InputError
from beamtok.readers.listing.suffixes import kind_of
from beamtok.storage import FileInfo
from beamtok.storage.overlap import overlapped

_PARTITIONS = re.compile(r"(/[^/]*=[^/]*)+$")
_HUDI_FILE = re.compile(r"_\d+-\d+-\d+_\d+\.parquet$")
_COMMIT = re.compile(r"/(\d{20})\.json$")
_CHECKPOINT = re.compile(r"/(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10}))?\.parquet$")
_ICEBERG_VERSION = re.compile(r"/v?(\d+)[^/]*\.metadata\.json$")


def current_files(files: list[FileInfo], root: str, pattern: str) -> list[FileInfo]:
    """Keep of each table's files only those that it lists now. Refuse it if that is not enough."""
    parquet = [file.path for file in files if kind_of(file.path, None)[0] == "parquet"]
    folders = _possible_tables(parquet, root)
    for folder in _possible_tables(filter(_HUDI_FILE.search, parquet), root):
        if storage.store_for(root).info(f"{folder}/.hoodie/hoodie.properties"):
            raise _refusal(folder, "a Hudi table, which keeps old versions of its rows")
    listings = overlapped(lambda each: _current(each, root), folders, root)
    for table, current in zip(folders, listings, strict=True):
        if current is None:
            continue
        wanted = {path for path in current if path.startswith(f"{root}/")}
        if not pattern and (missing := wanted - set(parquet)):
            raise InputError(f"{table} is a table that lacks {min(missing)}. Fetch it again.")
        inside = f"{table}/"
        files = [each for each in files if each.path in current or not each.path.startswith(inside)]
        if old := sum(path not in current and path.startswith(inside) for path in parquet):
            logging.getLogger("beamtok").info(
                "Skipping the Parquet files that are no longer in the table %r: %d.", table, old
            )
    return files


def _possible_tables(paths: Iterable[str], root: str) -> list[str]:
    """Return the folders above some files, and above `root` if that looks like a part of a table."""
    found = set()
    for folder in paths:
        while len(folder) > len(root) or folder.endswith("/data") or _PARTITIONS.search(folder):
            folder = folder.rpartition("/")[0]
            if folder.endswith(":/"):
                break
            if not _PARTITIONS.search(folder) or folder == root:
                found.add(folder)
    return sorted(found)


def _current(folder: str, root: str) -> set[str] | None:
    """Return the paths of a table's files, or None if the folder is no table."""
    store = storage.store_for(root)
    try:
        log = [file.path for file in store.glob(f"{folder}/_delta_log", "[0-9]*")]
        versions = [] if log else store.glob(f"{folder}/metadata", "*.metadata.json")
    except OSError:
        if len(folder) < len(root):  # A user may have no right to what lies above an INPUT.
            return None
        raise
    try:
        if log:
            return _delta_files(folder, log)
        numbered = (_ICEBERG_VERSION.search(file.path) for file in versions)
        newest = max(filter(None, numbered), key=lambda match: int(match[1]), default=None)
        return _iceberg_files(folder, newest.string) if newest else None
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise _refusal(folder, f"a table whose log cannot be read ({error!r})") from error


def _delta_files(table: str, log: list[str]) -> set[str]:
    files: set[tuple[str, bool]] = set()  # By path, and whether some of its rows are deleted.
    renames = False
    for action in _delta_actions(table, log):
        for verb, apply in (("add", files.add), ("remove", files.discard)):
            if file := action.get(verb):
                apply((unquote(file["path"]), bool(file.get("deletionVector"))))
        if metadata := action.get("metaData"):
            settings = dict(metadata.get("configuration") or {})
            renames = settings.get("delta.columnMapping.mode", "none") != "none"
        if action.get("sidecar"):
            raise _refusal(table, "a Delta table with V2 checkpoints")
    if any(has_deleted_rows for _, has_deleted_rows in files):
        raise _refusal(table, "a Delta table with deletion vectors")
    if renames or any(re.match(r"/|\w+:/", path) for path, _ in files):
        raise _refusal(table, "a Delta table with mapped columns, or with files elsewhere")
    return {f"{table}/{path}" for path, _ in files}


def _delta_actions(table: str, log: list[str]) -> Iterator[dict[str, Any]]:
    """Yield what the last whole checkpoint lists, and then what each later commit did."""
    commits = {int(match[1]): match.string for match in map(_COMMIT.search, log) if match}
    checkpoints: dict[tuple[int, int], list[str]] = {}
    for match in filter(None, map(_CHECKPOINT.search, log)):
        checkpoints.setdefault((int(match[1]), int(match[2] or 1)), []).append(match.string)
    whole = [key for key, parts in checkpoints.items() if len(parts) == key[1]]
    start = max(whole, default=(-1, 0))
    later = range(start[0] + 1, max(commits, default=0) + 1)
    if not commits.keys() >= set(later):
        raise _refusal(table, "a Delta table whose log has gaps or V2 checkpoints")
    for path in checkpoints.get(start, ()):
        with storage.store_for(path).open(path) as file:
            wanted = ["add.path", "add.deletionVector", "metaData.configuration", "sidecar"]
            for batch in pq.ParquetFile(file).iter_batches(columns=wanted):
                yield from batch.to_pylist()
    for content in overlapped(storage.read, [commits[version] for version in later], table):
        yield from map(json.loads, filter(None, (content or b"").splitlines()))


def _iceberg_files(table: str, newest: str) -> set[str]:
    """We do not read Iceberg's manifests, so the snapshot must count as many files as `data/` has."""
    content = storage.read(newest) or b""
    metadata = json.loads(gzip.decompress(content) if ".gz." in newest[-18:] else content)
    summaries = {each["snapshot-id"]: each["summary"] for each in metadata["snapshots"]}
    summary = summaries.get(metadata.get("current-snapshot-id"), {})
    files = storage.store_for(table).glob(f"{table}/data", "**/[!.]*.parquet")
    if summary.get("total-data-files") != str(len(files)) or int(summary["total-delete-files"]):
        raise _refusal(table, "an Iceberg table whose files are not just its current rows")
    return {file.path for file in files}


def _refusal(table: str, what: str) -> InputError:
    return InputError(f"{table} is {what}. Export its rows to plain Parquet, and read that.")
