"""Telling a corpus from what else lies in its folders: other tools' markers, and our own output."""

import functools
import logging
import os
import re

from beamtok import layout, storage
from beamtok.errors import InputError
from beamtok.storage import FileInfo, urls
from beamtok.tokenizers.formats.folder import ALL_NAMES, RECORD

# Hidden files, and what Spark, Hadoop, Python, macOS and Windows leave in folders.
CLUTTER = re.compile(
    r"(^|/)(\.|(_SUCCESS|_(common_)?metadata|_(committed|started)_\d+|_temporary|_delta_log"
    r"|_beamtok|_rejects|_manifest\.json|__MACOSX|__pycache__|Thumbs\.db|desktop\.ini|lost\+found)(/|$))"
)
REPORT_MARK = re.compile(rb'(?s).{0,80}"generator"(: | content=)"beamtok ')  # Opens its two files.


def corpus_files(files: list[FileInfo], root: str) -> list[FileInfo]:
    """Leave out clutter and all that beamtok wrote, except for the rows of a dataset at `root`."""
    is_dataset, is_tokenizer = functools.cache(holds_dataset), functools.cache(_holds_tokenizer)
    paths = {info.path for info in files}
    rows, others, skipped = [], [], set()
    for info in files:
        relative = info.path[len(root) + 1 :]
        parent, _, name = info.path.rpartition("/")
        if CLUTTER.search(relative) or (name in ALL_NAMES and is_tokenizer(parent)):
            continue
        parts = relative.split("/")
        owners = (
            "/".join([root, *parts[:at]])
            for at, part in enumerate(parts)
            if part in layout.RESERVED
        )
        dataset = next(filter(is_dataset, owners), None)
        if dataset == root and parts[0] == layout.DATA:
            rows.append(info)
        elif dataset:
            skipped.add(dataset)
        elif not _is_our_report(info.path, paths):
            others.append(info)
    _check_unambiguous(root, rows, others, sorted(skipped - {root}))
    return rows or others


def _check_unambiguous(
    root: str, rows: list[FileInfo], others: list[FileInfo], skipped: list[str]
) -> None:
    if rows and others:
        raise InputError(
            f"{root} holds both a dataset of beamtok's and other files, such as {others[0].path}. "
            "Name the files that you mean, or give the dataset a folder of its own."
        )
    if len(splits := sorted({info.path.rpartition("/")[0] for info in rows})) > 1:
        raise InputError(
            f"{root} has several splits, which would be mixed. Name one: {', '.join(splits)}."
        )
    if skipped and not (rows or others):
        raise InputError(
            f"{root} holds only what beamtok wrote. Name each folder to read, such as {skipped[0]}."
        )
    for folder in skipped:
        logging.getLogger("beamtok").info("Skipping %r, which beamtok wrote.", folder)


def holds_dataset(folder: str) -> bool:
    """Tell whether a job has published here, or has begun to. Other tools write manifests too."""
    if urls.is_web(folder):  # Such a URL is one file, and asking for others near it may be denied.
        return False
    journal = storage.join(folder, layout.WORK_FOLDER, layout.JOURNAL)
    is_published = b'"beamtok"' in opening_of(storage.join(folder, layout.MANIFEST))
    return is_published or bool(storage.store_for(folder).info(journal))


def _holds_tokenizer(folder: str) -> bool:
    return bool(storage.store_for(folder).info(storage.join(folder, RECORD)))


def _is_our_report(path: str, listed: set[str]) -> bool:
    stem, suffix = os.path.splitext(path)
    # Opening every page of a corpus is too slow on an object store, so only pairs are opened there.
    is_cheap = not storage.is_url(path) or {f"{stem}.html", f"{stem}.json"} <= listed
    may_be = suffix.lower() in (".html", ".htm", ".json") and is_cheap
    return may_be and bool(REPORT_MARK.match(opening_of(path)))


def opening_of(path: str) -> bytes:
    """Return a file's first bytes, or none if there is no such file."""
    store = storage.store_for(path)
    if not store.info(path):
        return b""
    with store.open(path) as file:
        return file.read(256)
