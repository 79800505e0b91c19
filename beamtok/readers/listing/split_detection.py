"""Noticing that a folder has training and held-out files of its own, as Hugging Face names them."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping

from beamtok.configs.schema import InputFormat
from beamtok.errors import InputError
from beamtok.readers.listing.suffixes import kind_of, role_of
from beamtok.storage import FileInfo

_KEYWORD = re.compile(
    r"(?i)(?<![^-._ \d/])(?:(?P<train>train(ing)?)|(?P<validation>validation|valid|val|dev)"
    r"|(?P<test>test(ing)?|eval(uation)?))(?![^-._ \d/])"
)
_SHARD = re.compile(r"(?:^|/)data/(\w+)-\d{5}-of-\d{5}[^/]*$")  # A split of any name.
_BARE = re.compile(r"[a-z]+[-_\d]*(\.|/|$)")


def check_splits(
    files: list[FileInfo],
    root: str,
    pattern: str,
    given_format: InputFormat | None,
    declared: Mapping[str, str],
) -> None:
    """Refuse to merge the splits of a folder. A glob that picks their files has asked for it.

    `declared` names the folders that are known to be splits.
    """

    def splits_in(folder: str, held: dict[str, int]) -> dict[str, str]:
        known = {declared.get(f"{folder}/{name}".rpartition("/")[0], ""): name for name in held}
        return known if len(known.keys() - {""}) > 1 else _splits(held, given_format)

    names = {file.path[len(root) + 1 :]: file.size for file in files}
    depth = len(pattern.split("/")) if pattern else 0
    by_folder: defaultdict[str, dict[str, int]] = defaultdict(dict)
    if "**" not in pattern:  # Else it is not clear that it stopped at a folder.
        for name, size in names.items():
            *matched, inside = name.split("/", depth)
            if len(matched) == depth:
                by_folder["/".join([root, *matched])][inside] = size
    for folder, held in by_folder.items():
        if splits := splits_in(folder, held):
            raise InputError(
                f"{folder} has splits of its own, which would be mixed: {_listed(splits)}. Name the "
                f"files or the folder of one, or give '{folder}/**' to read them all as one corpus."
            )
    if pattern and (splits := splits_in(root, names)):
        logging.getLogger("beamtok").warning(
            "Reading several splits of %r as one corpus: %s.", root, _listed(splits)
        )


def _listed(splits: dict[str, str]) -> str:
    return ", ".join(f"{split or 'others'} ({name})" for split, name in splits.items())


def _splits(names: dict[str, int], given_format: InputFormat | None) -> dict[str, str]:
    """Return a file of each split, or nothing unless there are several. `names` maps to sizes."""
    records = [name for name in names if kind_of(name, given_format)[0] != "text"]
    if records:
        marked = [*records, *filter(_BARE.match, names)]
        splits = {_split_of(name): name for name in reversed(marked)}
    else:
        splits = _text_splits(names)
    is_held_out = bool(splits.keys() - {"", "train"})
    return dict(sorted(splits.items())) if is_held_out and len(splits) > 1 else {}


def _split_of(name: str) -> str:
    """A folder's name counts before its files' names. Return "" for no split."""
    if shard := _SHARD.search(name):
        return "train" if shard[1] == "training" else shard[1]
    match = _KEYWORD.search(name)
    return str(match.lastgroup) if match else ""


def _text_splits(names: dict[str, int]) -> dict[str, str]:
    """Be stricter than with records: a book may be "Turing test.txt", and source has `test/`."""
    roles = {name: role_of(name) for name in names}
    programs = [name for name in names if roles[name] == "program"]
    texts = [name for name in names if roles[name] in ("text", "records")]
    is_source = 10 * sum(names[name] for name in programs) > sum(names[name] for name in texts)
    # Everything is in a split.
    marks = {name: name.partition("/")[0] if "/" in name or not is_source else "" for name in names}
    splits = {_split_of(marks[name]): name for name in programs + texts or names}
    if "train" in splits and "" not in splits:
        return splits
    if is_source:
        return {}
    # Names differ in nothing but the split, as wiki.train.raw and wiki.test.raw do.
    alike: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for name in texts:
        if match := _KEYWORD.search(name):
            rest = name[match.end() :].partition("/")[0]
            shape = re.sub(r"\d+", "", f"{name[: match.start()]}*{rest}")
            alike[shape].setdefault(_split_of(name), name)
    # Or a split is all that a name at the top says, as in test.txt.
    bare = {_split_of(match[0]) if (match := _BARE.match(n)) else "": n for n in texts}
    return next((each for each in alike.values() if len(each) > 1), bare)
