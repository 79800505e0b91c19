"""The vocabulary that training starts from: special tokens, an alphabet, and whole words."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from beamtok.arrays import Flags, Int32s
from beamtok.configs.schema import Config, Model
from beamtok.errors import UsageError
from beamtok.kernels.characters import END_OF_WORD, UPPER
from beamtok.ragged import Ragged, owners
from beamtok.tokenizers.added_tokens import AddedToken
from beamtok.tokenizers.lexicon import Lexicon
from beamtok.tokenizers.models.bpe import Bpe, CharacterAlphabet
from beamtok.tokenizers.models.byte_names import BYTES_BY_NAME
from beamtok.tokenizers.models.characters import Spelling, case_pairs, into_characters
from beamtok.tokenizers.models.dna import ALIGNMENT, TAGS
from beamtok.tokenizers.trainers.word_counts import WordCounts, WordFinder, sum_by_word

_UNIT_SHARE = 0.3  # Of the free ids, at most, go to characters and clusters. Merges need the rest.


def check_vocab_size(config: Config) -> None:
    if config.dna and ALIGNMENT % config.model.multiple_of:
        raise UsageError(
            f"With k-mers the size is a multiple of {ALIGNMENT}. Leave out --multiple-of."
        )
    if config.dna and (tags := set(TAGS) & set(config.special.added)):
        raise UsageError(f"With k-mers {min(tags)} is a token already. Do not add it.")
    least = len(config.special.all_tokens) + 256
    if config.model.rounded_size < least:
        raise UsageError(
            f"A vocabulary of {config.model.vocab_size} cannot hold the special tokens and the "
            f"256 bytes. Set --vocab-size to {least} or more."
        )
    if config.model.rounded_size < least + config.model.superwords:
        raise UsageError(
            f"A vocabulary of {config.model.vocab_size:,} has no room for "
            f"{config.model.superwords:,} superwords, which are a part of it. Give about a quarter "
            "of --vocab-size as --superwords."
        )


def check_whole_words(config: Config, given: dict[str, Any]) -> None:
    """Check only what the user gave. A preset's whole words are dropped if they do not fit."""
    wanted, named = config.model.whole_words, given.get("model", {}).get("whole_words", {})
    if not isinstance(named, dict):
        return
    if not wanted.most and named.keys() & {"share", "min_count"}:
        raise UsageError(
            "whole_words.share and whole_words.min_count limit whole_words.most, which is 0. "
            "Set it, or leave them out."
        )
    if named.get("include"):
        words = WordFinder(config).words(Ragged.from_texts(wanted.include))
        listed = set(_spelling(config.model).pieces(words)[0].to_binary().to_pylist())
        needed = sum(len(word) > 1 for word in listed)
        least = len(config.special.all_tokens) + 256 + math.ceil(needed / (1 - _UNIT_SHARE))
        if config.model.rounded_size < least:
            raise UsageError(
                f"A vocabulary of {config.model.vocab_size} has no room for the {needed:,} words "
                f"of whole_words.include. Set --vocab-size to {least} or more, or list fewer."
            )


def starting_model(counts: WordCounts, config: Config) -> tuple[Bpe, WordCounts]:
    """Return a model without merges, and the counts of the pieces that it will have to merge."""
    check_vocab_size(config)
    specials = [token.encode() for token in config.special.all_tokens]
    finder, characters = WordFinder(config), None
    if config.model.alphabet == "bytes":
        tokens = specials + _singles(BYTES_BY_NAME)
    elif config.model.alphabet == "ordered-bytes":
        tokens = _singles(range(256)) + specials
    else:
        spelling = _spelling(config.model)
        counts = _recount(counts, *spelling.pieces(counts.words))
        tokens = specials + _singles(dict.fromkeys([*spelling.markers, *range(256)]))
        units = _add_units(tokens, spelling, counts, config.model)
        listed = finder.words(Ragged.from_texts(config.model.whole_words.include))
        whole_words = _add_whole_words(tokens, spelling, counts, listed, config.model)
        characters = CharacterAlphabet(spelling, units, whole_words)
    added = tuple(
        AddedToken(tokens.index(name.encode()), name, special=name not in config.special.added)
        for name in config.special.all_tokens
    )
    model = dataclasses.replace(
        finder.model, tokens=Ragged.from_texts(tokens), added=added, characters=characters
    )
    if not config.model.superwords:  # Phrases may have been counted all the same.
        model = dataclasses.replace(model, pre_tokenizer=finder.pre_tokenizer)
    if config.special.added:  # They are part of the text, so no space may be put after them.
        model = dataclasses.replace(
            model, only_added=frozenset(each.id for each in added), prefix_once=model.prefix_space
        )
    return model, counts


def _singles(values: Iterable[int]) -> list[bytes]:
    return [bytes([value]) for value in values]


def _spelling(settings: Model) -> Spelling:
    return Spelling(
        settings.alphabet == "clusters",
        settings.space_token,
        settings.upper_token,
        settings.end_of_word,
        *(case_pairs() if settings.upper_token else ("", "")),
    )


def _recount(counts: WordCounts, parts: Ragged, groups: Int32s) -> WordCounts:
    return sum_by_word([counts.for_words(parts, owners(groups))])


def _add_units(
    tokens: list[bytes], spelling: Spelling, pieces: WordCounts, settings: Model
) -> tuple[int, ...]:
    """Append the commonest characters or clusters. Return the ids that merges may start from."""
    units = _recount(pieces, *spelling.units(pieces.words))
    if spelling.clusters:  # A cluster that gets no id is spelled in its characters.
        units = sum_by_word([units, _recount(units, *into_characters(units.words))])
    taken = _taken(tokens, spelling)
    room = int(_UNIT_SHARE * (settings.vocab_size - len(tokens)))
    ranked = _commonest(units, room + len(taken), settings.min_frequency)
    chosen = sorted([unit for unit in ranked if unit not in taken][:room])
    tokens += chosen
    # Bytes of rare characters are no units: merging them would only give tokens that are not text.
    mergeable = {*chosen, *_singles([*range(128), END_OF_WORD, UPPER])}
    return tuple(token_id for token_id, token in enumerate(tokens) if token in mergeable)


def _add_whole_words(
    tokens: list[bytes], spelling: Spelling, pieces: WordCounts, listed: Ragged, settings: Model
) -> tuple[int, ...]:
    """Append the listed words and then the commonest, as far as there is room. Return their ids."""
    taken, wanted = _taken(tokens, spelling), settings.whole_words
    most = min(wanted.most, int(wanted.share * settings.vocab_size))
    included = spelling.pieces(listed)[0].to_binary().to_pylist()
    frequent = _commonest(pieces, most + len(taken), wanted.min_count)
    chosen = [word for word in included if word not in taken]
    chosen += [word for word in frequent if word not in taken][:most]
    first_id = len(tokens)
    tokens += list(dict.fromkeys(chosen))[: settings.vocab_size - first_id]
    return tuple(range(first_id, len(tokens)))


def _taken(tokens: list[bytes], spelling: Spelling) -> set[bytes]:
    """A token spelled like a marker's name could not be told from the marker in a listing."""
    return {*tokens, *(name.encode() for name in spelling.markers.values())}


def _commonest(counts: WordCounts, most: int, fewest: int) -> list[bytes]:
    counts = counts.without_lone_weights().take(counts.unweighted >= fewest)
    if most < len(counts.counts):
        counts = counts.take(counts.counts >= np.partition(counts.counts, -most)[-most])
    ranked = counts.commonest_first()
    words: list[bytes] = ranked.words.to_binary()[:most].to_pylist()
    return words


def are_whole_words(model: Bpe, pieces: Ragged) -> Flags:
    """Flag the pieces that have an id of their own, and so are never merged."""
    ids = np.array(model.characters.whole_words if model.characters else (), np.int32)
    ids = model.ordinary_ids if model.ignore_merges else ids
    if not len(ids):
        return np.zeros(len(pieces), bool)
    return Lexicon(model.tokens.take(ids)).find(pieces) >= 0
