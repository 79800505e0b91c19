"""Every figure in a report. The JSON file is this, and the page is drawn from it alone."""

from typing import Literal

import msgspec

FORMAT_VERSION = 1
RARE_BELOW = 10  # A token that occurs less often, but does occur, is rare.
LOSSY_ABOVE = 0.05  # A language with a greater share of unknown tokens only seems cheap.

Basis = Literal["exact", "sample"]


class Corpus(msgspec.Struct, frozen=True):
    files: int
    stored_bytes: int
    row: Literal["sentence", "document"]
    grouped_by: str | None
    sample_bytes: int
    sample_rows: int
    sample_misses_ends: bool  # Of files that can only be read from their start.
    refused_rows: int  # Left out for all tokenizers, because one of them cannot encode them.


class Shards(msgspec.Struct, frozen=True):
    """What a job wrote. Always exact."""

    documents: int
    bytes: int
    rows: int
    tokens: int  # With start and end tokens, but without padding.


class Bases(msgspec.Struct, frozen=True):
    """Which figures are of the whole corpus."""

    bytes_per_token: Basis
    usage: Basis
    others: Basis


class Compression(msgspec.Struct, frozen=True):
    bytes_per_token: float
    tokens_per_word: float | None  # Words end at whitespace. None if the sample has none.
    pieces_per_word: float | None  # Of the split pattern: the fewest tokens that a word can have.
    cut_at_marks: float | None  # The share of pieces that start with a combining mark.


class RowLengths(msgspec.Struct, frozen=True):
    """In tokens, with the template's, before any windows or packing."""

    mean: float
    percentiles: dict[int, int]
    histogram: dict[int, float]  # The share of rows up to each power of two, and above the last.


class Token(msgspec.Struct, frozen=True):
    id: int
    piece: str
    count: int


class Selection(msgspec.Struct, frozen=True):
    """Some of the vocabulary's tokens."""

    size: int
    share_of_text: float  # Of its tokens.
    examples: list[Token]


class Usage(msgspec.Struct, frozen=True):
    tokens: int
    by_rank: list[tuple[int, int]]  # How often the n-th commonest token occurs.
    commonest: list[Token]
    unused: Selection
    rare: Selection
    partial: Selection  # Those that hold only part of some character.
    superwords: Selection  # Those that hold a space between two words.
    unreachable: Selection  # No text gives them. Special tokens and single bytes are not counted.


class Difference(msgspec.Struct, frozen=True):
    before: str
    after: str
    count: int = 1


class Fidelity(msgspec.Struct, frozen=True):
    """Numbers of rows, unless named otherwise."""

    identical: int
    normalized: int  # They come back as the normalizer left them.
    different: int
    differences: list[Difference]
    losses: dict[str, int]  # Such as unknown tokens.
    lost_bytes_share: float  # Of the text's bytes, those that are dropped or become others.
    lost_line_breaks_share: float


class Normalization(msgspec.Struct, frozen=True):
    unicode: str
    whitespace: str
    rows_changed_by_unicode: int
    rows_changed_by_whitespace: int
    bytes_removed: int
    commonest: list[Difference]


class Digits(msgspec.Struct, frozen=True):
    """How whole numbers are cut, after a space."""

    group: (
        int | None
    )  # Every number is cut into groups of so many digits. None if there is no rule.
    side: Literal["left", "right"] | None  # Where groups of several digits are counted from.
    single_tokens: list[float]  # The share of numbers of 1, 2, 3 and 4 digits that are one token.
    aligned_share: float  # Of longer numbers, those cut wherever a thousands separator would be.
    examples: list[list[str]]


class Parity(msgspec.Struct, frozen=True):
    """What the parallel text costs in each language, without start and end tokens.

    Languages that the tokenizer cannot spell are left out of `relative` and `gini`.
    """

    tokens: dict[str, int]
    lost_shares: dict[str, float]  # Of the tokens, those that are unknown. A dropped byte is one.
    relative: dict[str, float]  # To the language with the fewest.
    gini: float | None  # None unless two languages are left.


class ParallelText(msgspec.Struct, frozen=True):
    rows: int  # In each language.
    bytes: dict[str, int]


class Unshared(msgspec.Struct, frozen=True):
    """The texts that are a token in one vocabulary, but not in another."""

    size: int
    respaced: int  # Those that the other has with a space more or less at either end.
    share_of_text: float  # Of this tokenizer's tokens.
    by_script: dict[str, int]
    commonest: list[Token]


class Overlap(msgspec.Struct, frozen=True):
    tokenizers: tuple[str, str]
    shared: int
    only: tuple[Unshared, Unshared]


class TokenizerFigures(msgspec.Struct, frozen=True):
    name: str
    fingerprint: str
    engine: str
    vocab_size: int
    overall: Compression
    by_group: dict[str, Compression]
    by_vocab_size: list[tuple[int, float]]  # Bytes per token, had the merges stopped there.
    row_lengths: RowLengths
    usage: Usage
    by_script: dict[str, int]  # Tokens in the vocabulary, most first.
    digits: Digits | None  # None if it has no tokens for them.
    parity: Parity | None
    first_tokens: list[tuple[str, float]]
    period_first_share: float
    round_trips: Fidelity
    normalization: Normalization | None  # None if the tokenizer's own library does it.


class Chip(msgspec.Struct, frozen=True):
    """A token, or a run of tokens that only together are whole characters."""

    text: str
    ids: list[int]


class Passage(msgspec.Struct, frozen=True):
    group: str
    text: str
    tokens: list[list[Chip]]  # By each tokenizer.


class Finding(msgspec.Struct, frozen=True):
    kind: Literal[
        "lost-text", "lost-language", "pattern", "round-trip", "first-token", "partial", "unused"
    ]
    tokenizer: str
    title: str
    detail: str


class Report(msgspec.Struct, frozen=True, kw_only=True):
    generator: str  # Comes first, to mark the file as one that may be replaced.
    format_version: int = FORMAT_VERSION
    corpus: Corpus
    shards: Shards | None
    parallel: ParallelText | None
    basis: Bases
    groups: dict[str, float]  # Their shares of the text, largest first.
    tokenizers: list[TokenizerFigures]
    overlaps: list[Overlap]  # For each pair of tokenizers.
    passages: list[Passage]
    findings: list[Finding]
