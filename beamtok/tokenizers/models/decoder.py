"""From the ids of WordPiece, Unigram or SentencePiece's BPE back to text, by a table."""

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from beamtok.arrays import Flags, Int32s
from beamtok.kernels.gather import SLACK
from beamtok.ragged import Ragged
from beamtok.tokenizers.normalizer_steps import METASPACE

_BYTE = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_CLEANUPS = [
    *((f" {each}", each) for each in ".?!,"),
    *[(" ' ", "'"), (" n't", "n't"), (" 'm", "'m"), (" do not", " don't")],
    *((f" {each}", each) for each in ("'s", "'ve", "'re")),
]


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
            offsets = self.spellings.offsets
            blank = (offsets[keys[firsts]] == offsets[keys[firsts] + 1]) & self.skips_blanks
            firsts = firsts[blank & (firsts + 1 < len(keys))] + 1
        if self.has_bytes:
            keys[self._invalid_bytes(ids)] = 2 * size
        return self.spellings.join(Ragged(keys, ids.offsets))

    def _invalid_bytes(self, ids: Ragged) -> Int32s:
        places = np.flatnonzero(self.is_byte.take(ids.values)).astype(np.int32)
        by_row = np.searchsorted(places, ids.offsets).astype(np.int32)
        bytes_by_row = Ragged(
            self.spellings.values[self.spellings.offsets[ids.values[places]]], by_row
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
    def is_byte(self) -> Flags:
        return np.array([bool(_BYTE.fullmatch(name)) for name in self.names])

    @functools.cached_property
    def spellings(self) -> Ragged:
        def spelled(name: str, is_first: bool) -> bytes:
            if self.has_bytes and (byte := _BYTE.fullmatch(name)):
                return bytes.fromhex(byte[1]).removeprefix(b" " * (is_first and self.strips_byte))
            return self.spell(name, is_first).encode()

        both = [spelled(name, is_first) for is_first in (False, True) for name in self.names]
        table = Ragged.from_texts([*both, "\ufffd".encode()])
        return Ragged(np.pad(table.values, (0, SLACK)), table.offsets)


def spell_metaspace(strips: bool, name: str, is_first: bool) -> str:
    return name.replace(METASPACE, " ").removeprefix(" " * (strips and is_first))


def spell_word_piece(prefix: str, cleans: bool, name: str, is_first: bool) -> str:
    if not is_first:
        name = name.removeprefix(prefix) if name.startswith(prefix) else f" {name}"
    for old, new in _CLEANUPS if cleans else ():
        name = name.replace(old, new)
    return name
