"""Offsets and word ids, from texts and the ids that an engine has given them."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from beamtok.arrays import Flags, Int32s, Int64s, allocate
from beamtok.kernels import offsets as kernel
from beamtok.kernels.subwords import LETTER, PUNCTUATION, SPACE
from beamtok.ragged import Ragged, offsets_of, owners, side_by_side, starts_character
from beamtok.tokenizers.added_tokens import ROW_END, AddedToken, AddedTokenMatcher
from beamtok.tokenizers.bert import character_kinds
from beamtok.tokenizers.formats.hf_json import BEFORE_SPACE_RUNS, Json
from beamtok.tokenizers.models.bpe import ABSENT
from beamtok.tokenizers.models.bpe_engine import BpeEngine
from beamtok.tokenizers.models.subword_engine import SubwordEngine
from beamtok.tokenizers.models.subwords import Unigram, WordPiece
from beamtok.tokenizers.normalizer_steps import AtStart, Ours, Spaces, Step
from beamtok.tokenizers.offsets.tracing import Traced, by_byte, pack, unpack
from beamtok.tokenizers.pre_tokenizer import PreTokenizer

_BEFORE_SPACES = PreTokenizer.between(np.tile(np.arange(256) == ord(" "), (256, 1)))


class Places(NamedTuple):
    """For each token, its span and the number of its word."""

    spans: Int64s
    words: Int32s


class _Seen(NamedTuple):
    """Texts as their model saw them, and for each byte its span and whether a word starts there."""

    texts: Ragged
    spans: Ragged
    opens: Ragged


@dataclasses.dataclass(frozen=True)
class Locator:
    """For the engines that run on our kernels."""

    engine: BpeEngine | SubwordEngine
    as_library: bool  # See `Traced`.
    word_steps: Sequence[Json]  # The pre-tokenizers of its `tokenizer.json`.

    def locate(
        self, texts: Ragged, ids: Ragged, allow_special: bool, inside: Flags | None = None
    ) -> Places:
        """Texts flagged as `inside` a row may have been encoded without their prefix space."""
        if not len(ids.values):
            return Places(np.zeros(0, np.int64), np.zeros(0, np.int32))
        raw_tokens, normalized_tokens = self.engine.added_tokens

        def normalize(traced: Traced, at_start: Flags) -> _Seen:
            traced = traced.through(self._normalizers, at_start)
            return _around(normalized_tokens, allow_special, traced, at_start, self._split)

        traced, at_start = Traced.of(texts, self.as_library), np.ones(len(texts), bool)
        seen = _around(raw_tokens, allow_special, traced, at_start, normalize)
        words = offsets_of(seen.opens.values)
        words_before, words = words[seen.opens.offsets[:-1]], words[1:] - 1
        if (kept := self._kept(seen, inside)) is not None:
            seen, words = _Seen(*(each.where(kept) for each in seen)), words[kept]
        starts, ends = self._find(seen, ids)
        # Only around DNA can a token be empty, or come after all the text.
        begins, finishes = unpack(np.append(seen.spans.values, 0))
        is_empty, ends = starts == ends, ends - 1
        follows = starts > seen.texts.offsets[:-1].repeat(ids.lengths)
        last = np.where(is_empty & ~follows, 0, finishes[ends])
        spans = pack(np.where(is_empty, last, begins[starts]), last)
        words = np.append(words, 0)[starts] - words_before.repeat(ids.lengths)
        return Places(self._with_runs_shared(spans, ids, seen.opens.values, starts), words)

    @functools.cached_property
    def _normalizers(self) -> Sequence[Step]:
        if isinstance(self.engine, BpeEngine):
            return [Ours(self.engine.normalizer)]
        model = self.engine.subwords
        late = [model.normalizer] if isinstance(model, WordPiece) and model.normalizer else []
        return [*self.engine.normalizers, *late]

    def _split(self, traced: Traced, at_start: Flags) -> _Seen:
        """Make words as the tokenizer's definition does, which is not always as its engine does."""
        engine, splitter = self.engine, self.engine.pre_tokenizer
        if isinstance(engine, BpeEngine):
            is_once = any(step.get("prepend_scheme") == "first" for step in self.word_steps)
            prefix = AtStart(Spaces(prefix=True)) if is_once else Spaces(prefix=True)
            traced = traced.through([prefix] * engine.model.prefix_space, at_start)
            words, rows = splitter.split(traced.texts)
            if engine.model.characters:
                pieces, groups = engine.model.characters.spelling.pieces(words)
                traced = traced.marked(pieces.grouped(groups[rows]))
                # In a `tokenizer.json`, a space that merges with nothing is a word of its own.
                words = pieces if self.as_library else pieces.grouped(groups)
            return _in_words(traced, words.offsets)
        traced = traced.through(engine.spacing, at_start)
        text, rows = traced.texts.values, traced.texts.offsets
        if isinstance(engine.subwords, WordPiece):
            kinds = by_byte(character_kinds(), text)
            opens = (kinds == PUNCTUATION) | (np.roll(kinds, 1) != LETTER)
            opens[rows[rows < len(text)]] = True
            opens, traced = (
                (opens & starts_character(text))[kinds != SPACE],
                traced.where(kinds != SPACE),
            )
            return _Seen(traced.texts, traced.spans, Ragged(opens, traced.texts.offsets))
        if splitter.patterns or splitter == _BEFORE_SPACES:
            rows = splitter.split(traced.texts)[0].offsets
        elif not self.as_library or BEFORE_SPACE_RUNS in self.word_steps:
            is_space = text == ord(" ")
            rows = np.append(rows, np.flatnonzero(is_space & ~np.roll(is_space, 1)))
        if self._isolated.tokens:
            rows = np.append(rows, self._isolated.find(traced.texts)[:, 1:3])
        return _in_words(traced, rows)

    @functools.cached_property
    def _isolated(self) -> AddedTokenMatcher:
        """Strings that are words of their own. A space cannot be, as it has become ▁ by then."""
        strings = {step.get("pattern", {}).get("String") for step in self.word_steps}
        return AddedTokenMatcher([AddedToken(0, each) for each in strings - {None, " "}])

    def _kept(self, seen: _Seen, inside: Flags | None) -> Flags | None:
        """Flag the bytes that tokens stand for, unless that is all of them."""
        text, kept, model = seen.texts.values, None, self.engine.model
        if model and model.lacks_bytes and not model.characters:
            kept = (model.byte_ids[text] != ABSENT) | (text == kernel.ADDED)
        if inside is not None:
            firsts = seen.texts.offsets[:-1]
            firsts = firsts[inside & seen.texts.holds(firsts, [ord(" ")])]
            kept = np.ones(len(text), bool) if kept is None else kept
            kept[firsts[np.equal(*unpack(seen.spans.values[firsts]))]] = False
        return kept

    def _find(self, seen: _Seen, ids: Ragged) -> tuple[Int32s, Int32s]:
        text, stops = seen.texts, seen.opens.values
        is_word_piece = isinstance(getattr(self.engine, "subwords", None), WordPiece)
        if self._spellings.unknown >= 0 and not (self._spellings.fuses or is_word_piece):
            stops = starts_character(text.values)
        starts, ends = allocate(len(ids.values), np.int32), allocate(len(ids.values), np.int32)
        kernel.find_tokens(
            self._spellings, text.values, text.offsets, stops, ids.values, ids.offsets, starts, ends
        )
        return starts, ends

    def _with_runs_shared(self, spans: Int64s, ids: Ragged, opens: Flags, starts: Int32s) -> Int64s:
        """The library's Unigram gives each byte token the span of its whole run of unknown text."""
        model = getattr(self.engine, "subwords", None)
        if not (self.as_library and isinstance(model, Unigram) and len(model.fallback.byte_ids)):
            return spans
        is_byte = np.isin(ids.values, model.fallback.byte_ids, kind="table")
        is_byte &= np.diff(starts, append=len(opens)) == 1
        runs = np.flatnonzero(~(is_byte & np.roll(is_byte, 1)) | opens[starts])
        lengths, (begins, finishes) = np.diff(runs, append=len(spans)), unpack(spans)
        return pack(begins[runs], finishes[runs + lengths - 1]).repeat(lengths)

    @functools.cached_property
    def _spellings(self) -> kernel.Spellings:
        engine = self.engine
        own = engine.model.tokens if isinstance(engine, BpeEngine) else engine.subwords.tokens
        offsets = np.pad(own.offsets, (0, max(engine.size - len(own), 0)), "edge")
        tokens = Ragged(own.values.copy(), offsets)
        others = tokens.lengths - tokens.holds(offsets[:-1], [ord(" ")])
        if isinstance(engine, BpeEngine):
            return kernel.Spellings(tokens.values, offsets, others, -1, False)
        model = engine.subwords
        if isinstance(model, WordPiece):
            are_inner = pc.starts_with(tokens.to_strings(), model.inner_prefix)
            others[np.asarray(are_inner)] -= len(model.inner_prefix.encode())
        byte_ids, unknown, fuses = model.fallback
        others[byte_ids[byte_ids >= 0]] = 1
        if not isinstance(model, Unigram):  # No text spells the unknown token.
            tokens = tokens.where(owners(offsets) != unknown)
        return kernel.Spellings(tokens.values, tokens.offsets, others, unknown, fuses)


def _in_words(traced: Traced, starts: np.ndarray) -> _Seen:
    opens = np.zeros(len(traced.texts.values) + 1, bool)
    opens[starts] = True
    return _Seen(traced.texts, traced.spans, Ragged(opens[:-1], traced.texts.offsets))


def _around(
    tokens: AddedTokenMatcher,
    allow_special: bool,
    traced: Traced,
    at_start: Flags,
    prepare: Callable[[Traced, Flags], _Seen],
) -> _Seen:
    """Prepare the text between added tokens, and put a stand-in for each of those."""
    segments = tokens.cut(traced.texts, allow_special) if tokens.applies(allow_special) else None
    if segments is None or segments.texts is traced.texts:
        return prepare(traced, at_start)
    firsts = np.zeros(len(segments.texts), bool)
    firsts[segments.rows[:-1]] = at_start
    starts, ends = segments.starts, segments.starts + segments.texts.lengths
    seen = prepare(traced.parts(starts, ends), firsts)
    is_followed = segments.followers != ROW_END
    before = np.flatnonzero(is_followed)
    spans = traced.spans.values[np.column_stack([ends[before], starts[before + 1] - 1]).ravel()]
    stand_ins = np.full(len(spans), kernel.ADDED, np.uint8), spans, np.arange(len(spans)) % 2 == 0
    offsets = offsets_of(kernel.ADDED_LENGTH * is_followed)
    return _Seen(
        *(
            side_by_side(column, Ragged(values, offsets)).grouped(segments.rows)
            for column, values in zip(seen, stand_ins, strict=True)
        )
    )
