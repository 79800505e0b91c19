"""Parsing the part of regular expressions that split patterns use into a graph of nodes."""

import dataclasses
from collections.abc import Callable

import regex

# A pattern's tokens. What a character class holds is left to `regex` to say.
TOKEN = regex.compile(
    r"""(?P<character> \[ \^? \]? (?: \[:\^?\w+:\] | \\. | [^\]\\] )* \]
                     | \\[pP] (?: \{ [^}]* \} | \w ) | \\N\{ [^}]* \}
                     | \\x[0-9a-fA-F]{2} | \\u[0-9a-fA-F]{4} | \\U[0-9a-fA-F]{8}
                     | \\[sSdDwWtnrfv] | \\[^a-zA-Z0-9] )
      | (?P<repeat> (?: [*+?] | \{ (?: \d+ | \d*,\d* ) \} ) [?+]? )
      | (?P<open> \( (?: \? (?: [:=!>] | <[=!] | i: | i\) ) | (?![?*]) ) )
      | (?P<other> \\. | [()|^${] )
      | (?P<character> . )""",
    regex.VERBOSE | regex.DOTALL,
)
_MAX_NODES = 1000


class NotCompilable(Exception):
    """The pattern is valid, but only a backtracking engine can run it."""


@dataclasses.dataclass(eq=False)
class Character:
    expression: str
    next: Node


@dataclasses.dataclass(eq=False)
class Fork:
    preferred: Node
    otherwise: Node


@dataclasses.dataclass(eq=False)
class Lookahead:
    ahead: Node
    wanted: bool
    next: Node


Node = Character | Fork | Lookahead | None  # None is the end of a match.


@dataclasses.dataclass(frozen=True)
class _Fragment:
    build: Callable[[Node], Node]  # Makes fresh nodes that continue with the given one.
    may_be_empty: bool
    greedy_only: _Fragment | None = None  # The same without backtracking, where we can express it.


def parse(pattern: str) -> tuple[Node, list[Character]]:
    """Return the node where a match starts, and all the nodes that consume a character."""
    parser = _Parser(pattern)
    whole = parser.alternatives(ignore_case=False)
    if parser.tokens or whole.may_be_empty:
        raise NotCompilable
    return whole.build(None), parser.characters


class _Parser:
    def __init__(self, pattern: str) -> None:
        self.tokens = list(TOKEN.finditer(pattern))[::-1]
        self.size = len(self.tokens)
        self.characters: list[Character] = []

    def alternatives(self, ignore_case: bool) -> _Fragment:
        if len(self.tokens) == self.size and self._accept("(?i)"):
            ignore_case = True
        first = self._sequence(ignore_case)
        if not self._accept("|"):
            return first
        rest = self.alternatives(ignore_case)
        return _Fragment(
            lambda then: Fork(first.build(then), rest.build(then)),
            first.may_be_empty or rest.may_be_empty,
        )

    def _sequence(self, ignore_case: bool) -> _Fragment:
        parts = []
        while self.tokens and self.tokens[-1][0] not in "|)":
            part = self._atom(ignore_case)
            if self.tokens and self.tokens[-1]["repeat"]:
                part = _repeated(part, self.tokens.pop()[0])
            parts.append(part)

        def build(then: Node) -> Node:
            for part in reversed(parts):
                then = part.build(then)
            return then

        return parts[0] if len(parts) == 1 else _Fragment(build, all(p.may_be_empty for p in parts))

    def _atom(self, ignore_case: bool) -> _Fragment:
        token = self.tokens.pop()
        if token["character"]:
            return self._character(f"(?i:{token[0]})" if ignore_case else token[0])
        if token[0] in (r"\z", r"\Z"):
            return _lookahead(self._character(r"[\s\S]"), wanted=False)
        if token[0] not in ("(", "(?:", "(?i:", "(?=", "(?!", "(?>"):
            raise NotCompilable
        inner = self.alternatives(ignore_case or token[0] == "(?i:")
        self._accept(")")
        if token[0] == "(?>":
            return _without_backtracking(inner)
        return _lookahead(inner, token[0] == "(?=") if token[0] in ("(?=", "(?!") else inner

    def _character(self, expression: str) -> _Fragment:
        def build(then: Node) -> Node:
            if len(self.characters) == _MAX_NODES:
                raise NotCompilable
            self.characters.append(Character(expression, then))
            return self.characters[-1]

        return _OneCharacter(build, may_be_empty=False)

    def _accept(self, text: str) -> bool:
        return bool(self.tokens and self.tokens[-1][0] == text and self.tokens.pop())


class _OneCharacter(_Fragment):
    pass


def _lookahead(part: _Fragment, wanted: bool) -> _Fragment:
    return _Fragment(lambda then: Lookahead(part.build(None), wanted, then), may_be_empty=True)


def _without_backtracking(part: _Fragment) -> _Fragment:
    if part.greedy_only is None:
        raise NotCompilable
    return part.greedy_only


def _repeated(part: _Fragment, repeat: str) -> _Fragment:
    if part.may_be_empty:
        raise NotCompilable
    counts, mode = (repeat[:-1], repeat[-1]) if repeat[1:][-1:] in ("?", "+") else (repeat, "")
    limits = {"*": "0,", "+": "1,", "?": "0,1"}.get(counts, counts.strip("{}")).split(",")
    least, most = int(limits[0] or 0), int(limits[-1]) if limits[-1] else None

    def build(then: Node, may_stop: Node) -> Node:
        def again_or_stop(again: Node) -> Fork:
            return Fork(may_stop, again) if mode == "?" else Fork(again, may_stop)

        if most is None:
            then = loop = again_or_stop(None)
            closed = again_or_stop(part.build(loop))
            loop.preferred, loop.otherwise = closed.preferred, closed.otherwise
        else:
            for _ in range(most - least):
                then = again_or_stop(part.build(then))
        for _ in range(least):
            then = part.build(then)
        return then

    greedy_only = None
    if isinstance(part, _OneCharacter) and mode != "?":
        no_more = _lookahead(part, wanted=False)
        greedy_only = _Fragment(lambda then: build(then, no_more.build(then)), least == 0)
    repeated = _Fragment(lambda then: build(then, then), least == 0, greedy_only)
    return _without_backtracking(repeated) if mode == "+" else repeated
