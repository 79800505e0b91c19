"""K-mers inside <dna>...</dna>, and any other engine for the text around them."""

import dataclasses
import functools
import itertools
from collections import Counter

import numpy as np

from beamtok.arrays import Bytes, Flags, allocate
from beamtok.configs.schema import Dna
from beamtok.errors import BadRows, UsageError
from beamtok.kernels import kmers
from beamtok.ragged import Ragged, interleaved, side_by_side
from beamtok.tokenizers.added_tokens import ROW_END, AddedToken, AddedTokenMatcher, Segments
from beamtok.tokenizers.models import byte_names
from beamtok.tokenizers.models.anchors import Anchors
from beamtok.tokenizers.models.engine import Encoded, Engine
from beamtok.tokenizers.normalizer_steps import METASPACE

OPEN, CLOSE, OOV = TAGS = ("<dna>", "</dna>", "<oov>")
BASES = "ATCG"  # This order fixes the ids.
ALIGNMENT = 128

_CODES = np.full(256, kmers.FOREIGN, np.uint8)
_CODES[list(b" \t\r\n")] = kmers.IGNORED
_CODES[list(b"NRYSWKMBDHVUXnryswkmbdhvux-")] = kmers.AMBIGUOUS
_CODES[list((BASES + BASES.lower()).encode())] = [0, 1, 2, 3] * 2


@dataclasses.dataclass(frozen=True)
class Regions:
    """Finds DNA in texts and encodes it. A tag may lack its partner."""

    settings: Dna
    first_id: int = 0

    def divide(self, texts: Ragged) -> tuple[Segments, Flags, Encoded]:
        """Return the segments between tags, which of them are DNA, and those encoded.

        Raise BadRows if a region holds anything but nucleotide letters and whitespace.
        """
        segments = self._tags.cut(texts)
        untagged = (np.diff(segments.rows) == 1) & (texts.lengths > 0)
        if self.settings.auto_tags and untagged.any():
            tagged = texts.take(untagged).surrounded(OPEN.encode(), CLOSE.encode())
            segments = self._tags.cut(interleaved(untagged, tagged, texts.take(~untagged)))
        is_dna = np.roll(segments.followers == self.first_id, 1)
        is_dna |= segments.followers == self.first_id + 1
        with segments.faults_by_text(is_dna):
            return segments, is_dna, self._encode(segments.texts.take(is_dna))

    def _encode(self, sequences: Ragged) -> Encoded:
        k, first_kmer = self.settings.k, self.first_id + len(TAGS)
        most = len(sequences.values) // k + len(sequences)
        ids, mask = allocate(most, np.int32), allocate(most, np.int8)
        offsets, seen = np.zeros_like(sequences.offsets), np.empty(len(sequences), np.uint8)
        lost = kmers.encode_kmers(
            _CODES, k, first_kmer, sequences.values, sequences.offsets, ids, mask, offsets[1:], seen
        )
        if faulty := np.flatnonzero(seen >= kmers.FOREIGN).tolist():
            raise BadRows({row: _fault(sequences.slice(row, row + 1).values) for row in faulty})
        size, losses = offsets[-1], +Counter(oov_bases=lost)
        return Encoded(Ragged(ids[:size], offsets), Ragged(mask[:size], offsets), losses)

    @functools.cached_property
    def _tags(self) -> AddedTokenMatcher:
        return AddedTokenMatcher(
            [AddedToken(self.first_id, OPEN), AddedToken(self.first_id + 1, CLOSE)]
        )


def _fault(region: Bytes) -> str:
    start = np.argmax(_CODES[region] == kmers.FOREIGN)
    foreign = region[start : start + 4].tobytes().decode(errors="ignore")[0]
    return f"a DNA region holds {foreign!r}, which is not a nucleotide letter; look for a stray tag"


class DnaEngine(Engine):
    """After the base's ids come the three tags, the k-mers, and fillers up to a multiple of 128."""

    def __init__(self, base: Engine, settings: Dna) -> None:
        self.base, self.regions = base, Regions(settings, base.size)
        self.name, self.dna = base.name, settings
        self.special_ids = base.special_ids | set(range(base.size, base.size + len(TAGS)))
        self.oov_id = base.size + TAGS.index(OOV)
        self.own_tokens = own_tokens(settings, base.size)
        self.anchors = Anchors(base)

    @property
    def text_engine(self) -> Engine:
        return self.base

    @functools.cached_property
    def tokens(self) -> list[str]:
        return self.base.tokens + self.own_tokens

    @property
    def size(self) -> int:
        return self.base.size + len(self.own_tokens)

    def piece(self, token_id: int) -> str:
        own = token_id - self.base.size
        return self.own_tokens[own] if own >= 0 else self.base.piece(token_id)

    def encode(self, texts: Ragged, allow_special: bool) -> Encoded:
        segments, is_dna, dna = self.regions.divide(texts)
        with segments.faults_by_text(~is_dna):
            text = self._encode_text(segments, ~is_dna, allow_special)
        masks = (part.columns_with(token_mask=True)["token_mask"] for part in (dna, text))
        return Encoded(
            segments.rejoin(interleaved(is_dna, dna.ids, text.ids)),
            segments.rejoin(interleaved(is_dna, *masks), filler=0),
            dna.losses + text.losses,
        )

    def _encode_text(self, segments: Segments, chosen: Flags, allow_special: bool) -> Encoded:
        """A tag is not the start or the end of a row, where the base may add or drop a space."""
        texts = segments.texts.take(chosen)
        if not len(texts.values) or not self._needs_anchors:
            return self.base.encode(texts, allow_special)
        ends_at_tag = segments.followers != ROW_END
        encoded = self.anchors.encode(texts, np.roll(ends_at_tag, 1)[chosen], allow_special)
        if self._stripped_space is None:
            return encoded
        spaced = ends_at_tag[chosen] & texts.holds(texts.offsets[1:] - 1, [*b" \t\r\n"])
        spaces = Ragged.singles(np.full(len(texts), self._stripped_space, np.int32)).where(spaced)
        return Encoded(side_by_side(encoded.ids, spaces), losses=encoded.losses)

    @functools.cached_property
    def _needs_anchors(self) -> bool:
        """A byte-level base never does: it gives each stretch the ids that it has alone."""
        if model := self.base.model:
            return bool(model.characters and model.prefix_space)
        return byte_names.to_name(b" ") not in self._spelled("{0} {0}")

    @functools.cached_property
    def _stripped_space(self) -> int | None:
        """The id of a space, if the base has one but drops it at the end of a row, as T5 does."""
        is_stripped = METASPACE in self._spelled("{0} {0}") and self._spelled(
            "{0} "
        ) == self._spelled("{0}")
        tokens = self.base.tokens
        return tokens.index(METASPACE) if is_stripped and METASPACE in tokens else None

    def _spelled(self, form: str) -> str:
        """Return the names of the base's tokens for some text around a letter that it knows."""
        text = form.format("".join(self.anchors.letters[:1]))
        return "".join(
            self.base.tokens[each] for each in self.base.encode_one(text.encode(), False)
        )

    def decode(self, ids: Ragged) -> Ragged:
        return self.decode_dna(ids, None)

    def decode_dna(
        self, ids: Ragged, token_mask: Ragged | None, oov_as_bases: bool = False
    ) -> Ragged:
        is_own = ids.values >= self.base.size
        # Each of our own tokens becomes a row, and each run of the base's tokens does.
        runs, groups = ids.cut(is_own | np.roll(is_own, 1))
        own_runs = is_own[runs.offsets[:-1]]
        numbers, spellings = ids.values[is_own] - self.base.size, self._spellings
        if oov_as_bases:
            numbers[numbers == TAGS.index(OOV)] = len(self.own_tokens)
        starts, lengths = spellings.offsets[numbers], spellings.lengths[numbers]
        if token_mask is not None:
            bases = token_mask.values[is_own]
            lengths = np.where(bases > 0, np.minimum(bases, lengths), lengths)
        own = spellings.spans(starts, starts + lengths)
        follows_own = np.ones(len(runs), bool)
        follows_own[groups[:-1][np.diff(groups) > 0]] = False
        text = self.anchors.decode(runs.take(~own_runs), follows_own[~own_runs])
        return interleaved(own_runs, own, text).grouped(groups)

    @functools.cached_property
    def _spellings(self) -> Ragged:
        """Those of our own tokens, and then that of a k-mer of unknown bases."""
        return Ragged.from_texts([*self.own_tokens, "N" * self.regions.settings.k])


def check_token_mask(engine: Engine, ids: Ragged, token_mask: Ragged) -> None:
    """Refuse a mask that is not these ids' own: an attention mask would cut each k-mer to a base."""
    k, first = engine.dna.k if engine.dna else 0, engine.text_engine.size + len(TAGS)
    most_bases = k * ((first <= ids.values) & (ids.values < first + len(BASES) ** k))
    if (token_mask.values > most_bases).any():
        raise UsageError(
            "The token mask counts bases that these ids do not have. Give the `token_mask` that "
            "came with them from a DNA tokenizer."
        )


def own_tokens(settings: Dna, first_id: int) -> list[str]:
    tokens = [*TAGS, *map("".join, itertools.product(BASES, repeat=settings.k))]
    return tokens + [f"<unused_{n}>" for n in range(-(first_id + len(tokens)) % ALIGNMENT)]
