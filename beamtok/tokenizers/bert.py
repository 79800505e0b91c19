"""BERT's normalizer and pre-tokenizer, with the character classes of Hugging Face's `tokenizers`.

Those are of several old versions of Unicode, so `bert-characters.txt` lists them.
"""

import dataclasses
import functools
import itertools
import string
from importlib import resources

import numpy as np
import unicodedata2

from beamtok.arrays import Bytes, Flags, allocate, check_size
from beamtok.cache import cached_tables
from beamtok.kernels import rewrite, subwords
from beamtok.kernels.gather import SLACK
from beamtok.ragged import Ragged, interleaved
from beamtok.tokenizers.normalizer import order_table
from beamtok.tokenizers.normalizer_steps import Step, whitespace
from beamtok.tokenizers.patterns.unicode import CODE_POINTS
from beamtok.tokenizers.pre_tokenizer import PreTokenizer

_GROWTH = 3  # A Hangul syllable becomes three letters, each as long as itself.


@dataclasses.dataclass(frozen=True)
class BertNormalizer(Step):
    clean_text: bool
    handle_chinese_chars: bool
    strip_accents: bool
    lowercase: bool

    def apply(self, texts: Ragged) -> Ragged:
        check_size(room := _GROWTH * len(texts.values) + SLACK + 2)
        out, offsets = allocate(room, np.uint8), np.zeros_like(texts.offsets)
        doubtful = np.zeros(len(texts), bool)
        rewrite.replace_characters(
            self._table, texts.values, texts.offsets, out, offsets[1:], doubtful
        )
        replaced = Ragged(out[: offsets[-1]], offsets)
        if not doubtful.any():
            return replaced
        redone = list(map(self._normalize, texts.take(doubtful).to_strings().to_pylist()))
        return interleaved(doubtful, Ragged.from_texts(redone), replaced.take(~doubtful))

    def _normalize(self, text: str) -> str:
        if self.clean_text:
            kept = (each for each in text if not _members("controls")[ord(each)])
            text = "".join(" " if _spaces()[ord(each)] else each for each in kept)
        if self.handle_chinese_chars:
            text = "".join(f" {each} " if _members("chinese")[ord(each)] else each for each in text)
        if self.strip_accents:
            runs = itertools.groupby(text, lambda each: _members("newer")[ord(each)])
            parts = (
                run if is_newer else unicodedata2.normalize("NFD", "".join(run))
                for is_newer, run in runs
            )
            text = "".join(
                each for part in parts for each in part if not _members("marks")[ord(each)]
            )
        return text.translate(_lowercase()) if self.lowercase else text

    @functools.cached_property
    def _table(self) -> rewrite.CharacterTable:
        return rewrite.CharacterTable(*cached_tables(f"{self} {_listing()}", self._tabulate))

    def _tabulate(self) -> rewrite.CharacterTable:
        actions = np.full(CODE_POINTS, rewrite.KEEP, np.int32)
        actions[_members("chinese") & self.handle_chinese_chars] = rewrite.PAD
        actions[_members("controls") & self.clean_text] = 0
        may_change = _spaces() | _members("marks") | (order_table("nfd") > 0)
        may_change[[*_lowercase()]] = True
        replacements = [""]
        for code_point in np.flatnonzero(may_change).tolist():
            normalized = self._normalize(chr(code_point))
            if self.strip_accents and any(map(unicodedata2.combining, normalized)):
                actions[code_point] = rewrite.DOUBTFUL  # It may change places with its neighbours.
            elif normalized != chr(code_point):
                actions[code_point] = len(replacements)
                replacements.append(normalized)
        table = Ragged.from_texts(replacements)
        return rewrite.CharacterTable(actions, np.pad(table.values, (0, SLACK)), table.offsets)


@functools.cache
def character_kinds() -> Bytes:
    kinds = np.full(CODE_POINTS, subwords.LETTER, np.uint8)
    kinds[_members("punctuation")], kinds[_spaces()] = subwords.PUNCTUATION, subwords.SPACE
    return kinds


def rough_pre_tokenizer(normalizer: BertNormalizer | None) -> PreTokenizer:
    """Cut only where two bytes show that a word ends, whether or not the text is normalized yet."""
    kinds = np.zeros(256, int)
    kinds[list(string.punctuation.encode())], kinds[list(b" \t\r\n")] = 1, 2
    cuts = kinds[:, None] != kinds
    if normalizer and normalizer.handle_chinese_chars:
        cuts[:, 0xE5:0xEA] = True  # These start U+5000 to U+9FFF.
    cuts[ord(" ")] = False  # Far fewer words, and hardly more distinct ones.
    return PreTokenizer.between(cuts)


@functools.cache
def _listing() -> dict[str, str]:
    content = resources.files(__package__).joinpath("bert-characters.txt").read_text("utf-8")
    return dict(line.split(": ") for line in content.splitlines())


@functools.cache
def _members(name: str) -> Flags:
    flags = np.zeros(CODE_POINTS, bool)
    for first, last in (each.split("-") for each in _listing()[name].split()):
        flags[int(first, 16) : int(last, 16) + 1] = True
    return flags


@functools.cache
def _spaces() -> Flags:
    return np.bincount([*map(ord, whitespace())], minlength=CODE_POINTS) > 0


@functools.cache
def _lowercase() -> dict[int, str]:
    return {ord(pair[0]): pair[1:] for pair in _listing()["lowercase"].split()}
