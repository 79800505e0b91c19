"""A BPE model: everything that decides its ids, and the pure function from words to ids."""

import dataclasses
import functools
import itertools

import msgspec
import numpy as np

from beamtok.arrays import Flags, Int32s, Int64s, allocate
from beamtok.errors import InputError
from beamtok.kernels import merge, subwords
from beamtok.kernels.gather import translate
from beamtok.ragged import Ragged, owners, positions_within
from beamtok.tokenizers.added_tokens import AddedToken
from beamtok.tokenizers.lexicon import Lexicon
from beamtok.tokenizers.models import byte_names
from beamtok.tokenizers.models.characters import Entries, Spelling
from beamtok.tokenizers.models.token_tables import enter_pairs, run_on_words
from beamtok.tokenizers.normalizer import Normalizer
from beamtok.tokenizers.pre_tokenizer import PreTokenizer

ABSENT = -1


@dataclasses.dataclass(frozen=True)
class Merges:
    """Merge i joins the ids `lefts[i]` and `rights[i]` into `results[i]`."""

    lefts: Int32s
    rights: Int32s
    results: Int32s
    ranks: Int32s | None = None  # Otherwise by place in the list. Several may share one.

    @classmethod
    def from_triples(cls, triples: list[tuple[int, int, int]]) -> Merges:
        lefts, rights, results = (
            np.fromiter(itertools.chain(*triples), np.int32).reshape(-1, 3).T.copy()
        )
        return cls(lefts, rights, results)

    def __len__(self) -> int:
        return len(self.results)

    def take(self, chosen: slice | Flags) -> Merges:
        return Merges(self.lefts[chosen], self.rights[chosen], self.results[chosen])

    def followed_by(self, later: Merges) -> Merges:
        return Merges(
            np.append(self.lefts, later.lefts),
            np.append(self.rights, later.rights),
            np.append(self.results, later.results),
        )

    def apply(self, symbols: Ragged, *, fewest: int = 1) -> Ragged:
        """Merge each row, in place, until no pair has a rank or only `fewest` symbols are left."""
        work = workspace(int(symbols.lengths.max(initial=0)))
        offsets = np.zeros_like(symbols.offsets)
        merge.merge_words(self.table, symbols.values, symbols.offsets, fewest, *work, offsets[1:])
        return Ragged(symbols.values[: offsets[-1]], offsets)

    @functools.cached_property
    def table(self) -> merge.MergeTable:
        ranks = np.arange(len(self), dtype=np.int32) if self.ranks is None else self.ranks
        results = np.zeros(ranks.max(initial=0) + 1, np.int32)
        results[ranks] = self.results
        results[ranks[results[ranks] != self.results]] = merge.TIED
        tied = self.take(results[ranks] == merge.TIED)
        ties = enter_pairs(tied.lefts, tied.rights, tied.results)
        return merge.MergeTable(enter_pairs(self.lefts, self.rights, ranks), results, ties)


def all_splits(tokens: Ragged, ids: Int32s) -> Merges:
    """List every way to join two of these distinct tokens into a third."""
    inner = positions_within(tokens.offsets) > 0
    cuts, owner, lexicon = np.flatnonzero(inner), owners(tokens.offsets)[inner], Lexicon(tokens)
    if len(lexicon) < len(ids):
        raise InputError("it lists a token twice")
    lefts = lexicon.find(tokens.spans(tokens.offsets[owner], cuts))
    rights = lexicon.find(tokens.spans(cuts, tokens.offsets[owner + 1]))
    valid = (lefts >= 0) & (rights >= 0)
    return Merges(ids[lefts[valid]], ids[rights[valid]], ids[owner[valid]])


def workspace(longest: int) -> tuple[Int32s, Int64s]:
    """Make room for merging words of up to `longest` symbols."""
    cells = longest + 2 * merge.GROUP_CELLS
    return allocate(6 * cells, np.int32), allocate(3 * cells, np.int64)


class CharacterAlphabet(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    spelling: Spelling
    units: tuple[int, ...]  # The ids that a word is spelled in before merging.
    whole_words: tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Bpe:
    """Without tokens, it can only find words."""

    pre_tokenizer: PreTokenizer
    normalizer: Normalizer = dataclasses.field(default_factory=Normalizer)
    prefix_space: bool = False
    # The bytes of each id; none for an id that is not in use.
    tokens: Ragged = dataclasses.field(default_factory=lambda: Ragged.from_texts([]))
    merges: Merges = dataclasses.field(default_factory=lambda: Merges.from_triples([]))
    added: tuple[AddedToken, ...] = ()
    ignore_merges: bool = False  # A word that is a token is that token, whatever merges give.
    characters: CharacterAlphabet | None = None  # Otherwise words are spelled in bytes.
    only_added: frozenset[int] = frozenset()  # Added tokens that no word can turn into.
    prefix_once: bool = False  # No prefix space follows an added token.

    @functools.cached_property
    def ordinary_ids(self) -> Int32s:
        """The ids that words can turn into."""
        ordinary = self.tokens.lengths > 0
        ordinary[[*self.only_added, *(token.id for token in self.added if token.special)]] = False
        return np.flatnonzero(ordinary).astype(np.int32)

    @functools.cached_property
    def byte_ids(self) -> Int32s:
        """The id of each byte, or ABSENT."""
        singles = self.ordinary_ids[self.tokens.lengths[self.ordinary_ids] == 1]
        ids = np.full(256, ABSENT, np.int32)
        ids[self.tokens.values[self.tokens.offsets[singles]]] = singles
        return ids

    @functools.cached_property
    def lacks_bytes(self) -> bool:
        return bool((self.byte_ids == ABSENT).any())

    def names(self) -> list[str]:
        """Spell each token as `tokenizer.json` does."""
        names = byte_names.to_names(self.tokens)
        for token in self.added:
            names[token.id] = token.content
        return names

    def words(self, texts: Ragged, *, any_length: bool = False) -> tuple[Ragged, Int32s]:
        """Normalize and pre-tokenize. Also return offsets that say which words are each text's."""
        normalized = self.normalizer.apply(texts, prefix_space=self.prefix_space)
        return self.pre_tokenizer.split(normalized, any_length=any_length)

    def encode_words(self, words: Ragged) -> Ragged:
        if self.characters:
            pieces, groups = self.characters.spelling.pieces(words)
            return self._whole_words.ids_of(pieces, self._spell_and_merge).grouped(groups)
        return self._spell_and_merge(words)

    def spell(self, pieces: Ragged) -> Ragged:
        """Return the symbols that merging starts from."""
        if self.characters:
            return run_on_words(subwords.spell, pieces, self._alphabet)
        symbols = Ragged(allocate(len(pieces.values), np.int32), pieces.offsets)
        translate(self.byte_ids, pieces.values, symbols.values)
        return symbols.where(symbols.values != ABSENT) if self.lacks_bytes else symbols

    def _spell_and_merge(self, pieces: Ragged) -> Ragged:
        return self.merges.apply(self.spell(pieces))

    @functools.cached_property
    def _alphabet(self) -> subwords.Alphabet:
        assert self.characters
        return self.characters.spelling.alphabet(self.tokens, self.characters.units, self.byte_ids)

    @functools.cached_property
    def _whole_words(self) -> Entries:
        return Entries(self.tokens, self.characters.whole_words if self.characters else ())
