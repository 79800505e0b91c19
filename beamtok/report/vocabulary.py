"""The text that each token stands for, whatever its family, and the script that it is in.

GPT-2's `Ġthe`, T5's `▁the` and BERT's `the` are all " the", and BERT's `##ing` is "ing".
"""

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow.compute as pc
import regex

from beamtok.arrays import Flags, Int32s
from beamtok.kernels.characters import END_OF_WORD, UPPER
from beamtok.ragged import Ragged, owners
from beamtok.tokenizers.formats import folder, hf_json
from beamtok.tokenizers.models import byte_names
from beamtok.tokenizers.models.dna import BASES, TAGS
from beamtok.tokenizers.models.engine import Engine
from beamtok.tokenizers.normalizer_steps import METASPACE
from beamtok.tokenizers.tokenizer import Tokenizer

_SCRIPTS = """
    Latin Greek Cyrillic Armenian Georgian Hebrew Arabic Syriac Thaana Nko Adlam Tifinagh Ethiopic Vai
    Devanagari Bengali Gurmukhi Gujarati Oriya Tamil Telugu Kannada Malayalam Sinhala Ol_Chiki
    Meetei_Mayek Thai Lao Tibetan Myanmar Khmer Javanese Balinese Mongolian Cherokee
    Canadian_Aboriginal Yi Bopomofo Han Hangul Katakana Hiragana
""".split()  # noqa: SIM905
_OF_NO_SCRIPT = r"\p{Script=Common}\p{Script=Inherited}"
# A token is of the last of these kinds that any of its characters has.
_CHARACTERS = {
    "Whitespace": r"\s",
    "Symbols": rf"[^\s\p{{L}}\p{{M}}\p{{N}}\udc80-\udcff]|(?=[\p{{L}}\p{{M}}])[{_OF_NO_SCRIPT}]",
    "Part of a character": r"[\udc80-\udcff]",
    "Digits": r"\p{N}",
    "Other scripts": r"[\p{L}\p{M}]",
    **{name.replace("_", " "): rf"(?=[\p{{L}}\p{{M}}])\p{{Script={name}}}" for name in _SCRIPTS},
}
_KINDS = [*_CHARACTERS, "DNA", "Special"]
_PARTIAL, _OTHER, _DNA, _SPECIAL = map(
    _KINDS.index, ["Part of a character", "Other scripts", "DNA", "Special"]
)
_BYTE = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_BYTES_BY_CHARACTER = {byte_names.to_name(bytes([byte])): byte for byte in range(256)}
_JOINS_WORDS = regex.compile(r"[\p{L}\p{M}] \p{L}")
# WordPiece makes a word of each of these, whether or not a space comes before it.
_STANDS_ALONE = regex.compile(r"[\p{P}!-/:-@\[-`{-~\p{Ideographic}]")


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """Every array has an item for each id."""

    engine: Engine
    texts: (
        Ragged  # As in the middle of a row. Empty for a marker, and for an id that is not in use.
    )
    is_used: Flags
    is_byte: Flags  # One of the 256 that make any text encodable.

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> Vocabulary:
        engine = tokenizer.engine
        base = engine.text_engine
        if model := base.model:
            texts, is_used = model.tokens, model.tokens.lengths > 0
            is_byte = texts.lengths == 1
            if model.characters:
                texts = texts.where(~np.isin(texts.values, [END_OF_WORD, UPPER]))
        else:
            texts, is_byte = _read_names(base.tokens, tokenizer.files)
            is_used = np.array([name != "" for name in base.tokens])
        own = engine.tokens[base.size :] if engine.dna else []
        return cls(
            engine,
            Ragged.concatenate([texts, Ragged.from_texts(own)]),
            np.pad(is_used, (0, len(own)), constant_values=True),
            np.pad(is_byte, (0, len(own))),
        )

    @functools.cached_property
    def is_ordinary(self) -> Flags:
        """Flag the tokens that text is meant to give: not special ones, nor DNA's fillers."""
        ordinary = self.is_used.copy()
        ordinary[list(self.engine.special_ids)] = False
        if self.engine.dna:
            ordinary[
                self.engine.text_engine.size + len(TAGS) + len(BASES) ** self.engine.dna.k :
            ] = False
        return ordinary

    @functools.cached_property
    def is_partial(self) -> Flags:
        ids, kinds = self._characters
        return np.bincount(ids[kinds == _PARTIAL], minlength=len(self.texts)) > 0

    @property
    def is_superword(self) -> Flags:
        texts = self.texts.to_binary()
        flags = np.array(pc.match_substring_regex(texts, r"\S \S"))  # A quick first look.
        flags[flags] = [
            bool(_JOINS_WORDS.search(text.decode(errors="replace")))
            for text in texts.filter(flags).to_pylist()
        ]
        return flags

    def by_script(self, chosen: Flags | Int32s | None = None) -> dict[str, int]:
        """Count some tokens, or else all, by script. The largest count comes first."""
        counts = np.bincount(self.kinds[self.is_used if chosen is None else chosen])
        ranked = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        return {_KINDS[kind]: int(counts[kind]) for kind in ranked}

    @functools.cached_property
    def kinds(self) -> Int32s:
        """A number for each token's script, or for what else it is."""
        kinds = np.zeros(len(self.texts), np.int32)
        np.maximum.at(kinds, *self._characters)
        kinds[self.engine.text_engine.size :] = _DNA
        kinds[~self.is_ordinary | (self.texts.lengths == 0)] = _SPECIAL
        return kinds

    @functools.cached_property
    def _characters(self) -> tuple[Int32s, Int32s]:
        """The id and the kind of each character of each token. A stray byte counts as one."""
        apart = self.texts.surrounded(b"", b" ")  # Or two tokens could complete a character.
        text = apart.values.tobytes().decode(errors="surrogateescape")
        points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.int32)
        widths = np.searchsorted([0, 0x80, 0x800, 0x10000], points, side="right")
        widths[(points >= 0xDC80) & (points <= 0xDCFF)] = 1
        distinct = np.flatnonzero(np.bincount(points))
        kinds = np.zeros(distinct[-1] + 1, np.int32)
        kinds[distinct] = _kinds_of(distinct)
        return owners(apart.offsets)[np.cumsum(widths) - 1], kinds[points]


def _kinds_of(points: np.ndarray) -> list[int]:
    # A letter is of another script only if nothing else fits.
    order = [*(kind for kind in range(len(_CHARACTERS)) if kind != _OTHER), _OTHER]
    patterns = list(_CHARACTERS.values())
    matcher = regex.compile("|".join(f"({patterns[kind]})" for kind in order))
    return [order[(hit.lastindex or 0) - 1] for hit in matcher.finditer("".join(map(chr, points)))]


def _read_names(names: Sequence[str], files: folder.Files) -> tuple[Ragged, Flags]:
    """Return the tokens' texts, and which tokens are bytes."""
    content = files.get(folder.NATIVE) or files.get(folder.NOT_NATIVE)
    file = hf_json.parse(content) if content else {"model": {"byte_fallback": True}}
    steps = [
        step for part in ("pre_tokenizer", "decoder") for step in hf_json.steps(file.get(part))
    ]
    model, kinds = file["model"], {step["type"] for step in steps}
    is_byte_level = bool("ByteLevel" in kinds or model.get("byte_level"))
    added = {token.id for token in hf_json.added_tokens(file)} if content else set()
    space = next((step["replacement"] for step in steps if "replacement" in step), METASPACE)
    spell = _speller(model, space, is_byte_level, marks_spaces=any(space in name for name in names))
    texts, is_byte = [], []
    for token_id, name in enumerate(names):
        if byte := model.get("byte_fallback") and _BYTE.fullmatch(name):
            texts.append(bytes.fromhex(byte[1]))
        elif token_id in added:
            texts.append(name.replace(space, " ").encode())
        else:
            texts.append(spell(name) if name else b"")
        is_byte.append(bool(byte) or (is_byte_level and len(texts[-1]) == 1))
    return Ragged.from_texts(texts), np.array(is_byte)


def _speller(
    model: hf_json.Json, space: str, is_byte_level: bool, marks_spaces: bool
) -> Callable[[str], bytes]:
    prefix: str = model.get("continuing_subword_prefix") or ""
    suffix: str = model.get("end_of_word_suffix") or ""
    has_whole_words = model.get("type") == "WordLevel" and not (is_byte_level or marks_spaces)

    def spell(name: str) -> bytes:
        is_inner = bool(prefix and name.startswith(prefix) and name != prefix)
        bare = (name.removeprefix(prefix) if is_inner else name).removesuffix(suffix)
        if is_byte_level and _BYTES_BY_CHARACTER.keys() >= set(bare):
            return bytes(map(_BYTES_BY_CHARACTER.__getitem__, bare))
        if (prefix or has_whole_words) and not is_inner and not _STANDS_ALONE.fullmatch(bare):
            return f" {bare}".encode()
        return (bare if prefix else bare.replace(space, " ")).encode()

    return spell
