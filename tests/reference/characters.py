"""Case markers and clusters, and encoding with an alphabet of characters."""

import regex

from tests.reference.bpe import apply_merges, ranks_of, words_of

# Written as the surrogates that stand for the bytes FF and FE.
UPPER, END = "\udcff", "\udcfe"


def as_bytes(marked):
    return marked.encode(errors="surrogateescape")


def mark(word, spelling):
    """Lower-case a word. One marker raises one letter, and two a run of capitals."""
    lower = dict(zip(spelling.capitals, spelling.small_letters, strict=True))
    shape = "".join(
        "A" if c in lower else "a" if c in spelling.small_letters else "." for c in word
    )
    characters = [lower.get(character, character) for character in word]
    # A run of capitals stops short of one that starts a capitalized word.
    for run in regex.finditer(r"A(?:\.*A(?!\.*a))*", shape):
        characters[run.start()] = UPPER * min(2, run[0].count("A")) + characters[run.start()]
    return "".join(characters) + END * ("A" in shape or word[-1] > " ")


def pieces(word, spelling):
    word = mark(word, spelling) if spelling.end_of_word else word
    alone = UPPER + " " * bool(spelling.space_token)
    return regex.findall(f"[{alone}]|[^{alone}]+", word)


def units(piece, spelling):
    if not spelling.clusters:
        return list(piece)
    return regex.findall(r"(?s).[\p{M}\u200c\u200d]*", piece)


def encode_characters(texts, model):
    spelling, merges = model.characters.spelling, ranks_of(model.merges)
    tokens = model.tokens.to_binary().to_pylist()
    unit_ids = {tokens[number]: number for number in model.characters.units}
    whole_ids = {tokens[number]: number for number in model.characters.whole_words}

    def spell(unit):
        if as_bytes(unit) in unit_ids:
            return [unit_ids[as_bytes(unit)]]
        if len(unit) > 1:
            return [symbol for character in unit for symbol in spell(character)]
        return [int(model.byte_ids[byte]) for byte in as_bytes(unit)]

    def encode(piece):
        if as_bytes(piece) in whole_ids:
            return [whole_ids[as_bytes(piece)]]
        return apply_merges(
            [each for unit in units(piece, spelling) for each in spell(unit)], merges
        )

    return [
        [
            token
            for word in words_of(text, model)
            for piece in pieces(word, spelling)
            for token in encode(piece)
        ]
        for text in texts
    ]
