"""Numbers and notes beside a stop: ordinals, which own their period, and citations after one."""

from beamtok.kernels import punctuation as p
from beamtok.kernels.intrinsics import at
from beamtok.kernels.jit import step
from beamtok.kernels.punctuation import Text, kind_at, kind_before, roles_of, skip, skip_back
from beamtok.kernels.utf8 import read_character

LONGEST_CITATION = 96  # In bytes, between the brackets.
_LEFT_BRACKET, _RIGHT_BRACKET, _COLON, _DOT, _SLASH, _SPACE, _E, _N, _I = b"[]:./ enI"
_DOUBLE_DANDA = ord("॥")


@step
def skip_citation(text: Text, position: int, end: int) -> int:
    """Return the end of the "[12]", " [citation needed]" or ":34-56" here, or else `position`."""
    if position + 1 >= end:
        return position
    if text.bytes[at(position)] == _COLON:
        return _skip_pages(text, position, end)
    is_spaced = text.bytes[at(position)] == _SPACE
    inside = position + (2 if is_spaced else 1)
    if text.bytes[at(inside - 1)] != _LEFT_BRACKET:
        return position
    close, kinds = inside, 0
    while close < end and close - inside < LONGEST_CITATION:
        if (text.bytes[at(close)] == _RIGHT_BRACKET) | (text.bytes[at(close)] == _LEFT_BRACKET):
            break
        kind, close = kind_at(text, close, end)
        kinds |= kind
    if not inside < close < end or text.bytes[at(close)] != _RIGHT_BRACKET or kinds & p.BREAK:
        return position
    if is_spaced:  # It may be a sentence itself, or open one: "[The] rest", "[3] shows".
        kind, after = kind_at(text, close + 1, end)
        is_apart = kind & (p.SPACE | p.BREAK) != 0 or text.bytes[at(close + 1)] == _LEFT_BRACKET
        goes_on = kind & p.SPACE != 0 and kind_at(text, after, end)[0] & p.LOWER != 0
        if kinds & p.STOP or kind_at(text, inside, end)[0] & p.UPPER or goes_on or not is_apart:
            return position
    return close + 1


@step
def _skip_pages(text: Text, position: int, end: int) -> int:
    """Take in groups of digits, each after a colon, a dash or a comma."""
    while position < end:
        kind, digits = kind_at(text, position, end)
        if not kind & (p.DASH | p.PAUSE) and text.bytes[at(position)] != _COLON:
            break
        after = skip(text, digits, end, p.DIGIT)
        if after == digits:
            break
        position = after
    return position


@step
def skip_verse_number(text: Text, position: int, end: int) -> int:
    """Return the end of the "12 ॥" at `position`, or else 0."""
    last = skip(text, position, end, p.DIGIT | p.SPACE)
    if last < end:
        character, length = read_character(text.bytes, last)
        if character == _DOUBLE_DANDA:
            return last + length
    return 0


@step
def word_before(text: Text, start: int, position: int) -> tuple[int, int]:
    """Return the bounds of the letters that only spaces part from `position`. There may be none."""
    limit = position - p.LONGEST_WORD if position - p.LONGEST_WORD > start else start
    word_end = skip_back(text, position, limit, p.SPACE)
    return skip_back(text, word_end, limit, p.LETTER | p.MARK), word_end


@step
def is_ordinal(
    text: Text, start: int, number: int, following: int, end: int, next_roles: int
) -> bool:
    """Judge a short number and its period by the words around them, in a line from `start` on."""
    if next_roles & p.AFTER_ORDINAL or _is_month_and_year(text, following, end):
        return True
    if next_roles & p.STARTER:
        return False
    first, last = word_before(text, start, number)
    earlier_first, earlier_last = word_before(text, start, first)
    if roles_of(text, first, last) & p.BEFORE_ORDINAL:  # "das 3.", but not "I am 3."
        return not (earlier_last - earlier_first == 1 and text.bytes[at(earlier_first)] == _I)
    if first < last:
        if not kind_at(text, first, last)[0] & p.LOWER:
            return False
        ending = last - 1 - (text.bytes[at(last - 1)] == _N and last - first > 1)
        has_article = roles_of(text, earlier_first, earlier_last) & p.BEFORE_ORDINAL != 0
        if has_article and text.bytes[at(ending)] == _E:  # "im neuen 3."
            return True
        last = earlier_last
    elif last > start:
        kind, before = kind_before(text, last)
        if kind & (p.DASH | p.PAUSE) or text.bytes[at(before)] == _SLASH:
            last = before
    # It goes on with a series: "2. und 3.", "2./3.".
    is_after_period = last - 1 > start and text.bytes[at(last - 1)] == _DOT
    return is_after_period and kind_before(text, last - 1)[0] & p.DIGIT != 0


@step
def _is_month_and_year(text: Text, position: int, end: int) -> bool:
    """Is it like the "10. 1990" of "3. 10. 1990"?"""
    dot = skip(text, position, position + 2 if position + 2 < end else end, p.DIGIT)
    if dot == position or dot + 2 >= end:
        return False
    is_closed = text.bytes[at(dot)] == _DOT and text.bytes[at(dot + 1)] == _SPACE
    return is_closed and kind_at(text, dot + 2, end)[0] & p.DIGIT != 0
