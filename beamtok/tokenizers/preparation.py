"""From documents to the texts that become rows: whole documents, or their sentences."""

import pyarrow.compute as pc

from beamtok.arrays import Int32s
from beamtok.configs.schema import Prepare
from beamtok.ragged import Ragged, offsets_of
from beamtok.tokenizers.sentences import split_sentences

_NOT_WHITESPACE = r"[^\t-\r\x85\p{Z}]"


def into_rows(
    documents: Ragged, settings: Prepare, margins: Int32s | None = None
) -> tuple[Ragged, Int32s]:
    """Return the texts, not yet normalized, and offsets that say which belong to each document.

    `margins` are for the paragraphs of a text file, as `split_sentences` takes them.
    """
    if settings.sentences:
        return split_sentences(documents, margins)
    has_text = documents.lengths > 0
    if settings.whitespace != "none":
        matches = pc.match_substring_regex(documents.to_strings(), _NOT_WHITESPACE)
        has_text = matches.to_numpy(zero_copy_only=False)
    return documents if has_text.all() else documents.take(has_text), offsets_of(has_text)
