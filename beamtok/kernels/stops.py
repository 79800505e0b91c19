"""Whether a stop ends its sentence.

    He said "ask the doctor?!"   (Then he left.)
    ^start           ^word ^stop ^following
                           ---tail

The tail is the stop with any quotes, brackets and citations after it. Beyond the tail and the
white space after it, a rule reads only a word's length in each direction, which keeps the
sentence splitter linear.
"""

from typing import NamedTuple

from beamtok.kernels import punctuation as p
from beamtok.kernels.intrinsics import at
from beamtok.kernels.jit import step
from beamtok.kernels.numbers import is_ordinal, skip_citation, skip_verse_number, word_before
from beamtok.kernels.punctuation import Text, kind_at, kind_before, roles_of, skip
from beamtok.kernels.utf8 import read_character

_LEFT_PARENTHESIS, _LEFT_BRACKET, _DOT = b"([."
_WIDE_PERIOD, _QUOTATIVE_TO, _QUOTATIVE_TTE = map(ord, "．とっ")


class Tail(NamedTuple):
    stop: int
    end: int
    kinds: int  # Of all its stops together.
    stops: int
    enclosed: bool  # Whether it has more than stops, such as a closing quote.
    cited: bool


class Word(NamedTuple):
    start: int
    kinds: int  # Of any of its characters.
    shared_kinds: int  # Of all of its characters.
    longest_part: int  # In letters and digits between periods, not counting marks.


@step
def read_tail(text: Text, stop: int, end: int) -> Tail:
    """Take in further stops, closing quotes and brackets, emoji, citations and verse numbers."""
    position, kinds, stops, enclosed, cited = stop, 0, 0, False, False
    while True:
        after = skip_citation(text, position, end)
        if after > position:
            position, cited = after, True
            continue
        kind, after = kind_at(text, position, end)
        if kind & p.SPACE:  # As in ". . ." and "« Oui. »", but not in ".NET" or "»Ja«".
            kind, after = kind_at(text, after, end)
            if not kind & (p.STOP | p.TRAILER | p.CLOSER | p.DIGIT):
                break
            beyond = kind_at(text, after, end)[0]
            if beyond & p.ALPHANUMERIC and not kind & p.DIGIT:
                break
            if kind & p.OPENER and not kind & p.TRAILER and not beyond & p.BREAK:
                break
        if kind & p.STOP:
            kinds |= kind | (p.SURE_STOP if kinds & kind & p.HALF_STOP else 0)
            stops += 1
        elif kind & p.DIGIT:
            after = skip_verse_number(text, after, end)
            if not after or not kinds & p.SURE_STOP:
                break
        elif kind & (p.CLOSER | p.TRAILER):
            # With no space to go by, “ after 。 opens the next sentence. ASCII quotes still close.
            may_open = (
                kind & (p.OPENER | p.TRAILER) == p.OPENER and text.bytes[at(after - 1)] >= 0x80
            )
            if kinds & p.SURE_STOP and may_open:
                break
            enclosed = True
        else:
            break
        position = after
    return Tail(stop, position, kinds, stops, enclosed, cited)


@step
def ends_sentence(text: Text, start: int, tail: Tail, following: int, end: int) -> bool:
    """Judge a tail in the text from `start` on, within one line. More text begins at `following`."""
    first = kind_at(text, following, end)[0]
    if tail.stop == start or first & (p.PAUSE | p.STOP):
        return False
    if following == tail.end and not (tail.cited and first & p.UPPER):
        return _ends_without_space(text, tail, first)

    reach = following + p.LONGEST_WORD if following + p.LONGEST_WORD < end else end
    next_start = skip(text, following, reach, p.OPENER | p.DASH | p.SPACE)
    next_kind = kind_at(text, next_start, end)[0]
    word = _read_word(text, start, tail.stop)
    is_period = tail.kinds == p.PERIOD and tail.stops == 1
    roles = roles_of(text, word.start, tail.stop)
    is_short_form = is_period and _is_short_form(word, roles)
    is_number = word.shared_kinds & (p.DIGIT | p.ROMAN) != 0

    next_roles = 0
    if is_short_form or is_number or (tail.enclosed and next_kind & p.CASELESS):
        next_end = skip(text, next_start, reach, p.LETTER | p.MARK)
        is_initial = (
            next_end == next_start + 1 and next_end < end and text.bytes[at(next_end)] == _DOT
        )
        next_roles = 0 if is_initial else roles_of(text, next_start, next_end)

    if tail.enclosed and next_roles & p.QUOTATIVE:
        return False
    if tail.kinds & p.SURE_STOP:
        return True
    previous = text.bytes[at(tail.stop - 1)]
    if tail.enclosed and (previous == _LEFT_PARENTHESIS) | (previous == _LEFT_BRACKET):
        return False  # An aside, such as "(!)" or "[...]".
    if next_kind & p.LOWER:
        # Careless writers start sentences in lower case, but not after a quote, a note or a dash.
        if tail.enclosed or tail.cited or next_start > following:
            return False
        if not is_period:
            return tail.kinds & p.QUESTION != 0 or (tail.kinds == p.EXCLAMATION and tail.stops > 1)
        if is_number and word.longest_part > 3:  # Many languages write years as ordinals.
            link_start, link_end = word_before(text, start, word.start)
            is_link = roles_of(text, link_start, link_end) & p.LINK != 0
            return is_link and link_end - link_start > 1  # "a" is also Hungarian's "the".
        # Abbreviations that no list has are mostly short.
        is_whole = word.longest_part > 3 or word.start == tail.stop or roles & p.PLAIN != 0
        return is_whole and not is_short_form and not roles & p.TITLE
    if not is_period:
        trails_off = not tail.kinds & (p.QUESTION | p.EXCLAMATION)
        return not trails_off or tail.enclosed or next_kind & p.UPPER != 0

    if not tail.enclosed:
        if roles & p.TITLE or (roles & p.BEFORE_NUMBER and next_kind & p.DIGIT):
            return False
        if word.start == start and _is_list_number(word):
            return False
        may_be_ordinal = is_number and (word.longest_part <= 3 or word.shared_kinds & p.ROMAN != 0)
        if may_be_ordinal and is_ordinal(text, start, word.start, following, end, next_roles):
            return False
    if is_short_form:
        is_set_off = tail.enclosed or (next_start > following and first & p.CLOSER != 0)
        return next_kind & p.UPPER != 0 and (is_set_off or next_roles & p.STARTER != 0)
    return True


@step
def _ends_without_space(text: Text, tail: Tail, first: int) -> bool:
    """Elsewhere than in CJK text, this is what keeps decimals, URLs and addresses whole."""
    if not tail.kinds & p.SURE_STOP:
        return (
            first & p.WIDE != 0
            and tail.kinds & (p.QUESTION | p.EXCLAMATION) != 0
            and not tail.enclosed
        )
    if tail.enclosed:
        character = read_character(text.bytes, tail.end)[0]
        return character != _QUOTATIVE_TO and character != _QUOTATIVE_TTE
    return not (first & p.DIGIT and read_character(text.bytes, tail.stop)[0] == _WIDE_PERIOD)


@step
def _read_word(text: Text, start: int, stop: int) -> Word:
    """Read the word before a stop, with the periods of "U.S" and the apostrophe of "don't"."""
    position, word_start, kinds, shared_kinds, part, longest_part = stop, stop, 0, -1, 0, 0
    joiner = 0
    while position > start and stop - position < p.LONGEST_WORD:
        kind, position = kind_before(text, position)
        if kind & p.ALPHANUMERIC:
            part = (0 if joiner & p.PERIOD else part) + (kind & p.MARK == 0)
            longest_part = part if part > longest_part else longest_part
            kinds |= kind | joiner
            shared_kinds &= kind
            word_start, joiner = position, 0
        elif kind & (p.PERIOD | p.APOSTROPHE) and kinds and not joiner:
            joiner = kind
        else:
            break
    return Word(word_start, kinds, shared_kinds & kinds, longest_part)


@step
def _is_short_form(word: Word, roles: int) -> bool:
    """Is it an abbreviation that may also end a sentence, an initial, or dotted like "Ph.D"?"""
    if roles & (p.ABBREVIATION | p.PLAIN):
        return roles & p.ABBREVIATION != 0
    longest = 2 if word.kinds & p.PERIOD else 1
    return 0 < word.longest_part <= longest and not word.kinds & (p.DIGIT | p.WIDE)


@step
def _is_list_number(word: Word) -> bool:
    """Is it like "12", "2.1", "IV" or "b"? A year is too long."""
    if word.shared_kinds & p.DIGIT:
        return word.longest_part <= 3
    is_letter = word.longest_part == 1 and word.kinds & (p.LOWER | p.UPPER) != 0
    return word.shared_kinds & p.ROMAN != 0 or (is_letter and not word.kinds & p.PERIOD)
