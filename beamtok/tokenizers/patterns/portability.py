"""Writing a pattern so that `regex` and Hugging Face's engine, Oniguruma, read it alike."""

import contextlib
import itertools

import regex

from beamtok.tokenizers.patterns.parser import TOKEN

_WORD = r"\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\u200c\u200d"
_REWRITTEN = {
    "^": r"\A",
    "$": r"(?=\n?\z)",
    r"\Z": r"\z",
    r"\w": f"[{_WORD}]",
    r"\W": f"[^{_WORD}]",
    r"\b": f"(?:(?<=[{_WORD}])(?![{_WORD}])|(?<![{_WORD}])(?=[{_WORD}]))",
}
_SHARED = {"|", ")", r"\A", r"\z"}
_LOOKAROUNDS = ("(?=", "(?!", "(?<=", "(?<!")
# The engines fold "i" differently, and only Oniguruma finds "ss", "st" or "f..." in a ligature.
_SHARED_CASELESS = regex.compile(r"\(\?i:(?:(?![sS][sStT]|[fFiI])[a-zA-Z'’| \[\]])*\)")
_CLASS_ITEM = regex.compile(r"\\[pP]\{[^}]*\}|\\[pP].|\\x..|\\U.{8}|\\.|&&|.", regex.DOTALL)
_SHARED_ITEM = regex.compile(r"\\[sSdDtnrfvu]|\\\W|[^\[\\]")
_SET_ITEM = regex.compile(r"\\[pPsSdDwW]")
_SHARED_PROPERTIES = ("Alphabetic", "White_Space")


class _Differs(Exception):
    """The engines may read this part of a pattern differently."""


def portable(pattern: str) -> str | None:
    """Return a pattern that means the same in both engines, or None if we know of none."""
    try:
        return "".join(_portable_parts(pattern))
    except _Differs:
        return None


def is_portable(pattern: str) -> bool:
    return portable(pattern) == pattern


def made_portable(pattern: str) -> str:
    """Leave a pattern that cannot be made so as it is."""
    return portable(pattern) or pattern


def _portable_parts(pattern: str) -> list[str]:
    parts: list[str] = []
    open_groups: list[str] = []
    after_character = after_assertion = False
    for token in TOKEN.finditer(pattern):
        text = token[0]
        if text in _REWRITTEN:
            parts.append(_REWRITTEN[text])
        elif token["character"]:
            parts.append(_portable_character(text))
        elif token["repeat"] and not after_assertion:
            parts[-1:] = [_portable_repeat("".join(parts[-1:]), text, after_character)]
        elif token["open"] and ("i" not in text or _SHARED_CASELESS.match(pattern, token.start())):
            open_groups.append(text)
            parts.append(text)
        elif text in _SHARED:
            parts.append(text)
        else:
            raise _Differs
        after_character = bool(token["character"])
        if text == ")" and open_groups:
            after_assertion = open_groups.pop() in _LOOKAROUNDS
        else:
            after_assertion = bool(token["other"])
    return parts


def _portable_repeat(last_part: str, repeat: str, is_character: bool) -> str:
    if regex.fullmatch(r"\{.*\}\+", repeat):  # Oniguruma reads this as two repeats.
        if not is_character:
            raise _Differs
        return f"(?>{last_part}{repeat[:-1]})"
    if regex.fullmatch(r"\{\d+\}\?", repeat):  # And this as an optional one.
        return last_part + repeat[:-1]
    return last_part + repeat


def _portable_character(expression: str) -> str:
    opening = "[" if expression.startswith("[") else ""
    items = _CLASS_ITEM.findall(expression.removeprefix(opening))
    for pair in itertools.pairwise(items[:-2] if items[-2:] == ["-", "]"] else items):
        if _SET_ITEM.match(pair[0]) and pair[1] == "-":  # Oniguruma refuses a range from a set.
            raise _Differs
    return opening + "".join(map(_portable_item, items))


def _portable_item(item: str) -> str:
    if item == r"\w":
        return _WORD
    if item.startswith(r"\x"):
        return rf"\u00{item[2:]}"
    if item.startswith(r"\U"):
        return regex.escape(chr(int(item[2:], 16)))
    if item.startswith((r"\p", r"\P")) and _is_shared_property(name := item[2:].strip("{}")):
        return f"{item[:2]}{{{name}}}"
    if not _SHARED_ITEM.fullmatch(item):
        raise _Differs
    return item


def _is_shared_property(name: str) -> bool:
    """General categories and scripts agree. Names such as Word and XDigit do not."""
    for kind in ("gc", "sc"):
        with contextlib.suppress(regex.error):
            regex.compile(rf"\p{{{kind}={name}}}")
            return name.isidentifier()
    return name in _SHARED_PROPERTIES
