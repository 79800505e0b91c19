"""WordPiece, Unigram and SentencePiece's BPE, each as a pure function from words to ids.

Where a vocabulary writes ▁ for a space, we keep the space, in its tokens and in the text.
"""

import abc
import dataclasses
import functools

import numpy as np

from beamtok.arrays import Float64s, Int32s, allocate
from beamtok.kernels import subwords
from beamtok.kernels.subwords import Fallback, Lattice, Trie
from beamtok.ragged import Ragged, owners
from beamtok.tokenizers.bert import BertNormalizer, character_kinds
from beamtok.tokenizers.models.bpe import Merges
from beamtok.tokenizers.models.token_tables import build_trie, run_on_words, single_characters
from beamtok.tokenizers.models.word_cache import WordCache
from beamtok.tokenizers.pre_tokenizer import PreTokenizer

# Multiples of this add up exactly in float32 as far as 131,072, and SentencePiece starts again from
# 0 before that. All libraries then find the same path, wherever a word stands in its text.
SCORE_STEP = 2.0**-7


@dataclasses.dataclass(frozen=True)
class SubwordModel(abc.ABC):
    tokens: Ragged  # By id. Each is distinct, or empty if no text gives it.
    fallback: Fallback

    @abc.abstractmethod
    def encode_words(self, words: Ragged) -> Ragged: ...

    def encode_rows(self, cache: WordCache, words: Ragged, rows: Int32s) -> Ragged:
        return cache.encode(words, rows)

    def safe_cuts(self) -> PreTokenizer:
        """Cut between any two bytes that no token holds side by side, which changes no id."""
        cuts, values = np.ones((256, 256), bool), self.tokens.values
        inner = np.flatnonzero(np.diff(owners(self.tokens.offsets)) == 0)
        cuts[values[inner], values[inner + 1]] = False
        if self.fallback.fuses and not len(self.fallback.byte_ids):
            may_be_unknown = np.ones(256, bool)
            may_be_unknown[self.tokens.take(self.tokens.lengths == 1).values] = False
            cuts &= ~np.outer(may_be_unknown, may_be_unknown)
        return PreTokenizer.between(cuts)


@dataclasses.dataclass(frozen=True)
class CharacterBpe(SubwordModel):
    merges: Merges

    def encode_words(self, words: Ragged) -> Ragged:
        return self.merges.apply(run_on_words(subwords.spell, words, self._alphabet))

    @functools.cached_property
    def _alphabet(self) -> subwords.Alphabet:
        no_clusters, _ = build_trie(self.tokens.slice(0, 0))
        characters = single_characters(self.tokens)
        return subwords.Alphabet(characters, np.zeros(0, bool), no_clusters, self.fallback)


@dataclasses.dataclass(frozen=True)
class WordPiece(SubwordModel):
    inner_prefix: str
    longest_word: int
    normalizer: BertNormalizer | None  # Here it sees only the words that are new.

    def encode_words(self, words: Ragged) -> Ragged:
        words = self.normalizer.apply(words) if self.normalizer else words
        settings = character_kinds(), self.fallback.unknown, self.longest_word
        return run_on_words(subwords.match_word_pieces, words, *self._trie, *settings)

    @functools.cached_property
    def _trie(self) -> tuple[Trie, int]:
        return build_trie(self.tokens, self.inner_prefix)


@dataclasses.dataclass(frozen=True)
class Unigram(SubwordModel):
    scores: Float64s
    unknown_score: float
    in_float32: bool = (
        False  # SentencePiece's rounding, which makes a word depend on the text before it.
    )

    @property
    def is_exact(self) -> bool:
        """Tell whether no sum of scores is ever rounded in float64."""
        return not (self.scores % SCORE_STEP).any() and bool(abs(self.scores).max() < 1 << 16)

    def encode_words(self, words: Ragged) -> Ragged:
        return run_on_words(subwords.best_paths, words, self._compiled, _lattice(words))

    def encode_rows(self, cache: WordCache, words: Ragged, rows: Int32s) -> Ragged:
        if not self.in_float32:
            return cache.encode(words, rows)
        by_word = cache.encode(words, np.arange(len(words) + 1, dtype=np.int32))
        out, offsets = allocate(len(words.values), np.int32), np.zeros_like(rows)
        given = words.values, words.offsets, rows, by_word.values, by_word.offsets
        subwords.settle_paths(self._compiled, _lattice(words), *given, out, offsets[1:])
        return Ragged(out[: offsets[-1]], offsets)

    @functools.cached_property
    def _compiled(self) -> subwords.Unigram:
        trie, _ = build_trie(self.tokens)
        return subwords.Unigram(
            trie, self.scores, self.unknown_score, self.fallback, self.in_float32
        )


def _lattice(words: Ragged) -> Lattice:
    size = int(words.lengths.max(initial=0)) + 1
    return Lattice(
        np.zeros(size), np.empty(size), np.empty(size, np.int32), np.empty(size, np.int32)
    )
