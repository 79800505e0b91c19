"""Following each byte of a text through normalization, back to the characters that it came from.

A span is a range of characters in one int64, with its start in the low half. So a column of spans
is cut, padded and joined like any other, and 0 is the empty span of a template's token.
"""

import dataclasses
import functools
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import unicodedata2

from beamtok.arrays import Bytes, Flags, Int32s, Int64s
from beamtok.kernels.characters import END_OF_WORD, UPPER
from beamtok.ragged import Ragged, offsets_of, positions_within, starts_character
from beamtok.tokenizers import normalizer_steps as steps
from beamtok.tokenizers.bert import BertNormalizer
from beamtok.tokenizers.normalizer import collapse_table, doubtful_spans

_BOTH_ENDS = 1 + (1 << 32)  # Adding this moves a span on by a character.


def pack(starts: Any, ends: Any) -> Int64s:
    spans: Int64s = np.left_shift(ends, 32, dtype=np.int64) | starts
    return spans


def unpack(spans: Int64s) -> tuple[Int32s, Int32s]:
    halves = spans.view(np.int32)
    return halves[::2], halves[1::2]


def characters_in(texts: Ragged) -> Int32s:
    return texts.where(starts_character(texts.values)).lengths


def by_byte(table: Bytes, text: Bytes) -> Bytes:
    """Give each byte its character's entry. Characters past the table's end get 0."""
    code_points = np.frombuffer(text.tobytes().decode().encode("utf-32-le"), np.int32)
    entries = table.take(code_points, mode="clip") * (code_points < len(table))
    return entries if len(entries) == len(text) else entries[_numbered(text)]


def _numbered(text: Bytes) -> Int32s:
    """Give each byte the number of its character."""
    numbers: Int32s = starts_character(text).cumsum(dtype=np.int32) - 1
    return numbers


@dataclasses.dataclass(frozen=True)
class Traced:
    """Texts, and the span in its original row of each of their bytes.

    `as_library` follows `tokenizers`, where every byte has exactly one character: a prefix space has
    the one after it, and a composed letter only its first. Otherwise they have none, and all.
    """

    texts: Ragged
    spans: Ragged
    as_library: bool

    @classmethod
    def of(cls, texts: Ragged, as_library: bool) -> Self:
        numbers = _numbered(texts.values)
        filled = texts.lengths > 0
        numbers -= numbers[texts.offsets[:-1][filled]].repeat(texts.lengths[filled])
        spans = np.multiply(numbers, _BOTH_ENDS, dtype=np.int64)
        spans += 1 << 32
        return cls(texts, Ragged(spans, texts.offsets), as_library)

    def where(self, kept: Flags) -> Traced:
        texts = self.texts.where(kept)
        return self._with(texts, self.spans.values[kept])

    def parts(self, starts: Int32s, ends: Int32s) -> Traced:
        return self._with(self.texts.spans(starts, ends), self.spans.spans(starts, ends).values)

    def through(self, chain: Iterable[steps.Step], at_start: Flags) -> Traced:
        """The steps themselves give the text, so only its spans are worked out here."""
        for step in chain:
            if len(self.texts.values):
                self = self._after(step, steps.in_turn([step], self.texts, at_start))
        return self

    def marked(self, texts: Ragged) -> Traced:
        """Become `texts`, which have the same characters but for their case, and markers."""
        firsts = starts_character(texts.values) & (texts.values < END_OF_WORD)
        is_upper, is_end = texts.values == UPPER, texts.values == END_OF_WORD
        own = self.spans.values[starts_character(self.texts.values)]
        spans = own[firsts.cumsum() - 1 + is_upper]
        starts, ends = unpack(spans)
        ends[is_upper], starts[is_end] = starts[is_upper], ends[is_end]
        return self._with(texts, spans)

    def _with(self, texts: Ragged, spans: Int64s) -> Traced:
        return Traced(texts, Ragged(spans, texts.offsets), self.as_library)

    def _after(self, step: steps.Step, result: Ragged) -> Traced:
        match step:
            case steps.AtStart():
                return self._after(step.step, result)
            case steps.Prepend():
                return self._prefixed(result, self.spans)
            case steps.Spaces():
                return self._collapsed(result, step.table, step.collapsed == steps.whitespace())
            case steps.Strip():
                ends = self.texts.offsets[1:]
                starts = ends - steps.Strip(left=step.left).apply(self.texts).lengths
                return self.parts(starts, starts + result.lengths)
            case steps.Replace():  # A replacement stands for the last character of its match.
                _, starts, ends, _ = step.matcher.find(self.texts).T
                size = len(step.new.encode())
                new = Ragged(
                    self.spans.values[ends - 1].repeat(size), offsets_of(np.full(len(ends), size))
                )
                return self._with(result, self.spans.replaced(starts, ends, new).values)
            case steps.Precompiled():
                return self._rewritten(result, *step.replacements(self.texts))
            case BertNormalizer():  # Printable ASCII keeps its length.
                text = self.texts.values
                starts = np.flatnonzero((text - 32 >= 95) & starts_character(text))
                ends = starts + 1 + np.searchsorted([0xC0, 0xE0, 0xF0], text[starts], "right")
                new = step.apply(self.texts.spans(starts, ends))
                return self._rewritten(result, starts, ends, new)
            case steps.Ours():
                form, spaces = step.normalizer.unicode, step.normalizer.whitespace
                composed = self if form == "none" else self._composed(form.upper())
                return composed._collapsed(result, collapse_table(spaces), False)
        raise NotImplementedError(step)

    def _prefixed(self, result: Ragged, spans: Ragged) -> Traced:
        """Give the bytes by which a row has grown the place of its first."""
        places = spans.offsets[:-1].repeat(result.lengths - spans.lengths)
        if not len(places):
            return self._with(result, spans.values)
        starts, ends = unpack(spans.values[places])
        prefixes = pack(starts, ends if self.as_library else starts)
        return self._with(result, np.insert(spans.values, places, prefixes))

    def _collapsed(self, result: Ragged, table: Bytes, are_dropped: bool) -> Traced:
        """A run of spaces stands for its last. The library drops those that only separate words."""
        if not len(table):
            return self._prefixed(result, self.spans)
        is_space = by_byte(table, self.texts.values) > 0
        goes_on = np.ones(len(is_space), bool)
        goes_on[self.texts.offsets[1:] - 1] = False
        kept = ~(is_space & np.roll(is_space, -1) & goes_on)
        sources = np.flatnonzero(kept)
        if are_dropped and self.as_library:  # And gives each word a prefix space instead.
            sources += (is_space & goes_on)[sources]
        offsets = np.searchsorted(np.flatnonzero(kept), self.texts.offsets).astype(np.int32)
        return self._prefixed(result, Ragged(self.spans.values[sources], offsets))

    def _rewritten(
        self, result: Ragged, starts: Any, ends: Any, new: Ragged, sources: Ragged | None = None
    ) -> Traced:
        """Ranges of bytes have become the rows of `new`.

        Each new character has two `sources`, the first and last old one that it stands for. By
        default they pair off from the left, and the last of either kind takes all that remain.
        """
        old = self.parts(starts, ends)
        own = old.spans.where(starts_character(old.texts.values))
        counts = characters_in(new)
        if sources is None:
            places, most = positions_within(offsets_of(counts)), own.lengths.repeat(counts) - 1
            firsts = np.minimum(places, most)
            lasts = np.where(places == counts.repeat(counts) - 1, most, firsts)
        else:
            firsts, lasts = sources.values[::2], sources.values[1::2]
        bases = own.offsets[:-1].repeat(counts)
        begins, finishes = unpack(own.values)
        spans = pack(
            begins[bases + firsts], finishes[bases + (firsts if self.as_library else lasts)]
        )
        by_range = Ragged(spans[_numbered(new.values)], new.offsets)
        return self._with(result, self.spans.replaced(starts, ends, by_range).values)

    def _composed(self, form: str) -> Traced:
        starts, ends = doubtful_spans(self.texts, form.lower())
        if not len(starts):
            return self
        doubtful = self.texts.spans(starts, ends).to_strings().dictionary_encode()
        before, which = doubtful.dictionary.to_pylist(), doubtful.indices.to_numpy()
        after = [unicodedata2.normalize(form, each) for each in before]
        if after == before:
            return self
        sources = Ragged.from_lists(
            [_sources(*pair, form, self.as_library) for pair in zip(before, after, strict=True)]
        )
        new = Ragged.from_texts(after).take(which)
        result = self.texts.replaced(starts, ends, new)
        return self._rewritten(result, starts, ends, new, sources.take(which))


def _sources(old: str, new: str, form: str, as_library: bool) -> list[int]:
    """Each new character uses up as many old ones as have their first part in it."""
    decompose = functools.partial(unicodedata2.normalize, form.replace("C", "D"))
    in_old, in_new = ("".join(map(decompose, each)) for each in (old, new))
    if in_old != in_new and not as_library:  # Marks have changed places, so none has its own.
        return [0, len(old) - 1] * len(new)
    is_first: defaultdict[str, deque[bool]] = defaultdict(deque)
    for character in old:
        for place, part in enumerate(decompose(character)):
            is_first[part].append(not place)
    sources, used = [], 0
    for character in new:
        count = sum(is_first[part].popleft() for part in decompose(character))
        sources += [max(used - (not count), 0), max(used + count - 1, 0)]
        used += count
    return sources
