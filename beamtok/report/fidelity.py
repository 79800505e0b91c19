"""What becomes of text that is encoded and decoded, and what normalization does to it."""

import os
import re
from collections import Counter

import numpy as np
import pyarrow.compute as pc

from beamtok.ragged import Ragged
from beamtok.report.figures import Difference, Fidelity, Normalization
from beamtok.report.sampling import Floats, Sample
from beamtok.tokenizers.batches import as_strings
from beamtok.tokenizers.models.engine import Encoded, Engine
from beamtok.tokenizers.normalizer import Normalizer
from beamtok.tokenizers.trainers.checking import is_round_trip

_DNA = re.compile(r"(?<=<dna>)[^<]+")
_EXAMPLES = 4
_DIGITS = 9  # Of a share. Any beyond them are the error of summing weights.
_CONTEXT = 24  # Characters shown on each side of a difference.
_COUNTED_TOGETHER = 1 << 20  # Bytes.


def round_trips(engine: Engine, sample: Sample, encoded: Encoded) -> Fidelity:
    texts = sample.texts
    decoded = engine.decode_dna(encoded.ids, encoded.token_mask)
    changed = _changed_rows(texts, decoded)
    normalized = engine.text_engine.normalizer.apply(texts.take(changed))
    originals = as_strings(normalized)
    if engine.dna:  # K-mers drop case and line breaks by design.
        originals = [
            _DNA.sub(lambda bases: "".join(bases[0].upper().split()), each) for each in originals
        ]
    pairs = zip(originals, as_strings(decoded.take(changed)), strict=True)
    different = [(wanted, got) for wanted, got in pairs if not is_round_trip(wanted, got)]
    shown = different[:: len(different) // _EXAMPLES + 1]
    put_in = _byte_counts(texts, sample.weights)
    lost = np.maximum(put_in - _byte_counts(decoded, sample.weights), 0)
    return Fidelity(
        identical=len(texts) - len(changed),
        normalized=len(changed) - len(different),
        different=len(different),
        differences=[_first_difference(*pair) for pair in shown],
        losses=dict(+encoded.losses),
        lost_bytes_share=round(float(lost.sum() / (put_in.sum() or 1)), _DIGITS),
        lost_line_breaks_share=round(float(lost[ord("\n")] / (put_in[ord("\n")] or 1)), _DIGITS),
    )


def _byte_counts(texts: Ragged, weights: Floats) -> Floats:
    counts = np.zeros(256)
    for batch in texts.batches(_COUNTED_TOGETHER):
        counts += np.bincount(batch.values, np.repeat(weights[: len(batch)], batch.lengths), 256)
        weights = weights[len(batch) :]
    return counts


def normalization(engine: Engine, texts: Ragged) -> Normalization | None:
    if engine.has_own_normalizer:
        return None
    normalizer = engine.normalizer
    unicode_only = Normalizer(normalizer.unicode)
    composed = unicode_only.apply(texts)
    collapsed = Normalizer(whitespace=normalizer.whitespace).apply(composed)
    changed = _changed_rows(texts, composed)
    words = Ragged.from_arrow(pc.ascii_split_whitespace(texts.take(changed).to_strings()).flatten())
    new_words = unicode_only.apply(words)
    rewritten = _changed_rows(words, new_words)
    before, after = (as_strings(each.take(rewritten)) for each in (words, new_words))
    changes = Counter(map(_changed_characters, before, after, strict=True))
    return Normalization(
        unicode=normalizer.unicode,
        whitespace=normalizer.whitespace,
        rows_changed_by_unicode=len(changed),
        rows_changed_by_whitespace=len(_changed_rows(composed, collapsed)),
        bytes_removed=len(texts.values) - len(collapsed.values),
        commonest=[Difference(*pair, count) for pair, count in changes.most_common(_EXAMPLES)],
    )


def _changed_rows(before: Ragged, after: Ragged) -> np.ndarray:
    return np.flatnonzero(pc.not_equal(before.to_binary(), after.to_binary()).to_numpy(False))


def _shared_start(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071


def _first_difference(before: str, after: str) -> Difference:
    place = _shared_start(before, after)
    around = slice(max(0, place - _CONTEXT), place + _CONTEXT)
    return Difference(before[around], after[around])


def _changed_characters(before: str, after: str) -> tuple[str, str]:
    head = _shared_start(before, after)
    before, after = before[head:], after[head:]
    tail = _shared_start(before[::-1], after[::-1])
    return before[: len(before) - tail][:_CONTEXT], after[: len(after) - tail][:_CONTEXT]
