"""The sentence splitter in plain Python. It shares only its tables with the real one."""

import dataclasses
import itertools
import re
import statistics

from beamtok.kernels import punctuation as p
from beamtok.tokenizers.sentences import character_kinds, word_roles

KINDS = character_kinds().tolist()
ROLES = word_roles()


@dataclasses.dataclass
class Piece:
    start: int
    end: int
    text: str
    closed: bool  # It ends a sentence.
    breaks: int  # Line breaks after it: 0, 1, or 2 at the end of a paragraph.
    width: int = 0  # Of its line, up to its end.

    @property
    def is_open(self) -> bool:
        return self.breaks == 1 and not self.closed


def split_group(documents: list[str]) -> list[list[str]]:
    """Return the sentences of each of some documents that share a layout."""
    pieces = [cut(document) for document in documents]
    width = wrap_width(list(itertools.chain(*pieces)))
    result = []
    for document, own in zip(documents, pieces, strict=True):
        spans = []
        for previous, piece in itertools.pairwise([None, *own]):
            if width and previous and previous.is_open and runs_on(previous, piece, width):
                spans[-1][1] = piece.end
            else:
                spans.append([piece.start, piece.end])
        result.append([document[start:end] for start, end in spans])
    return result


def kind(text: str, index: int = 0) -> int:
    return KINDS[min(ord(text[index]), p.LAST_CHARACTER)] if index < len(text) else p.BREAK


def leading(text: str, kinds: int) -> str:
    return "".join(itertools.takewhile(lambda character: kind(character) & kinds, text))


def trailing(text: str, kinds: int) -> str:
    return leading(text[::-1], kinds)[::-1]


def within_reach(text: str) -> str:
    """Keep the characters that start in the first LONGEST_WORD bytes."""
    near = text[: p.LONGEST_WORD]
    return "".join(c for i, c in enumerate(near) if len(near[:i].encode()) < p.LONGEST_WORD)


def cut(text: str) -> list[Piece]:
    pieces = []
    line_start = start = index = len(leading(text, p.WHITE))
    while start < len(text):
        if not kind(text, index) & (p.STOP | p.BREAK):
            index += 1
            continue
        tail = read_tail(text[index:]) if kind(text, index) & p.STOP else ""
        end = index + len(tail) if tail else index - len(trailing(text[start:index], p.SPACE))
        gap = leading(text[end:], p.WHITE)
        following = end + len(gap)
        lines = gap.replace("\r\n", "\n").replace("\u2029", "\n\n")
        breaks = min(2, sum(kind(c) == p.BREAK for c in lines)) if following < len(text) else 2
        closed = bool(tail) and (
            breaks == 2 or ends_sentence(text[start:index], tail, gap, text[following:])
        )
        if closed or breaks:
            pieces.append(Piece(start, end, text[start:end], closed, breaks, end - line_start))
            start = following
            line_start = following if breaks else line_start
        index = following
    return pieces


def stop_kinds(tail: str) -> int:
    kinds = p.SURE_STOP if tail.count("፡") > 1 else 0
    for character in tail:
        kinds |= kind(character) if kind(character) & p.STOP else 0
    return kinds


def read_tail(text: str) -> str:
    end = 0
    while True:
        rest = text[end:]
        spaced = bool(kind(rest) & p.SPACE)
        this, beyond = kind(rest, spaced), kind(rest, spaced + 1)
        is_sure = stop_kinds(text[:end]) & p.SURE_STOP
        may_open = this & p.OPENER and not this & p.TRAILER
        if this & p.DIGIT or rest.startswith("["):
            number = leading(rest[1:], p.DIGIT | p.SPACE)
            closer = rest[1 + len(number) :][:1]
            if not (number and closer == "]" if rest[0] == "[" else is_sure and closer == "॥"):
                return text[:end]
            end += len(number) + 2
        elif (
            not this & (p.STOP | p.CLOSER | p.TRAILER)
            or (spaced and (beyond & p.ALPHANUMERIC or (may_open and not beyond & p.BREAK)))
            or (is_sure and may_open and not rest[spaced].isascii())
        ):
            return text[:end]
        else:
            end += spaced + 1


def last_word(text: str) -> str:
    backwards = within_reach(text[::-1])
    shape = "".join(
        "w" if kind(c) & p.ALPHANUMERIC else "j" if c in ".'’" else " " for c in backwards
    )
    match = re.match("w+(jw+)*", shape)
    return backwards[: match.end()][::-1] if match else ""


def ends_sentence(before: str, tail: str, gap: str, after: str) -> bool:
    if not before or kind(after) & (p.PAUSE | p.STOP):
        return False
    kinds = stop_kinds(tail)
    stops = "".join(c for c in tail if kind(c) & p.STOP)
    bare = re.sub(r"\[.*?]", "", tail)
    enclosed = any(kind(c) & (p.CLOSER | p.TRAILER) for c in bare)
    exclaims = bool(kinds & (p.QUESTION | p.EXCLAMATION))
    if not gap:
        if not kinds & p.SURE_STOP:
            return exclaims and not enclosed and kind(after) == p.WIDE
        if enclosed:
            return after[0] not in "とっ"
        return not (tail[0] == "．" and kind(after) & p.DIGIT)

    near = within_reach(after)
    lead_in = leading(near, p.OPENER | p.DASH | p.SPACE)
    next_kind = kind(after, len(lead_in))
    next_word = leading(near[len(lead_in) :], p.LETTER | p.MARK)
    is_initial = len(next_word.encode()) == 1 and after.startswith(f"{lead_in}{next_word}.")
    next_roles = 0 if is_initial else ROLES.get(next_word, 0)

    word = last_word(before)
    roles = ROLES.get(word, 0)
    signs = [kind(c) for c in word if kind(c) & p.ALPHANUMERIC]
    longest = max(sum(kind(c) & (p.LETTER | p.DIGIT) > 0 for c in part) for part in word.split("."))
    is_number = bool(word) and all(sign & p.DIGIT for sign in signs)
    is_short_form = roles & p.ABBREVIATION or (
        not roles & p.PLAIN
        and 0 < longest <= (2 if "." in word else 1)
        and not any(sign & (p.DIGIT | p.WIDE) for sign in signs)
    )

    if enclosed and next_kind & p.CASELESS and next_roles & p.QUOTATIVE:
        return False
    if kinds & p.SURE_STOP:
        return True
    if enclosed and before[-1] in "([":
        return False
    if next_kind & p.LOWER:
        if enclosed or lead_in:
            return False
        if stops != ".":
            return bool(kinds & p.QUESTION) or (kinds == p.EXCLAMATION and len(stops) > 1)
        is_whole = longest > 3 or not word or roles & p.PLAIN
        return bool(is_whole and not is_short_form and not roles & p.TITLE)
    if stops != ".":
        return exclaims or enclosed or bool(next_kind & p.UPPER)
    if not enclosed:
        is_letter = longest == 1 and "." not in word and any(s & (p.LOWER | p.UPPER) for s in signs)
        is_roman = all(sign & p.ROMAN for sign in signs)
        if (
            roles & p.TITLE
            or (roles & p.BEFORE_NUMBER and next_kind & p.DIGIT)
            or (word == before and (longest <= 3 if is_number else is_letter or is_roman))
            or (is_number and longest <= 2 and next_roles & p.AFTER_ORDINAL)
        ):
            return False
    if is_short_form:
        is_set_off = enclosed or (lead_in and kind(after) & p.CLOSER)
        return bool(next_kind & p.UPPER and (is_set_off or next_roles & p.STARTER))
    return True


def wrap_width(pieces: list[Piece]) -> int:
    """Return the width that the text is wrapped at, or 0 if it is not."""
    open_widths = [piece.width for piece in pieces if piece.is_open]
    width = statistics.median_high(open_widths or [0])
    if not 16 <= width <= 160:
        return 0

    def fit(least: float, most: float) -> tuple[list[tuple[Piece, Piece]], int]:
        full = [(a, b) for a, b in after_open if least <= min(a.width, 161) <= most]
        too_wide = [x for x in pieces if x.breaks and not x.is_open and min(x.width, 161) > most]
        return full, len(after_open) - len(full) + len(too_wide)

    after_open = [(a, b) for a, b in itertools.pairwise(pieces) if a.is_open]
    slack = 6 + width // 8
    full, misfits = fit(width - slack, width + slack)
    roughly_full, rough_misfits = fit(2 * width / 3, 5 * width / 3)
    stops = sum(b.closed and b.breaks != 1 for _, b in after_open)
    closed = sum(piece.closed and piece.breaks == 1 for piece in pieces)
    continued = sum(reads_on(a.text, b.text) for a, b in full)
    is_prose = stops >= 20 and 4 * stops >= len(roughly_full)
    is_even = len(full) >= 2 * misfits or (is_prose and len(roughly_full) >= 7 * rough_misfits)
    is_wrapped = is_even and closed <= 2 * len(full) and len(full) <= min(2 * continued, 12 * stops)
    return width if is_wrapped else 0


def reads_on(line: str, next_line: str) -> bool:
    before, after = kind(line[-1]), kind(next_line)
    if before & p.STOP:
        return not after & p.LOWER
    return bool(
        after & (p.LOWER | p.CASELESS | p.WIDE)
        or before & p.PAUSE
        or before & after & p.UPPER
        or ROLES.get(trailing(line, p.LETTER | p.MARK), 0) & p.LINK
    )


def runs_on(line: Piece, following: Piece, width: int) -> bool:
    text = following.text
    if line.text[-1] in "{}" or text[0] in "{}":
        return False
    number = leading(text, p.DIGIT)
    is_numbered = 0 < len(number.encode()) <= 2 and text[len(number) :].startswith((".", ")"))
    if (is_numbered or kind(text) & p.BULLET) and kind(text, len(number) + 1) & p.SPACE:
        return False
    word = list(itertools.takewhile(lambda c: not kind(c) & (p.WHITE | p.WIDE), text))
    return line.width + 1 + len(word) >= width * (0.5 if kind(text) & p.LOWER else 0.75)
