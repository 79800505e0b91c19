"""Unicode normalization and whitespace collapse."""

import contextlib
import dataclasses
import functools
from typing import Self

import numpy as np
import regex
import unicodedata2

from beamtok.arrays import Bytes, Int32s, allocate
from beamtok.cache import cached_tables
from beamtok.configs.schema import Prepare, UnicodeForm, Whitespace
from beamtok.kernels import normalize
from beamtok.kernels.gather import SLACK
from beamtok.ragged import Ragged
from beamtok.tokenizers.patterns import unicode

COLLAPSED: dict[Whitespace, str] = {"all": r"\s", "horizontal": r"[\t\p{Zs}]"}
_LAST_SPACE = 0x3000


@dataclasses.dataclass(frozen=True)
class Normalizer:
    unicode: UnicodeForm = "none"
    whitespace: Whitespace = "none"

    @classmethod
    def of(cls, settings: Prepare) -> Self:
        return cls(settings.unicode, settings.whitespace)

    def apply(self, texts: Ragged, *, prefix_space: bool = False) -> Ragged:
        if self.unicode != "none":
            texts = _normalize(texts, self.unicode)
        if self.whitespace == "none" and not prefix_space:
            return texts
        return tidy_spaces(texts, collapse_table(self.whitespace), prefix_space)


def tidy_spaces(texts: Ragged, collapsed: Bytes, prefix: bool) -> Ragged:
    out = allocate(len(texts.values) + len(texts) + SLACK, np.uint8)
    offsets = np.zeros_like(texts.offsets)
    size = normalize.tidy_spaces(collapsed, prefix, texts.values, texts.offsets, out, offsets[1:])
    return Ragged(out[:size], offsets)


@functools.cache
def collapse_table(whitespace: Whitespace) -> Bytes:
    if whitespace == "none":
        return np.zeros(0, np.uint8)
    (spaces,) = cached_tables(
        f"spaces {whitespace}", lambda: [unicode.members(COLLAPSED[whitespace])]
    )
    return spaces[: _LAST_SPACE + 1].astype(np.uint8)


@functools.cache
def order_table(form: str) -> Bytes:
    """Give each code point its combining class, or DOUBTFUL if it may change under `form`."""
    return cached_tables(f"orders {form}", lambda: [_derive_orders(form)])[0]


def _derive_orders(form: str) -> Bytes:
    orders = np.zeros(unicode.CODE_POINTS, np.uint8)
    marks = "".join(map(chr, np.flatnonzero(unicode.members(r"\P{ccc=0}"))))
    for combining_class in range(1, normalize.DOUBTFUL):
        with contextlib.suppress(regex.error):  # Most numbers name no class.
            for mark in regex.findall(rf"\p{{ccc={combining_class}}}", marks):
                orders[ord(mark)] = combining_class
    orders[unicode.members(rf"\P{{{form}_QC=Y}}")] = normalize.DOUBTFUL
    return orders


def doubtful_spans(texts: Ragged, form: str) -> tuple[Int32s, Int32s]:
    """Return the starts and ends of the spans that fail the quick check."""
    cuts = allocate(len(texts.values) + 2, np.int32)
    count = normalize.find_doubtful(order_table(form), texts.values, texts.offsets, cuts)
    return cuts[:count:2], cuts[1:count:2]


def _normalize(texts: Ragged, form: UnicodeForm) -> Ragged:
    """Normalizing is slow, so only the distinct spans that fail a quick check go through it."""
    starts, ends = doubtful_spans(texts, form)
    if not len(starts):
        return texts
    doubtful = texts.spans(starts, ends).to_strings().dictionary_encode()
    before = doubtful.dictionary.to_pylist()
    # Not Arrow's `utf8_normalize`, which never composes before version 26.
    after = [unicodedata2.normalize(form.upper(), span) for span in before]
    if after == before:
        return texts
    return texts.replaced(starts, ends, Ragged.from_texts(after).take(doubtful.indices.to_numpy()))
