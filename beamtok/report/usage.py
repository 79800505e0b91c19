"""Which tokens a text uses, and how often."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beamtok.arrays import Flags, Int64s
from beamtok.report.figures import RARE_BELOW, Selection, Token, Usage
from beamtok.tokenizers.models.engine import Engine

_SHOWN = 24
_RANKS = 48


def usage(engine: Engine, occurrences: Int64s) -> Usage:
    """Special tokens are never called unused or rare, as text is not meant to produce them."""
    ranked = np.argsort(-occurrences, kind="stable")[: np.count_nonzero(occurrences)]
    ranks = np.unique(np.geomspace(1, len(ranked) or 1, _RANKS).round().astype(int))[: len(ranked)]
    ordinary = _ids_in_use(engine)
    ordinary[list(engine.special_ids)] = False
    total = int(occurrences.sum())

    def tokens(ids: np.ndarray) -> list[Token]:
        return [Token(each, engine.piece(each), int(occurrences[each])) for each in ids.tolist()]

    def selection(chosen: Flags) -> Selection:
        ids = np.flatnonzero(chosen & ordinary)
        spread = ids[:: len(ids) // _SHOWN + 1]
        return Selection(len(ids), int(occurrences[ids].sum()) / max(1, total), tokens(spread))

    return Usage(
        tokens=total,
        by_rank=[(rank, int(occurrences[ranked[rank - 1]])) for rank in ranks.tolist()],
        commonest=tokens(ranked[:_SHOWN]),
        unused=selection(occurrences == 0),
        rare=selection((occurrences > 0) & (occurrences < RARE_BELOW)),
        partial=selection(_are_partial(engine)),
    )


def _ids_in_use(engine: Engine) -> Flags:
    if engine.model:
        return engine.model.tokens.lengths > 0
    return np.array([name != "" for name in engine.tokens])


def _are_partial(engine: Engine) -> Flags:
    if engine.dna:  # No k-mer is.
        return np.pad(_are_partial(engine.text_engine), (0, engine.size - engine.text_engine.size))
    if not engine.model:
        is_byte = pc.match_substring_regex(pa.array(engine.tokens), "^<0x[89A-F][0-9A-F]>$")
        return np.array(is_byte)
    tokens, alphabet = engine.model.tokens, engine.model.characters
    markers = bytes(alphabet.spelling.markers if alphabet else ())
    return np.array(
        [not is_text(token.translate(None, markers)) for token in tokens.to_binary().to_pylist()]
    )


def is_text(spelling: bytes) -> bool:
    return spelling.decode(errors="ignore").encode() == spelling
