"""Compiling a split pattern into the two automata that `kernels.split` runs.

A backtracking engine tries each branch in turn until one leads to a match. If we already know, at
every position, which character nodes lead to a match from there (they are "live"), the right branch
can be taken at once. The backward automaton computes those sets; the forward one takes the branches.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from beamtok.arrays import Bytes, Uint16s
from beamtok.kernels import split
from beamtok.tokenizers.patterns import unicode
from beamtok.tokenizers.patterns.parser import Character, Fork, Node, NotCompilable, parse

_Live = frozenset[Character]
_Place = Node | Literal["between matches"]
_MAX_STATES = 256  # A state's number is a byte.


class _Ahead(NamedTuple):
    """What the backward automaton knows at one byte."""

    live: _Live | None  # None inside a character.
    starts_row: bool
    ready: _Live  # The nodes that are live one character earlier, if they match it.


def compile_pattern(pattern: str) -> split.Scanner:
    """Raise NotCompilable if the pattern is outside the subset or needs too many states."""
    start, characters = parse(pattern)
    classes, matching = _character_classes(characters)

    @functools.cache
    def ready_before(live: _Live) -> _Live:
        return frozenset(node for node in characters if _take(node.next, live) is not False)

    def look_back(ahead: _Ahead) -> list[_Ahead]:
        lives = [ahead.ready & nodes for nodes in matching]
        return [
            _Ahead(None, False, ahead.ready),
            *(_Ahead(live, False, ready_before(live)) for live in lives),
            *(_Ahead(live, True, at_end) for live in lives),
        ]

    def move(place: _Place, ahead: _Ahead) -> tuple[_Place, bool]:
        """Return the place after this byte, and whether a word starts at it."""
        if ahead.live is None:
            return place, False
        if ahead.starts_row:
            place = None
        if not isinstance(place, str) and isinstance(node := _take(place, ahead.live), Character):
            return node.next, False
        if isinstance(node := _take(start, ahead.live), Character):
            return node.next, True
        return "between matches", not isinstance(place, str)

    at_end = ready_before(frozenset())
    aheads, backward = _explore(_Ahead(None, False, at_end), look_back)
    places: list[_Place] = [None, "between matches"]
    places += dict.fromkeys(node.next for node in characters if node.next)
    if len(places) > split.WORD_START:
        raise NotCompilable
    numbers = {place: number for number, place in enumerate(places)}
    forward = np.zeros((256, 256), np.uint16)
    for place, number in numbers.items():
        moves = (move(place, ahead) for ahead in aheads)
        row = [numbers[after] + split.WORD_START * starts for after, starts in moves]
        forward[[number, number + split.WORD_START], : len(row)] = row
    columns = np.zeros(256, int)
    columns[:128] = 1 + classes[:128]
    columns[split.CHARACTER :][: len(matching)] = 1 + np.arange(len(matching))
    columns[split.ROW_START :][: len(matching)] = 1 + np.arange(len(matching)) + len(matching)
    no_cuts = np.zeros(0, np.uint8)
    return split.Scanner(classes, _as_table(backward[:, columns]), _as_table(forward), no_cuts)


def leaves_gaps(scanner: split.Scanner) -> bool:
    """Tell whether some text is in no match. The forward automaton's state 1 is for such text."""
    return bool((scanner.forward[:256] // split.ROW_LENGTH == 1 + split.WORD_START).any())


def _take(node: Node, live: _Live) -> Character | Literal[False] | None:
    """Follow the first path that leads to a match, up to its next character or its end (None)."""
    if node is None:
        return None
    if isinstance(node, Character):
        return node if node in live else False
    if isinstance(node, Fork):
        taken = _take(node.preferred, live)
        return _take(node.otherwise, live) if taken is False else taken
    return (_take(node.ahead, live) is not False) == node.wanted and _take(node.next, live)


def _character_classes(characters: list[Character]) -> tuple[Bytes, list[_Live]]:
    """Group the code points that no node tells apart. Return each one's class, and each's nodes."""
    expressions = list(dict.fromkeys(node.expression for node in characters))
    edges = {}
    for expression in expressions:
        members = unicode.members(expression)
        edges[expression] = np.flatnonzero(np.diff(members, prepend=False))
    starts = np.unique(np.concatenate([[0], *edges.values()]))
    inside = np.array([np.searchsorted(edges[each], starts, "right") % 2 for each in expressions])
    kinds, class_of_span = np.unique(inside.T, axis=0, return_inverse=True)
    if len(kinds) > split.MAX_CLASSES:
        raise NotCompilable
    lengths = np.diff(starts, append=unicode.CODE_POINTS)
    matching = [
        frozenset(node for node in characters if kind[expressions.index(node.expression)])
        for kind in kinds
    ]
    return np.repeat(class_of_span.astype(np.uint8), lengths), matching


def _explore[State: Hashable](
    first: State, successors: Callable[[State], Sequence[State]]
) -> tuple[list[State], Uint16s]:
    """Number every reachable state, and tabulate the numbers of each one's successors."""
    states, numbers, table = [first], {first: 0}, []
    for state in states:
        following = successors(state)
        for successor in following:
            if successor not in numbers:
                numbers[successor] = len(states)
                states.append(successor)
        if len(states) > _MAX_STATES:
            raise NotCompilable
        table.append([numbers[successor] for successor in following])
    return states, np.array(table, np.uint16)


def _as_table(transitions: Uint16s) -> Uint16s:
    return (transitions * split.ROW_LENGTH).ravel()
