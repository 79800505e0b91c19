"""Finding the tokens that no text gives.

Each token's own text is encoded, alone and between neighbours that end a word or continue it. That
tries the normalizer, the split pattern and the model together, in any family.
"""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterable

import numpy as np

from beamtok.arrays import Flags
from beamtok.errors import InputError
from beamtok.ragged import Ragged, owners
from beamtok.report.vocabulary import Vocabulary
from beamtok.tokenizers.models.anchors import RARE_LETTER, Anchors

_SYMBOL, _DIGIT = "\U0001d100", "\U000104a0"  # As rare as the letter, so that no token joins them.
_ENDING = "T"  # Patterns keep an apostrophe with its word only in a contraction.
_OWN_LETTERS = 8


def unreachable(vocabulary: Vocabulary, unseen: Flags) -> Flags:
    """Flag those of the `unseen` tokens that cannot be reached. Single bytes are never flagged."""
    engine, texts = vocabulary.engine.text_engine, vocabulary.texts
    missing = unseen & vocabulary.is_ordinary & ~vocabulary.is_byte
    missing[engine.size :] = False  # Every k-mer is some DNA.
    partial = np.flatnonzero(missing & vocabulary.is_partial)
    missing[partial] = False
    letters = Anchors(engine).letters if missing.any() and not engine.model else []

    def try_between(neighbours: Iterable[str], chosen: Flags) -> None:
        for after, before in itertools.product(dict.fromkeys(["", *neighbours]), repeat=2):
            if len(ids := np.flatnonzero(missing & chosen)):
                with contextlib.suppress(InputError):  # A model may have no unknown token to give.
                    tried = texts.take(ids).surrounded(before.encode(), after.encode())
                    missing[ids] = ~_hold(engine.encode(tried, False).ids, ids)

    try_between([*letters, RARE_LETTER, _SYMBOL, _DIGIT, "\n", _ENDING], missing)
    # A pattern may let only a script's own letters continue its words.
    for kind in np.unique(vocabulary.kinds[missing]).tolist():
        alike = vocabulary.kinds == kind
        uses = Counter(texts.take(alike).values.tobytes().decode(errors="ignore"))
        try_between(sorted(filter(str.isalpha, uses), key=uses.__getitem__)[:_OWN_LETTERS], alike)
    # Part of a character is no text. But merges that make it anywhere also make it alone.
    if engine.model and not engine.model.characters and len(partial):
        missing[partial] = ~_hold(engine.model.encode_words(texts.take(partial)), partial)
    return missing


def _hold(rows: Ragged, wanted: np.ndarray) -> Flags:
    """Tell for each row whether it has its wanted id."""
    row_of = owners(rows.offsets)
    return np.bincount(row_of[rows.values == wanted[row_of]], minlength=len(rows)) > 0
