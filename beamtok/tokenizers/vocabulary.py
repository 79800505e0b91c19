"""The vocabulary that training starts from: special tokens, an alphabet, and whole words."""

import numpy as np

from beamtok.configs.schema import Config, Model
from beamtok.errors import UsageError
from beamtok.kernels.characters import END_OF_WORD, UPPER
from beamtok.tokenizers.bpe import Bpe, CharacterAlphabet
from beamtok.tokenizers.byte_names import BYTES_BY_NAME
from beamtok.tokenizers.characters import Spelling, case_pairs, into_characters
from beamtok.tokenizers.counts import WordCounter, WordCounts, WordFinder
from beamtok.tokenizers.lexicon import Lexicon
from beamtok.tokenizers.literals import AddedToken
from beamtok.tokenizers.merges import Merges
from beamtok.tokenizers.ragged import Ragged

_UNIT_SHARE = 0.3  # Of the free ids, at most, go to characters and clusters. Merges need the rest.


def check_vocab_size(config: Config) -> None:
    least = len(set(config.special.tokens)) + 256
    if config.model.rounded_size < least:
        raise UsageError(
            f"A vocabulary of {config.model.vocab_size} cannot hold the special tokens and the "
            f"256 bytes. Set --vocab-size to {least} or more."
        )


def starting_model(counts: WordCounts, config: Config) -> tuple[Bpe, WordCounts]:
    """Return a model without merges, and the counts of the pieces that it will have to merge."""
    check_vocab_size(config)
    specials = [token.encode() for token in dict.fromkeys(config.special.tokens)]
    characters = None
    if config.model.alphabet == "bytes":
        tokens = specials + _singles(BYTES_BY_NAME)
    elif config.model.alphabet == "ordered-bytes":
        tokens = _singles(list(range(256))) + specials
    else:
        spelling = _spelling(config.model)
        counts = _recount(counts, *spelling.pieces(counts.words))
        tokens = specials + _singles(list(dict.fromkeys([*spelling.markers, *range(256)])))
        characters = _add_characters(tokens, spelling, counts, config.model)
    finder = WordFinder(config)
    model = Bpe(
        tokens=Ragged.from_texts(tokens),
        merges=Merges.from_triples([]),
        splitter=finder.splitter,
        normalizer=finder.normalizer,
        prefix_space=config.words.prefix_space,
        added=tuple(AddedToken(tokens.index(token), token.decode()) for token in specials),
        characters=characters,
    )
    return model, counts


def _singles(values: list[int]) -> list[bytes]:
    return [bytes([value]) for value in values]


def _spelling(settings: Model) -> Spelling:
    return Spelling(
        settings.alphabet == "clusters",
        settings.space_token,
        settings.upper_token,
        settings.end_of_word,
        *(case_pairs() if settings.upper_token else ("", "")),
    )


def _recount(counts: WordCounts, parts: Ragged, groups: np.ndarray) -> WordCounts:
    return WordCounter().add(parts, np.repeat(counts.counts, np.diff(groups))).drain()


def _add_characters(
    tokens: list[bytes], spelling: Spelling, pieces: WordCounts, settings: Model
) -> CharacterAlphabet:
    """Append units and whole words to `tokens`."""
    units = _recount(pieces, *spelling.units(pieces.words))
    candidates = WordCounter().add(units.words, units.counts)
    if spelling.clusters:  # A cluster that gets no id is spelled in its characters.
        parts = _recount(units, *into_characters(units.words))
        candidates.add(parts.words, parts.counts)
    taken = {*tokens, *(name.encode() for name in spelling.markers.values())}
    room = int(_UNIT_SHARE * (settings.vocab_size - len(tokens)))
    ranked = _commonest(candidates.drain(), room + len(taken), settings.min_frequency)
    tokens += sorted([unit for unit in ranked if unit not in taken][:room])
    # Bytes of rare characters are no units: merging them would only give tokens that are not text.
    unit_ids = [
        number
        for number, token in enumerate(tokens)
        if token not in taken
        or (len(token) == 1 and (token.isascii() or token[0] in (END_OF_WORD, UPPER)))
    ]

    taken |= {*tokens}
    wanted = settings.whole_words
    included = spelling.pieces(Ragged.from_texts(wanted.include))[0].to_binary().to_pylist()
    most = min(wanted.most, int(wanted.share * settings.vocab_size))
    frequent = _commonest(pieces, most + len(taken), wanted.min_count)
    chosen = [word for word in included if word not in taken]
    chosen += [word for word in frequent if word not in taken][:most]
    whole = list(dict.fromkeys(chosen))[: settings.vocab_size - len(tokens)]
    whole_ids = range(len(tokens), len(tokens) + len(whole))
    tokens += whole
    return CharacterAlphabet(spelling, tuple(unit_ids), tuple(whole_ids))


def _commonest(counts: WordCounts, most: int, min_count: int) -> list[bytes]:
    if most < len(counts.counts):
        min_count = max(min_count, np.partition(counts.counts, -most)[-most])
    ranked = counts.take(counts.counts >= min_count).commonest_first()
    words: list[bytes] = ranked.words.to_binary()[:most].to_pylist()
    return words


def are_whole_words(model: Bpe, pieces: Ragged) -> np.ndarray:
    """Flag the pieces that have an id of their own, and so are never merged."""
    ids = np.array(model.characters.whole_words if model.characters else (), np.int32)
    ids = model.ordinary_ids if model.ignore_merges else ids
    if not len(ids):
        return np.zeros(len(pieces), bool)
    return Lexicon(model.tokens.take(ids)).find(pieces) >= 0
