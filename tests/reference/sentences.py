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


def split_text(document: str) -> list[str]:
    pieces = cut(document)
    passages = into_passages(pieces)
    margins = {
        piece.start: margin
        for passage, margin in zip(passages, find_margins(pieces, passages), strict=True)
        for piece in passage
    }
    spans = []
    for previous, piece in itertools.pairwise([None, *pieces]):
        margin = previous and previous.is_open and margins[previous.start]
        if margin and runs_on(previous, piece, margin):
            spans[-1][1] = piece.end
        else:
            spans.append([piece.start, piece.end])
    return [document[start:end] for start, end in spans]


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
        tail, bare = read_tail(text[index:]) if kind(text, index) & p.STOP else ("", "")
        end = index + len(tail) if tail else index - len(trailing(text[start:index], p.SPACE))
        gap = leading(text[end:], p.WHITE)
        following = end + len(gap)
        lines = gap.replace("\r\n", "\n").replace("\u2029", "\n\n")
        breaks = min(2, sum(kind(c) == p.BREAK for c in lines)) if following < len(text) else 2
        closed = bool(tail) and (
            breaks == 2
            or ends_sentence(text[start:index], bare, bare != tail, gap, text[following:])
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


def shape(text: str) -> str:
    """Write every digit as 0 and every dash or comma as a hyphen."""
    signs = [(p.DIGIT, "0"), (p.DASH | p.PAUSE, "-")]
    return "".join(next((sign for kinds, sign in signs if kind(c) & kinds), c) for c in text)


def citation(text: str) -> str:
    if text.startswith(":"):
        pages = re.match("([-:]0+)*", shape(text))
        return text[: pages.end()]
    match = re.match(r"( ?)\[([^][]+)]", text)
    if not match:
        return ""
    inside, after = match[2], text[match.end() :]
    if len(inside[:-1].encode()) >= 96 or any(kind(c) & p.BREAK for c in inside):
        return ""
    stands_alone = (
        not any(kind(c) & p.STOP for c in inside)
        and not kind(inside) & p.UPPER
        and (kind(after) & p.WHITE or after.startswith("["))
        and not (kind(after) & p.SPACE and kind(after, 1) & p.LOWER)
    )
    return match[0] if stands_alone or not match[1] else ""


def read_tail(text: str) -> tuple[str, str]:
    """Return the tail, and the same without its citations."""
    end, bare = 0, ""
    while True:
        rest = text[end:]
        if bare and (cited := citation(rest)):
            end += len(cited)
            continue
        spaced = bool(kind(rest) & p.SPACE)
        this, beyond = kind(rest, spaced), kind(rest, spaced + 1)
        is_sure = stop_kinds(bare) & p.SURE_STOP
        may_open = this & p.OPENER and not this & p.TRAILER
        length = spaced + 1
        if this & p.DIGIT:
            length = len(leading(rest, p.DIGIT | p.SPACE)) + 1
            if not (is_sure and rest[:length].endswith("॥")):
                return text[:end], bare
        elif (
            not this & (p.STOP | p.CLOSER | p.TRAILER)
            or (spaced and (beyond & p.ALPHANUMERIC or (may_open and not beyond & p.BREAK)))
            or (is_sure and may_open and not rest[spaced].isascii())
        ):
            return text[:end], bare
        end, bare = end + length, bare + rest[:length]


def word_before(text: str) -> tuple[str, str, str]:
    """Divide a text into all but its last letters, those letters, and the spaces after them."""
    near = within_reach(text[::-1])[::-1]
    spaces = trailing(near, p.SPACE)
    word = trailing(near.removesuffix(spaces), p.LETTER | p.MARK)
    return text.removesuffix(word + spaces), word, spaces


def is_ordinal(before: str, after: str, next_roles: int) -> bool:
    month = leading(after, p.DIGIT)
    is_date = month and len(month[:-1].encode()) < 2 and shape(after[len(month) :][:3]) == ". 0"
    if next_roles & p.AFTER_ORDINAL or is_date:
        return True
    if next_roles & p.STARTER:
        return False
    rest, word, _ = word_before(before)
    further, earlier, _ = word_before(rest)
    if ROLES.get(word, 0) & p.BEFORE_ORDINAL:
        return earlier != "I"
    if not word:
        return bool(re.search(r"0\.[-/]?\Z", shape(rest[-3:])))
    is_adjective = ROLES.get(earlier, 0) & p.BEFORE_ORDINAL and word.endswith(("e", "en"))
    return bool(kind(word) & p.LOWER and (is_adjective or shape((further + earlier)[-2:]) == "0."))


def last_word(text: str) -> str:
    backwards = within_reach(text[::-1])
    outline = "".join(
        "w" if kind(c) & p.ALPHANUMERIC else "j" if c in ".'’" else " " for c in backwards
    )
    match = re.match("w+(jw+)*", outline)
    return backwards[: match.end()][::-1] if match else ""


def ends_sentence(before: str, tail: str, cited: bool, gap: str, after: str) -> bool:
    if not before or kind(after) & (p.PAUSE | p.STOP):
        return False
    kinds = stop_kinds(tail)
    stops = "".join(c for c in tail if kind(c) & p.STOP)
    enclosed = any(kind(c) & (p.CLOSER | p.TRAILER) for c in tail)
    exclaims = bool(kinds & (p.QUESTION | p.EXCLAMATION))
    if not gap and not (cited and kind(after) & p.UPPER):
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
    is_roman = bool(word) and all(sign & p.ROMAN for sign in signs)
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
        if enclosed or cited or lead_in:
            return False
        if stops != ".":
            return bool(kinds & p.QUESTION) or (kinds == p.EXCLAMATION and len(stops) > 1)
        if (is_number or is_roman) and longest > 3:
            link = word_before(before.removesuffix(word))[1]
            return bool(ROLES.get(link, 0) & p.LINK and len(link.encode()) > 1)
        is_whole = longest > 3 or not word or roles & p.PLAIN
        return bool(is_whole and not is_short_form and not roles & p.TITLE)
    if stops != ".":
        return exclaims or enclosed or bool(next_kind & p.UPPER)
    if not enclosed:
        is_letter = longest == 1 and "." not in word and any(s & (p.LOWER | p.UPPER) for s in signs)
        may_be_ordinal = is_roman or (is_number and longest <= 3)
        if (
            roles & p.TITLE
            or (roles & p.BEFORE_NUMBER and next_kind & p.DIGIT)
            or (word == before and (longest <= 3 if is_number else is_letter or is_roman))
            or (may_be_ordinal and is_ordinal(before.removesuffix(word), after, next_roles))
        ):
            return False
    if is_short_form:
        is_set_off = enclosed or (lead_in and kind(after) & p.CLOSER)
        return bool(next_kind & p.UPPER and (is_set_off or next_roles & p.STARTER))
    return True


def count_breaks(passage: list[Piece]) -> int:
    return sum(piece.breaks == 1 for piece in passage)


def into_passages(pieces: list[Piece]) -> list[list[Piece]]:
    passages = [[]]
    for piece in pieces:
        passages[-1].append(piece)
        passage, breaks = passages[-1], count_breaks(passages[-1])
        if piece.breaks == 2 or (piece.breaks and piece.closed and breaks >= 8):
            passages.append([])
        elif breaks == 32:
            ends = [end for end, each in enumerate(passage, 1) if each.breaks and each.closed]
            end = max(ends, default=len(passage))
            passages[-1:] = passage[:end], passage[end:]
    return list(filter(count_breaks, passages))


def find_margins(pieces: list[Piece], passages: list[list[Piece]]) -> list[int]:
    following = {a.start: b for a, b in itertools.pairwise(pieces)}

    def judge(passage: list[Piece], margin: int) -> tuple[bool, bool]:
        """Is it wrapped at this margin on its own evidence, and is it if its neighbours are?"""
        slack = 6 + margin // 8
        lines = [(min(piece.width, 161), piece.is_open) for piece in passage if piece.breaks]
        opens = sum(is_open for _, is_open in lines)
        full = sum(is_open and abs(width - margin) <= slack for width, is_open in lines)
        misfits = opens - full + sum(width > margin + slack for width, o in lines if not o)
        overlong = sum(width > min(2 * margin, 160) for width, _ in lines)
        closed = sum(piece.closed and piece.breaks == 1 for piece in passage)
        stops = sum(
            a.is_open and b.closed and b.breaks != 1 for a, b in itertools.pairwise(passage)
        )
        continued = sum(reads_on(a.text, following[a.start].text) for a in passage if a.is_open)
        alone = max(2 * misfits, closed / 2) <= full <= 12 * stops and 2 * continued >= opens
        signs = [12 * stops >= opens, opens < 3 or 3 * continued >= opens, 2 * full > opens]
        return alone and 16 <= margin <= 160, 4 * overlong <= opens and sum(signs) >= 2

    def margin_of_side(side: list[tuple[int, int]]) -> int:
        if len(side) == 1 < len(passages):
            return 0
        near = [(min(side[0][0], 3), side[0][1])]
        for other in side[1:]:
            if sum(breaks for breaks, _ in near) < 16:
                near.append(other)
        wrapped = [(breaks, margin) for breaks, margin in near if margin]
        if 2 * sum(breaks for breaks, _ in wrapped) <= sum(breaks for breaks, _ in near):
            return 0
        return max(wrapped, key=lambda each: each[0])[1]

    own = []
    for passage in passages:
        width = statistics.median_high([x.width for x in passage if x.is_open] or [0])
        own.append((count_breaks(passage), width if judge(passage, width)[0] else 0))
    margins = []
    for number, (breaks, margin) in enumerate(own):
        nearby = margin_of_side(own[number::-1]) or margin_of_side(own[number:])
        follows = not nearby or judge(passages[number], nearby)[1]
        margins.append(nearby if follows and (not margin or breaks < 3) else margin)
    return margins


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
    rest = text[len(number) + 1 :]
    next_word = leading(rest.removeprefix(leading(rest, p.SPACE)), p.LETTER)
    is_ordinal = (
        ROLES.get(word_before(line.text)[1], 0) & p.BEFORE_ORDINAL
        or ROLES.get(next_word, 0) & p.AFTER_ORDINAL
    )
    signs = (")",) if is_ordinal else (".", ")")
    is_numbered = 0 < len(number.encode()) <= 2 and text[len(number) :].startswith(signs)
    if (is_numbered or kind(text) & p.BULLET) and kind(text, len(number) + 1) & p.SPACE:
        return False
    word = list(itertools.takewhile(lambda c: not kind(c) & (p.WHITE | p.WIDE), text))
    return line.width + 1 + len(word) >= width * (0.5 if kind(text) & p.LOWER else 0.75)
