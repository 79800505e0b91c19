"""Folders that Hugging Face's `datasets` wrote, in which not every Arrow file holds the rows."""

import logging
import re

import msgspec

from beamtok import storage
from beamtok.errors import InputError
from beamtok.storage import FileInfo
from beamtok.storage.overlap import overlapped

# What `map`, `filter` and `shuffle` leave beside the rows, when they are done and when they are not.
_CACHED = re.compile(r"cache-\w+\.arrow|tmp\w{8}")


class _DataFile(msgspec.Struct):
    filename: str


class _SideFile(msgspec.Struct):
    """What we need of `state.json` and of `dataset_dict.json`. Other tools use the first name too."""

    files: list[_DataFile] | None = msgspec.field(name="_data_files", default=None)
    indices: list[_DataFile] | None = msgspec.field(name="_indices_data_files", default=None)
    splits: list[str] | None = None


def saved_files(
    files: list[FileInfo], root: str, pattern: str
) -> tuple[list[FileInfo], dict[str, str]]:
    """Leave out what is not among the saved rows. Also name each folder that is a split."""
    paths = {file.path for file in files}
    folders = sorted({_parent(path) for path in paths if path.endswith(".arrow")})
    states = overlapped(lambda folder: _read(f"{folder}/state.json"), folders, root)
    listed = {}
    for folder, state in zip(folders, states, strict=True):
        if state.indices:
            raise InputError(
                f"{folder} keeps rows that were filtered out. Load it with `datasets`, and save it "
                "again."
            )
        if state.files is not None:
            listed[folder] = {f"{folder}/{each.filename}" for each in state.files}
            if not pattern and (missing := listed[folder] - paths):
                raise InputError(
                    f"{folder} is a dataset that lacks {min(missing)}. Fetch it again."
                )
    splits: dict[str, str] = {}
    for parent in sorted({_parent(folder) for folder in listed if folder != root}):
        if (names := _read(f"{parent}/dataset_dict.json").splits) is not None:
            own = {f"{parent}/{name}": name for name in names}
            if not pattern and (missing := own.keys() - listed.keys()):
                raise InputError(
                    f"{parent} is a dataset that lacks {min(missing)}. Fetch it again."
                )
            # Saving over a folder leaves the splits that the new dataset does not have.
            listed |= {
                each: set() for each in listed.keys() - own.keys() if _parent(each) == parent
            }
            splits |= own
    with_arrow = set(folders)

    def is_left_over(path: str) -> bool:
        folder, _, name = path.rpartition("/")
        if folder in listed and name.endswith(".arrow"):
            return path not in listed[folder]
        return folder in with_arrow and bool(_CACHED.fullmatch(name))

    if len(kept := [file for file in files if not is_left_over(file.path)]) < len(files):
        logging.getLogger("beamtok").info(
            "Skipping the files in %r that `datasets` cached or no longer lists: %d.",
            root, len(files) - len(kept),
        )  # fmt: skip
    return kept, splits


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


def _read(path: str) -> _SideFile:
    try:
        return msgspec.json.decode(storage.read(path) or b"{}", type=_SideFile)
    except msgspec.ValidationError:
        return _SideFile()
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Fetch it again.") from error
