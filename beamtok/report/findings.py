"""What a reader should not miss among the figures, in words."""

from collections.abc import Iterator

from beamtok.report.figures import Bases, Compression, Finding, Parity, TokenizerFigures

# The shares above which something is worth a remark.
_CUT_AT_MARKS, _PERIOD_FIRST, _PARTIAL, _UNUSED = 0.15, 0.05, 0.1, 0.1
_LOST_ALONE = 0.01  # For a single tokenizer. In a comparison, any loss is reported.
_NEAR_THE_LIMIT = 1.25  # Tokens for each piece of the pattern.
_GROUPS_NAMED = 6


def findings(figures: TokenizerFigures, basis: Bases, is_compared: bool) -> Iterator[Finding]:
    name, usage, trips = figures.name, figures.usage, figures.round_trips
    if trips.lost_bytes_share > (0 if is_compared else _LOST_ALONE):
        title = f"Drops or changes {percent(trips.lost_bytes_share)} of the text"
        if trips.lost_line_breaks_share:
            title += f" and {percent(trips.lost_line_breaks_share)} of its line breaks"
        detail = (
            "Bytes per token counts all the text that went in, so it is no fair match for a "
            "tokenizer that keeps everything. Its checks below show what is lost."
        )
        yield Finding("lost-text", name, f"{title}, which flatters its bytes per token", detail)
    if figures.parity and len(figures.parity.relative) < len(figures.parity.tokens):
        yield _lost_languages(name, figures.parity)
    if limited := {group: each for group, each in figures.by_group.items() if _is_limited(each)}:
        yield Finding("pattern", name, "The split pattern limits the gain", _explain(limited))
    if trips.different:
        rows = trips.identical + trips.normalized + trips.different
        detail = f"{trips.different:,} of {rows:,} rows decode to other text. See the round trips."
        yield Finding("round-trip", name, "Some text does not come back", detail)
    if figures.period_first_share > _PERIOD_FIRST:
        detail = (
            f"{figures.period_first_share:.0%} of rows do, and a model will learn that. Check how "
            "the corpus was cut into records or sentences."
        )
        yield Finding("first-token", name, "Many rows start with a full stop", detail)
    if usage.partial.share_of_text > _PARTIAL:
        detail = (
            f"{usage.partial.share_of_text:.0%} of the text's tokens are only part of a character. "
            "Extend the vocabulary on this text, or give its script more weight."
        )
        yield Finding("partial", name, "Characters are spelled in bytes", detail)
    # A small text leaves tokens unused by chance.
    is_large_enough = basis.usage == "exact" and usage.tokens > 1000 * figures.vocab_size
    if is_large_enough and usage.unused.size > _UNUSED * figures.vocab_size:
        detail = f"{usage.unused.size:,} tokens never occur, so this corpus will not train them."
        yield Finding("unused", name, "Much of the vocabulary is unused", detail)


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}".replace(".0%", "%")


def _lost_languages(name: str, parity: Parity) -> Finding:
    shares = parity.lost_shares
    lost = sorted(shares.keys() - parity.relative.keys(), key=lambda each: (-shares[each], each))
    worst = ", ".join(f"{each} {percent(shares[each])}" for each in lost[:_GROUPS_NAMED])
    detail = (
        "One unknown token can stand for many words, so they would look cheap. They are left out of "
        f"its costs and its Gini coefficient. The highest shares of unknown tokens: {worst}."
    )
    title = f"Cannot spell {len(lost):,} of the {len(shares):,} parallel languages"
    return Finding("lost-language", name, title, detail)


def _is_limited(figures: Compression) -> bool:
    """Tell whether words are cut at their vowel signs, and nearly every piece is one token."""
    return (figures.cut_at_marks or 0) > _CUT_AT_MARKS and (
        (figures.tokens_per_word or 0) < _NEAR_THE_LIMIT * (figures.pieces_per_word or 0)
    )


def _explain(limited: dict[str, Compression]) -> str:
    (largest, figures), *_ = limited.items()
    others = [group for group in limited if group and group != largest][:_GROUPS_NAMED]
    subject = f"In {largest}, the average word" if largest else "The average word"
    return (
        "It cuts words at every vowel sign or other combining mark, and no token can cross a cut. "
        f"{subject} falls into {figures.pieces_per_word:.2f} pieces and takes "
        f"{figures.tokens_per_word:.2f} tokens, so more merges can gain little. "
        + (f"The same holds for {', '.join(others)}. " if others else "")
        + "A new tokenizer trained with --pattern lossless keeps such words whole."
    )
