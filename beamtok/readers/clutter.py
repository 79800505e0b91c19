"""Telling a corpus from what else lies in its folders: other tools' markers, and our own output."""

import functools
import re

from beamtok import layout, storage
from beamtok.errors import InputError
from beamtok.storage import FileInfo
from beamtok.tokenizers.formats.folder import ALL_NAMES, RECORD

# Hidden files, and what Spark, Hadoop, Python, macOS and Windows leave in folders.
_CLUTTER = re.compile(
    r"(^|/)(\.|(_SUCCESS|_(common_)?metadata|_(committed|started)_\d+|_temporary|_delta_log"
    r"|_beamtok|_rejects|_manifest\.json|__MACOSX|__pycache__|Thumbs\.db|desktop\.ini)(/|$))"
)
REPORT_MARK = re.compile(rb'(?s).{0,80}"generator"(: | content=)"beamtok ')  # Opens its two files.


def corpus_files(files: list[FileInfo], root: str) -> list[FileInfo]:
    """Leave out clutter and all that beamtok wrote, except for the rows of a dataset at `root`."""
    is_dataset, is_tokenizer = functools.cache(holds_dataset), functools.cache(_holds_tokenizer)
    rows, others = [], []
    for info in files:
        relative = info.path[len(root) + 1 :]
        parent, _, name = info.path.rpartition("/")
        if _CLUTTER.search(relative) or (name in ALL_NAMES and is_tokenizer(parent)):
            continue
        parts = relative.split("/")
        if parts[0] == layout.DATA and is_dataset(root):
            rows.append(info)
        elif not _is_our_report(info) and not any(
            part in layout.RESERVED and is_dataset("/".join([root, *parts[:depth]]))
            for depth, part in enumerate(parts)
        ):
            others.append(info)
    if rows and others:
        raise InputError(
            f"{root} holds both a dataset of beamtok's and other files, such as {others[0].path}. "
            f"Name those files, or else {storage.join(root, layout.DATA)} for the dataset."
        )
    return rows or others


def holds_dataset(folder: str) -> bool:
    """Tell whether a job has published here, or has begun to. Other tools write manifests too."""
    journal = storage.join(folder, layout.WORK_FOLDER, layout.JOURNAL)
    is_published = b'"beamtok"' in _opening(storage.join(folder, layout.MANIFEST))
    return is_published or bool(storage.store_for(folder).info(journal))


def _holds_tokenizer(folder: str) -> bool:
    return bool(storage.store_for(folder).info(storage.join(folder, RECORD)))


def _is_our_report(info: FileInfo) -> bool:
    is_named_so = info.path.rpartition("/")[2] in layout.REPORT_NAMES
    return is_named_so and bool(REPORT_MARK.match(_opening(info.path)))


def _opening(path: str) -> bytes:
    store = storage.store_for(path)
    if not store.info(path):
        return b""
    with store.open(path) as file:
        return file.read(256)
