"""Keeping a mistyped INPUT, or a crawl that half failed, from replacing a good dataset."""

from collections.abc import Sequence

from beamtok.dataset.manifest import InputFile, Manifest
from beamtok.errors import InputError


def refuse_shrinking(folder: str, old: Manifest, inputs: Sequence[InputFile]) -> None:
    """Raise if over half of the old documents would go.

    A file that is gone takes all of its documents, and one that is shorter those that it has lost.
    The latter shows only once `inputs` have been read and have their numbers of documents.
    """
    contents = {(file.size, *file.digests) for file in inputs}
    by_name = {name: file for file in inputs for name in (file.source, file.location)}
    total, old_size = old.totals["documents"], sum(file.size for file in old.inputs)
    lost = {}
    for file in old.inputs:
        had = total * file.size / old_size if file.documents is None else file.documents
        now = by_name.get(file.location) or by_name.get(file.source)
        if (file.size, *file.digests) in contents:
            continue
        if now is None:
            lost[file.source] = had
        elif now.documents is not None and now.size < file.size:
            lost[file.source] = max(0, had - now.documents)
    if 2 * sum(lost.values()) > total:
        raise InputError(
            f"This run would remove {sum(lost.values()):,.0f} of the {total:,} documents in {folder}, "
            f"such as those of {max(lost, key=lost.__getitem__)}, so nothing was published. Check "
            "INPUT. If it is right, give --allow-shrink."
        )
