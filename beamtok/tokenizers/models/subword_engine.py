"""Running WordPiece, Unigram or SentencePiece's BPE on our kernels, and decoding their ids."""

import dataclasses
import functools
import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from beamtok.arrays import Flags, Int32s
from beamtok.kernels.gather import SLACK
from beamtok.kernels.subwords import FRAGILE
from beamtok.ragged import Ragged
from beamtok.tokenizers.added_tokens import AddedToken
from beamtok.tokenizers.models.bpe import Bpe
from beamtok.tokenizers.models.engine import Encoded
from beamtok.tokenizers.models.subwords import SubwordModel
from beamtok.tokenizers.models.word_cache import CachedEngine, WordCache
from beamtok.tokenizers.normalizer_steps import Step, in_turn
from beamtok.tokenizers.pre_tokenizer import PreTokenizer

_BYTE = re.compile(r"<0x([0-9A-Fa-f]{2})>")


@dataclasses.dataclass(frozen=True)
class Decoder:
    """Each token has a spelling, and another for when it comes first."""

    names: Sequence[str]
    spell: Callable[[str, bool], str]
    has_bytes: bool = False  # Such as <0x0A>.
    strips_byte: bool = False  # A space that comes first is dropped even if it is a byte token.
    spoils_runs: bool = False  # One invalid byte makes U+FFFD of all the bytes beside it too.
    restart_after: frozenset[int] = frozenset()  # The token after one of these counts as first.
    skips_blanks: bool = False  # So does the token after a first one that spells nothing.

    def decode(self, ids: Ragged) -> Ragged:
        keys, size = ids.values.copy(), len(self.names)
        firsts = ids.offsets[:-1][ids.lengths > 0]
        if self.restart_after:
            restarts = np.isin(keys[:-1], [*self.restart_after], kind="table")
            firsts = np.union1d(firsts, np.flatnonzero(restarts) + 1)
        while len(firsts):
            keys[firsts] = ids.values[firsts] + size
            offsets = self._spellings.offsets
            blank = (offsets[keys[firsts]] == offsets[keys[firsts] + 1]) & self.skips_blanks
            firsts = firsts[blank & (firsts + 1 < len(keys))] + 1
        if self.has_bytes:
            keys[self._invalid_bytes(ids)] = 2 * size
        return self._spellings.join(Ragged(keys, ids.offsets))

    def _invalid_bytes(self, ids: Ragged) -> Int32s:
        places = np.flatnonzero(self._is_byte.take(ids.values)).astype(np.int32)
        by_row = np.searchsorted(places, ids.offsets).astype(np.int32)
        bytes_by_row = Ragged(
            self._spellings.values[self._spellings.offsets[ids.values[places]]], by_row
        )
        runs, _ = bytes_by_row.cut(np.diff(places, prepend=0) > 1)
        try:
            runs.to_strings().validate(full=True)
        except pa.ArrowInvalid:
            invalid: list[bool] = []
            for run in runs.to_binary().to_pylist():
                marked = re.sub("[\udc80-\udcff]", "\udcff", run.decode(errors="surrogateescape"))
                flags = [byte == 0xFF for byte in marked.encode(errors="surrogateescape")]
                invalid += [any(flags)] * len(run) if self.spoils_runs else flags
            return places[invalid]
        return places[:0]

    @functools.cached_property
    def _is_byte(self) -> Flags:
        return np.array([bool(_BYTE.fullmatch(name)) for name in self.names])

    @functools.cached_property
    def _spellings(self) -> Ragged:
        def spelled(name: str, is_first: bool) -> bytes:
            if self.has_bytes and (byte := _BYTE.fullmatch(name)):
                return bytes.fromhex(byte[1]).removeprefix(b" " * (is_first and self.strips_byte))
            return self.spell(name, is_first).encode()

        both = [spelled(name, is_first) for is_first in (False, True) for name in self.names]
        table = Ragged.from_texts([*both, "\ufffd".encode()])
        return Ragged(np.pad(table.values, (0, SLACK)), table.offsets)


class SubwordEngine(CachedEngine):
    """Text goes through `normalizers`, is cut at normalized tokens, and goes through `spacing`."""

    def __init__(
        self,
        model: SubwordModel,
        added: Sequence[AddedToken],
        normalizers: Sequence[Step],
        spacing: Sequence[Step],
        pre_tokenizer: PreTokenizer,
        decoder: Decoder,
    ) -> None:
        super().__init__(added, pre_tokenizer)
        self._model, self._decoder = model, decoder
        self._normalizers, self._spacing = normalizers, spacing
        self._is_control = np.zeros(len(decoder.names) + 1, bool)  # The last is for FRAGILE.
        self._is_control[[*self.special_ids - {model.fallback.unknown}]] = True
        self._has_met_controls = False

    @functools.cached_property
    def tokens(self) -> list[str]:
        return list(self._decoder.names)

    def encode(self, texts: Ragged, allow_special: bool) -> Encoded:
        ids, unknown = super().encode(texts, allow_special).ids, self._model.fallback.unknown
        if self._has_met_controls:
            return Encoded(ids, losses=self.count_control_ids(ids, unknown, allow_special))
        unknowns = int(np.count_nonzero(ids.values == unknown))
        return Encoded(ids, losses=+Counter(unknown_tokens=unknowns))

    def decode(self, ids: Ragged) -> Ragged:
        return self._decoder.decode(ids)

    def _normalize(self, texts: Ragged, at_start: Flags) -> Ragged:
        return in_turn(self._normalizers, texts, at_start)

    def _prepare(self, texts: Ragged, at_start: Flags) -> Ragged:
        return in_turn(self._spacing, texts, at_start)

    def _encode_rows(self, cache: WordCache, texts: Ragged, losses: Counter[str]) -> Ragged:
        return self._model.encode_rows(cache, *self.pre_tokenizer.split(texts))

    def _encode_short(self, cache: WordCache, text: bytes, allow_special: bool) -> list[int] | None:
        for step in self._normalizers:
            text = step.apply_to_one(text)
        if self._normalized_tokens.may_match(text, allow_special):
            return None
        for step in self._spacing:
            text = step.apply_to_one(text)
        ids = cache.encode_short(text)
        return None if ids and FRAGILE in ids else ids

    def _new_cache(self) -> WordCache:
        return WordCache(self._encode_words, Bpe(self.pre_tokenizer))

    def _encode_words(self, words: Ragged) -> Ragged:
        ids = self._model.encode_words(words)
        if self._is_control.take(ids.values).any():
            self._has_met_controls = True  # Until then no batch can hold one, so none is searched.
        return ids
