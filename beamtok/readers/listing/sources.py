"""Finding the files that INPUT arguments stand for, and naming them."""

import functools
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import msgspec

from beamtok import storage
from beamtok.configs.schema import InputFormat
from beamtok.errors import InputError
from beamtok.readers.listing.clutter import CLUTTER, corpus_files
from beamtok.readers.listing.saved_datasets import saved_files
from beamtok.readers.listing.selection import check_readable, select
from beamtok.readers.listing.split_detection import check_splits
from beamtok.readers.listing.suffixes import kind_of
from beamtok.readers.listing.tables import current_files
from beamtok.storage import FileInfo, urls
from beamtok.storage.globs import WILDCARD


class Source(msgspec.Struct, frozen=True, array_like=True, gc=False):
    name: str  # Relative to its INPUT, with enough parents to be unique.
    path: str
    size: int
    stamp: str
    format: InputFormat
    compression: str | None
    input: str  # The label of the INPUT that matched it.


class _Match(NamedTuple):
    depth: int  # The number of parts of its path that come after the INPUT's root.
    info: FileInfo
    label: str


def as_inputs(inputs: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> list[str]:
    listed = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    return [os.fspath(each) for each in listed]


def find_sources(
    inputs: Sequence[str] | Mapping[str, str],
    given_format: InputFormat | None = None,
    outputs: Sequence[str] = (),
) -> list[Source]:
    """Return each file once, sorted by name. Nothing at or under `outputs` is read.

    `inputs` may come with their labels, as `label_inputs` gives them.
    """
    reserved = tuple(f"{urls.lasting(_real(_location(output)))}/" for output in outputs)
    found: dict[str, _Match] = {}
    for given, label in (inputs if isinstance(inputs, Mapping) else label_inputs(inputs)).items():
        for real, match in _expand(given, label, reserved, given_format).items():
            found[real] = max(found.get(real, match), match)
    matches = list(found.values())
    sources = [
        Source(
            _as_unicode(name if storage.is_url(info.path) else storage.native(name)),
            info.path,
            info.size,
            info.stamp,
            *kind_of(info.path, given_format),
            _as_unicode(label),
        )
        for name, (_, info, label) in zip(_unique_names(matches), matches, strict=True)
    ]
    return sorted(sources, key=lambda source: source.name)


def _as_unicode(name: str) -> str:
    """A file's name need not be Unicode, but a Parquet string must."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _location(given: str) -> str:
    """Spell an INPUT as the stores spell what they list."""
    path = storage.absolute(given)
    return path if storage.is_url(path) else storage.portable(path)


def _real(path: str) -> str:
    return (
        path if storage.is_url(path) else storage.portable(os.path.realpath(storage.native(path)))
    )


def _real_paths(files: list[FileInfo]) -> dict[str, str]:
    """Resolve each folder only once, as that takes a system call for every part of its path."""
    real_folder, real = functools.cache(_real), {}
    for path, _, _ in files:
        folder, _, name = path.rpartition("/")
        is_link = os.path.islink(storage.native(path))
        real[path] = _real(path) if is_link else storage.join(real_folder(folder or "/"), name)
    return real


def _root_of(path: str, given: str) -> str:
    """Return the path up to its first part with a wildcard, unless a file has that very name."""
    if urls.is_web(path) or not WILDCARD.search(given) or os.path.exists(storage.native(path)):
        return path
    parts, typed = path.split("/"), given.split("/")
    first = next(index for index, part in enumerate(typed) if WILDCARD.search(part))
    return "/".join(parts[: len(parts) - len([part for part in typed[first:] if part])])


def _expand(
    given: str, label: str, reserved: tuple[str, ...], given_format: InputFormat | None
) -> dict[str, _Match]:
    """Return the files that one INPUT stands for, by their real paths."""
    path = _location(given)
    store, root = storage.store_for(path), _root_of(path, given)
    pattern, native = path[len(root) + 1 :], storage.native(path)
    named = None if pattern else store.info(path)
    if not named and os.path.exists(native) and not os.path.isdir(native):
        raise InputError(f"{given} is a pipe or a device. Save its content to a file first.")
    if not named and urls.is_web(path):
        raise InputError(
            f"{path} was not found on its server. Check the URL, which must be that of one file."
        )
    files = [named] if named else store.glob(root, pattern or "**", CLUTTER.search)
    real = _real_paths(files)
    others = [
        info for info in files if not f"{urls.lasting(real[info.path])}/".startswith(reserved)
    ]
    usable = others
    if named:
        check_readable(others, given_format)
    else:
        current = current_files(corpus_files(others, root), root, pattern)
        current, splits = saved_files(current, root, pattern)
        usable = select(current, root, given_format)
        check_splits(usable, root, pattern, given_format, splits)
    if not usable:
        problem = "holds only this job's own output" if files != others else "matches no file"
        raise InputError(f"{given} {problem}. Check the path; nothing was changed.")
    return {
        real[info.path]: _Match(info.path.count("/", len(root)) or 1, info, label)
        for info in usable
    }


def label_inputs(inputs: Sequence[str]) -> dict[str, str]:
    """Name each INPUT by its last part before any wildcard or, if that is not unique, as given.

    The INPUTs come back pinned, so that every later listing of them finds the same revision.
    """
    paths = {given: storage.absolute(given) for given in inputs}
    names = {
        path: PurePosixPath(urls.lasting(_root_of(path, given))).name
        for given, path in paths.items()
    }
    uses = Counter(names.values())
    labels = [
        names[path] if uses[names[path]] == 1 else urls.public(given).removeprefix("./").rstrip("/")
        for given, path in paths.items()
    ]
    labels = _numbered(labels, list(paths.values()))
    return dict(zip(storage.pinned(list(paths)), labels, strict=True))


def _numbered(names: list[str], paths: list[str]) -> list[str]:
    """Tell apart by their order the paths that differ only in their secrets or their revision."""
    sharing: dict[str, dict[str, int]] = {}
    for name, path in zip(names, paths, strict=True):
        alike = sharing.setdefault(name, {})
        alike.setdefault(path, len(alike) + 1)
    return [
        f"{name}#{sharing[name][path]}" if len(sharing[name]) > 1 else name
        for name, path in zip(names, paths, strict=True)
    ]


def _unique_names(matches: list[_Match]) -> list[str]:
    depths = [match.depth for match in matches]
    paths = [match.info.path for match in matches]
    paths = _numbered(list(map(urls.lasting, paths)), paths)
    while True:
        names = [
            "/".join(path.split("/")[-depth:]) for path, depth in zip(paths, depths, strict=True)
        ]
        uses = Counter(names)
        if len(uses) == len(names):
            return names
        depths = [depth + (uses[name] > 1) for name, depth in zip(names, depths, strict=True)]
