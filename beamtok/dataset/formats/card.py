"""The dataset card, by which `datasets.load_dataset` finds each split's files."""

import re
from collections.abc import Iterator, Mapping, Sequence

from beamtok.dataset.manifest import Kind, StoredFile
from beamtok.layout import MANIFEST
from beamtok.rows.groups import group_sizes

_CONTENT = {"prepare": "Prepared text", "count": "Word counts", "tokenize": "Tokenized text"}


def dataset_card(kind: Kind, shards: Sequence[StoredFile], totals: Mapping[str, int]) -> bytes:
    splits = sorted({shard.split for shard in shards if shard.split}, key=_train_first)
    listing, table = [], ["| Split | Files | Rows | Tokens |", "|---|--:|--:|--:|"]
    for split in splits:
        files = [shard for shard in shards if shard.split == split]
        listing += [f'  - split: "{split}"', "    path:", *(f"    - {file.path}" for file in files)]
        rows, tokens = sum(file.rows for file in files), sum(file.tokens for file in files)
        table.append(f"| {split} | {len(files):,} | {rows:,} | {tokens:,} |")
    lines = [
        *("---", "configs:", "- config_name: default", "  data_files:", *listing, "---", ""),
        f"# {_CONTENT[kind]}",
        "",
        f"Made by beamtok from {totals['documents']:,} documents. `{MANIFEST}` has the settings,",
        "inputs and checksums. beamtok rewrites this file, so keep your notes in another.",
        "",
        *table,
        *_group_table(totals),
    ]
    return "\n".join([*lines, ""]).encode()


def _group_table(totals: Mapping[str, int]) -> Iterator[str]:
    if sizes := group_sizes(totals):
        yield from ("", "| Split | Group | Documents | Tokens | Share |", "|---|---|--:|--:|--:|")
    for split in sorted(sizes, key=_train_first):
        tokens = max(1, sum(size.tokens for size in sizes[split].values()))
        for group, size in sizes[split].items():
            # A group's name comes from the corpus, and must not be taken for Markdown or HTML.
            name = re.sub(r"[\x00-/:-@\[-`{-\xa0]", lambda mark: f"&#{ord(mark[0])};", group)
            figures = f"{size.documents:,} | {size.tokens:,} | {size.tokens / tokens:.1%}"
            yield f"| {split} | {name} | {figures} |"


def _train_first(split: str) -> tuple[bool, str]:
    return split != "train", split
