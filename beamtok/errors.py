"""Errors that users can act on. Each message names the cause and the remedy."""

import difflib
from collections.abc import Iterable


class BeamtokError(Exception):
    """The command prints these without a traceback."""


class UsageError(BeamtokError, ValueError):
    """An option or setting is wrong."""


class InputError(BeamtokError, ValueError):
    """A file or a text cannot be used as it is."""


class BadRows(InputError):
    """Some texts of a batch cannot be encoded. A corpus job sets them aside and goes on."""

    def __init__(self, reasons: dict[int, str]) -> None:
        super().__init__(reasons)
        self.reasons = reasons

    def __str__(self) -> str:
        return f"Cannot encode a text: {next(iter(self.reasons.values()))}."


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence that proposes the nearest known name, or else lists them."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean {nearest[0]}?"
    return f"Choose from: {', '.join(names)}."
