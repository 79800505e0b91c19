"""The dataset card, by which `datasets.load_dataset` finds each split's files."""

from collections.abc import Mapping, Sequence

from beamtok.dataset.manifest import Kind, StoredFile
from beamtok.layout import MANIFEST

_CONTENT = {"prepare": "Prepared text", "count": "Word counts", "tokenize": "Tokenized text"}


def dataset_card(kind: Kind, shards: Sequence[StoredFile], totals: Mapping[str, int]) -> bytes:
    """Only names that beamtok made or checked go in, so nothing needs escaping."""
    splits = sorted(
        {shard.split for shard in shards if shard.split}, key=lambda name: (name != "train", name)
    )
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
    ]
    return "\n".join([*lines, ""]).encode()
