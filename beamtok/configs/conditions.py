"""The conditions of `--where`, such as `score >= 3`. They are parsed, and never run as code."""

import calendar
import datetime
import functools
import re
from typing import Literal, NamedTuple

from beamtok.errors import UsageError

Kind = Literal["text", "number", "truth", "time", "length"]  # What a field is compared as.
Period = tuple[datetime.datetime, datetime.datetime]  # Its first and last microsecond, in UTC.
Value = str | float | bool | Period

ORDERINGS = ("<", "<=", ">", ">=")
_QUOTED = r"""'[^']*'|"[^"]*\""""
_CONDITION = re.compile(
    rf"""\s*(?: (?:len|length)\(\s*(?P<measured>{_QUOTED}|[^\s()]+)\s*\)
              | (?P<field>{_QUOTED}|[^\s<>=!()]+) )
        (?: \s*(?P<sign>[<>=!]=|[<>=])\s* | \s+(?P<negated>not\s+)?(?P<word>in|contains|matches)\b\s* )
        (?P<value>.+?)(?P<or_missing>\s+or\s+missing)?\s*""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_TIME = re.compile(
    r"\d{4}-\d\d(?P<day>-\d\d(?P<minute>[T ]\d\d:\d\d(?P<second>:\d\d(?P<less>\.\d+)?)?"
    r"(?:Z|[-+]\d\d(?::?\d\d)?)?)?)?"
)
_SECONDS_IN = {"less": 1e-6, "second": 1, "minute": 60, "day": 86_400}
_WORD = re.compile(rf"""{_TIME.pattern}|{_QUOTED}|[^\s'"<>=‘’“”]+""")
_ITEM = rf"""{_QUOTED}|[^\s'",‘’“”]+"""
_LIST = re.compile(rf"\s*(?:(?:{_ITEM})\s*,\s*)*(?:{_ITEM})[\s,]*")
_NUMBER = re.compile(r"[-+]?(\d+(_\d{3})*\.?\d*|\.\d+)(e[-+]?\d{1,2})?", re.IGNORECASE | re.ASCII)
_LARGEST_EXACT = 2**53
_KINDS: dict[type, Kind] = {str: "text", float: "number", bool: "truth", tuple: "time"}


class Condition(NamedTuple):
    given: str
    path: str
    kind: Kind
    operator: str  # One of ORDERINGS, "in", "contains" or "matches". == is "in" with one value.
    values: tuple[Value, ...]  # All of one type.
    negated: bool
    keeps_missing: bool


@functools.cache
def parse_condition(given: str) -> Condition:
    if not (match := _CONDITION.fullmatch(given)):
        raise _refusal(
            given,
            "write FIELD OP VALUE in quotes, such as 'score >= 3'. OP is ==, !=, <, <=, >, >=, in, "
            "contains or matches",
        )
    operator = (match["sign"] or match["word"]).lower()
    words = _words(given, match["value"], is_list=operator == "in")
    values = _values(given, words, operator)
    if match["measured"] and not isinstance(values[0], float):
        raise _refusal(given, "compare a length with a plain number, such as 1000")
    negated = operator == "!=" or bool(match["negated"])
    return Condition(
        given,
        path=_unquoted(match["measured"] or match["field"]),
        kind="length" if match["measured"] else _KINDS[type(values[0])],
        operator="in" if operator in ("=", "==", "!=") else operator,
        values=values,
        negated=negated,
        keeps_missing=negated or bool(match["or_missing"]),
    )


def parse_period(text: str) -> Period | None:
    """Return the month, day, minute or second that an ISO time names. Without a zone it is in UTC."""
    if not (match := _TIME.fullmatch(text)):
        return None
    try:
        start = datetime.datetime.fromisoformat(text if match["day"] else f"{text}-01")
        month = 86_400 * calendar.monthrange(start.year, start.month)[1]
        seconds = next((_SECONDS_IN[unit] for unit in _SECONDS_IN if match[unit]), month)
        start = start.replace(tzinfo=None) - (start.utcoffset() or datetime.timedelta())
        return start, start + (datetime.timedelta(seconds=seconds) - datetime.timedelta.resolution)
    except ValueError, OverflowError:
        return None


def _words(given: str, text: str, is_list: bool) -> list[str]:
    items = text[1:-1] if text[0] + text[-1] in ("[]", "()", "{}") else text
    if is_list and _LIST.fullmatch(items):
        return re.findall(_ITEM, items)
    if not is_list and _WORD.fullmatch(text):
        return [text]
    raise _refusal(
        given,
        "give --where once for each condition, put straight quotes round a value that has spaces, "
        "and write alternatives as 'lang in en, de'",
    )


def _values(given: str, words: list[str], operator: str) -> tuple[Value, ...]:
    texts = tuple(map(_unquoted, words))
    if operator in ("contains", "matches"):
        return texts
    if all(map(_NUMBER.fullmatch, words)):
        if any(word.isdecimal() and int(word[:20]) > _LARGEST_EXACT for word in words):
            raise _refusal(given, "so long a number would be rounded. Put it in quotes")
        return tuple(map(float, words))
    periods = tuple(filter(None, map(parse_period, texts)))
    is_bare_ordering = operator in ORDERINGS and words[0] == texts[0]
    # 2023-06 may also be the name of a crawl or a version.
    if len(periods) == len(texts) and (is_bare_ordering or min(map(len, texts)) > len("2023-06")):
        return periods
    if is_bare_ordering:
        raise _refusal(given, f"{words[0]} is not a number or a date. To compare text, quote it")
    if all(word.lower() in ("true", "false") for word in words):
        return tuple(word.lower() == "true" for word in words)
    if any(word in ("null", "NULL", "None", "missing") for word in words):
        raise _refusal(given, "to keep only records that have a field, write 'len(FIELD) > 0'")
    if any(word == text and "," in word for word, text in zip(words, texts, strict=True)):
        raise _refusal(given, "write alternatives as 'lang in en, de', or quote the value")
    return texts


def _unquoted(word: str) -> str:
    return word[1:-1] if re.fullmatch(_QUOTED, word) else word


def _refusal(given: str, remedy: str) -> UsageError:
    return UsageError(f"Cannot use --where {given!r}: {remedy}.")
