"""Writing a pattern so that `regex` and Hugging Face's engine, Oniguruma, read it alike."""

import regex

from beamtok.tokenizers.pattern import TOKEN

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
_CLASS_ITEM = regex.compile(r"\\[pP]\{[^}]*\}|\\[pP].|\\x..|\\U.{8}|\\.|&&|.", regex.DOTALL)
_SHARED_ITEM = regex.compile(r"\\[pP]\{\w+\}|\\[sSdDtnrfvu]|\\\W|[^\[\\]")


def portable(pattern: str) -> str | None:
    """Return a pattern that means the same in both engines, or None if we know of none."""
    parts: list[str] = []
    after_character = False
    for token in TOKEN.finditer(pattern):
        text: str | None = token[0]
        if token[0] in _REWRITTEN:
            text = _REWRITTEN[token[0]]
        elif token["character"]:
            text = _portable_character(token[0])
        elif regex.fullmatch(r"\{.*\}\+", token[0]):  # Oniguruma reads this as two repeats.
            text = f"(?>{parts.pop()}{token[0][:-1]})" if after_character else None
        elif regex.fullmatch(r"\{\d+\}\?", token[0]):  # And this as an optional one.
            text = token[0][:-1]
        elif (token["other"] and token[0] not in _SHARED) or (token[0] == "(?i)" and parts):
            text = None
        if text is None:
            return None
        parts.append(text)
        after_character = bool(token["character"])
    return "".join(parts)


def _portable_character(expression: str) -> str | None:
    opening, items = expression[: expression.startswith("[")], []
    for item in _CLASS_ITEM.findall(expression[len(opening) :]):
        if item == r"\w":
            item = _WORD
        elif item.startswith(r"\x"):
            item = rf"\u00{item[2:]}"
        elif item.startswith(r"\U"):
            item = regex.escape(chr(int(item[2:], 16)))
        elif regex.fullmatch(r"\\[pP]\w", item):
            item = f"{item[:2]}{{{item[2]}}}"
        elif not _SHARED_ITEM.fullmatch(item):
            return None
        items.append(item)
    return opening + "".join(items)
