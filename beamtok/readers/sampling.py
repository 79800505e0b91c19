"""A few texts from all over a corpus."""

from collections.abc import Sequence

import numpy as np

from beamtok.readers.documents import Extent, Reading
from beamtok.readers.reading import read
from beamtok.readers.sources import Source
from beamtok.tokenizers.preparation import into_rows
from beamtok.tokenizers.ragged import Ragged

_FILES, _ROWS_PER_FILE, _BYTES_PER_ROW = 8, 250, 1000


def sample_texts(sources: Sequence[Source], reading: Reading) -> list[str]:
    """Return the openings of evenly spaced rows from the first block of evenly spaced files."""
    sample = []
    for source in sources[:: -(-len(sources) // _FILES)]:
        batch = next(read(Extent(source), reading), None) if source.format != "fasta" else None
        if batch:
            texts = into_rows(Ragged.from_arrow(batch.documents["text"]), reading.config.prepare)[0]
            chosen = np.arange(0, len(texts), len(texts) // _ROWS_PER_FILE + 1)
            starts = texts.offsets[chosen]
            openings = texts.spans(
                starts, np.minimum(texts.offsets[chosen + 1], starts + _BYTES_PER_ROW)
            )
            sample += [
                opening.decode(errors="ignore") for opening in openings.to_binary().to_pylist()
            ]
    return sample
