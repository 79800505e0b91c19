"""From documents to the texts that become rows: whole documents, or their sentences."""

import numpy as np
import pyarrow.compute as pc

from beamtok.arrays import Int32s
from beamtok.configs.schema import Prepare
from beamtok.tokenizers.ragged import Ragged, offsets_of
from beamtok.tokenizers.sentences import split_sentences

_NOT_WHITESPACE = r"[^\t-\r\x85\p{Z}]"


def into_rows(
    documents: Ragged, settings: Prepare, layouts: Int32s | None = None
) -> tuple[Ragged, Int32s]:
    """Return the texts, not yet normalized, and offsets that say which belong to each document.

    `layouts` group the documents that come from one text file, and so are wrapped alike.
    """
    if settings.sentences:
        each_alone = np.arange(len(documents) + 1, dtype=np.int32)
        return split_sentences(documents, each_alone if layouts is None else layouts)
    has_text = documents.lengths > 0
    if settings.whitespace != "none":
        matches = pc.match_substring_regex(documents.to_strings(), _NOT_WHITESPACE)
        has_text = matches.to_numpy(zero_copy_only=False)
    return documents if has_text.all() else documents.take(has_text), offsets_of(has_text)
