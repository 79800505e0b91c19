"""The columns `offset_mapping` and `word_ids`, for any engine."""

import dataclasses
import functools
import itertools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beamtok.arrays import Flags, Int32s, Int64s
from beamtok.errors import UsageError
from beamtok.ragged import Ragged, offsets_of, owners, positions_within, starts_character
from beamtok.tokenizers.added_tokens import ROW_END
from beamtok.tokenizers.formats import folder, hf_json
from beamtok.tokenizers.models import byte_names, dna
from beamtok.tokenizers.models.bpe_engine import BpeEngine
from beamtok.tokenizers.models.engine import Engine
from beamtok.tokenizers.models.library_engines import HuggingFaceEngine, SentencePieceEngine
from beamtok.tokenizers.models.subword_engine import SubwordEngine
from beamtok.tokenizers.normalizer_steps import METASPACE, Ours, whitespace
from beamtok.tokenizers.offsets.locating import Locator, Places
from beamtok.tokenizers.offsets.tracing import Traced, characters_in, pack, unpack
from beamtok.tokenizers.post_processor import OFFSETS, WORD_IDS, Columns


@dataclasses.dataclass(frozen=True)
class OffsetFinder:
    engine: Engine
    files: folder.Files

    def columns(self, texts: Ragged, ids: Ragged, allow_special: bool) -> Columns:
        """`ids` are the engine's for `texts`."""
        if isinstance(self.engine, dna.DnaEngine):
            spans, words = self._around_dna(self.engine, texts, ids, allow_special)
        else:
            spans, words = self._locate(texts, ids, allow_special, None)
            for keeps_prefix in self._trimmers:
                spans = self._trimmed(spans, texts, ids, keeps_prefix)
        return {OFFSETS: Ragged(spans, ids.offsets), WORD_IDS: Ragged(words, ids.offsets)}

    def _locate(self, texts: Ragged, ids: Ragged, allowed: bool, inside: Flags | None) -> Places:
        if self._locator:
            return self._locator.locate(texts, ids, allowed, inside)
        engine = self.engine.text_engine
        ask = _ask_sentencepiece if isinstance(engine, SentencePieceEngine) else _ask_tokenizers
        own_ids, places = ask(engine, texts, allowed)  # type: ignore[arg-type]
        if not np.array_equal(own_ids, ids.values):
            raise UsageError(
                f"{engine.name} cannot give offsets for text beside a DNA tag. Pass that text alone."
            )
        return places

    @functools.cached_property
    def _locator(self) -> Locator | None:
        engine = self.engine.text_engine
        if not isinstance(engine, BpeEngine | SubwordEngine):
            return None
        return Locator(engine, folder.NATIVE in self.files, self._steps("pre_tokenizer"))

    def _steps(self, part: str) -> list[hf_json.Json]:
        content = self.files.get(folder.NATIVE)
        return hf_json.steps(hf_json.parse(content, whole_model=False).get(part)) if content else []

    def _around_dna(
        self, engine: dna.DnaEngine, texts: Ragged, ids: Ragged, allow_special: bool
    ) -> Places:
        """Each tag and each k-mer is a word."""
        segments, is_dna, kmers = engine.regions.divide(texts)
        number = ids.values - engine.base.size
        is_text, is_tag = number < 0, (number == 0) | (number == 1)
        segment_of = is_tag.cumsum() - is_tag + owners(ids.offsets)
        counts = np.bincount(segment_of[is_text], minlength=len(is_dna))
        text_ids = Ragged(ids.values[is_text], offsets_of(counts[~is_dna]))
        inside = positions_within(segments.rows)[~is_dna] > 0
        text = self._locate(segments.texts.take(~is_dna), text_ids, allow_special, inside)
        sizes = characters_in(segments.texts)
        tag_sizes = np.where(segments.followers == engine.base.size, len(dna.OPEN), len(dna.CLOSE))
        bounds = offsets_of(sizes + tag_sizes * (segments.followers != ROW_END))
        spans = pack(sizes, sizes + tag_sizes)[segment_of]
        spans[is_text] = text.spans
        # A base that strips spaces has no text left for the one that is put back before a tag.
        is_spaced = segments.texts.holds(segments.texts.offsets[1:] - 1, [*b" \t\r\n"])[segment_of]
        is_put_back = np.equal(*unpack(spans)) & is_spaced & np.append(is_tag[1:], False) & is_text
        spans[is_put_back] = pack(sizes - 1, sizes)[segment_of[is_put_back]]
        k = engine.regions.settings.k
        spans[~is_text & ~is_tag] = _kmer_spans(segments.texts.take(is_dna), kmers.ids, k)
        # A row that got its tags automatically is longer by them, and they lie outside its text.
        limits, row_starts = characters_in(texts), bounds[segments.rows]
        row_starts = row_starts[:-1] + len(dna.OPEN) * (np.diff(row_starts) > limits)
        shifts, limits = (
            bounds[segment_of] - row_starts.repeat(ids.lengths),
            limits.repeat(ids.lengths),
        )
        starts, ends = ((each + shifts).clip(0, limits) for each in unpack(spans))
        words = np.full(len(spans), -1)
        words[is_text] = text.words
        opens = ~is_text | (words != np.roll(words, 1))
        return Places(pack(starts, ends), _word_numbers(opens, ids))

    @functools.cached_property
    def _trimmers(self) -> list[bool]:
        """For each post-processor that trims offsets, whether it leaves a prefix space alone."""
        steps = self._steps("post_processor") if self._locator else []
        return [step.get("add_prefix_space", True) for step in steps if step.get("trim_offsets")]

    def _trimmed(self, spans: Int64s, texts: Ragged, ids: Ragged, keeps_prefix: bool) -> Int64s:
        """Leave the spaces at both ends of each token out of its span, as RoBERTa does."""
        starts, ends = unpack(spans)
        leading, trailing = (counts[ids.values] for counts in self._spaces_in_names)
        stripping = np.flatnonzero(np.isin(ids.values, self._stripping_ids))
        if len(stripping):  # Such a token has taken in the spaces beside it.
            places = np.append(np.flatnonzero(starts_character(texts.values)), len(texts.values))
            firsts = offsets_of(characters_in(texts))[owners(ids.offsets)[stripping]]
            found = texts.spans(
                places[firsts + starts[stripping]], places[firsts + ends[stripping]]
            )
            leading[stripping], trailing[stripping] = _spaces_at_ends(found.to_strings())
        if keeps_prefix:
            leading[((starts == 0) | (positions_within(ids.offsets) == 0)) & (leading == 1)] = 0
        starts = np.minimum(starts + leading, ends)
        return pack(starts, np.where(ends < trailing, ends, np.maximum(ends - trailing, starts)))

    @functools.cached_property
    def _spaces_in_names(self) -> tuple[Int32s, Int32s]:
        return _spaces_at_ends(pa.array(self.engine.tokens, pa.string()))

    @functools.cached_property
    def _stripping_ids(self) -> list[int]:
        matchers = self._locator.engine.added_tokens if self._locator else ()
        return [each.id for some in matchers for each in some.tokens if each.lstrip or each.rstrip]


def _spaces_at_ends(strings: pa.Array) -> tuple[Int32s, Int32s]:
    spaces, lengths = whitespace() + byte_names.to_name(b" "), pc.utf8_length(strings).to_numpy()
    leading, trailing = (
        lengths - pc.utf8_length(trim(strings, spaces)).to_numpy()
        for trim in (pc.utf8_ltrim, pc.utf8_rtrim)
    )
    return leading, trailing


def _kmer_spans(regions: Ragged, ids: Ragged, k: int) -> Int64s:
    """A region is ASCII, and all in it but whitespace is a base."""
    bases = Ragged(positions_within(regions.offsets), regions.offsets).where(regions.values > 32)
    firsts = bases.offsets[:-1].repeat(ids.lengths) + k * positions_within(ids.offsets)
    lasts = np.minimum(firsts + k, bases.offsets[1:].repeat(ids.lengths)) - 1
    return pack(bases.values[firsts], bases.values[lasts] + 1)


def _word_numbers(opens: Flags, ids: Ragged) -> Int32s:
    counts = opens.cumsum(dtype=np.int32)
    numbers: Int32s = counts - counts[ids.offsets[:-1].repeat(ids.lengths)]
    return numbers


def _ask_tokenizers(
    engine: HuggingFaceEngine, texts: Ragged, allow_special: bool
) -> tuple[list[int], Places]:
    rows = engine.encodings(texts.to_strings().to_pylist(), allow_special)
    ids, spans, words = (
        [*itertools.chain.from_iterable(getattr(row, name) for row in rows)]
        for name in ("ids", "offsets", "word_ids")
    )
    return ids, Places(np.array(spans, np.int32).ravel().view(np.int64), np.array(words, np.int32))


def _ask_sentencepiece(
    engine: SentencePieceEngine, texts: Ragged, allow_special: bool
) -> tuple[list[int], Places]:
    """The library counts the bytes of each stretch between special tokens, as we normalized it."""
    segments = engine.specials.cut(texts, allow_special)
    whole, ends = Traced.of(texts, False), segments.starts + segments.texts.lengths
    traced = whole.parts(segments.starts, ends)
    traced = traced.through([Ours(engine.normalizer)], np.ones(len(ends), bool))
    rows = engine.library.encode(traced.texts.to_binary().to_pylist(), return_type="offset_mapping")
    ids, spans, opens, counts = [], [], [], []
    for number, (row, follower) in enumerate(zip(rows, segments.followers.tolist(), strict=True)):
        starts, finishes = unpack(traced.spans.slice(number, number + 1).values)
        starts = np.append(starts, finishes[-1:])
        for start, end in row["offsets"]:
            spans.append((starts[start], finishes[end - 1] if end > start else starts[start]))
        ids += row["ids"]
        opens += [piece.startswith(METASPACE.encode()) for piece in row["pieces"]]
        if follower != ROW_END:
            start = unpack(whole.spans.values)[0][ends[number]]
            spans.append((start, start + len(engine.tokens[follower])))
            ids.append(follower)
            opens.append(True)
        counts.append(len(ids))
    by_text = Ragged(np.array(ids), np.array([0, *counts], np.int32)).grouped(segments.rows)
    packed = np.array(spans, np.int32).ravel().view(np.int64)
    return ids, Places(packed, _word_numbers(np.array(opens, bool), by_text))
