"""Errors that users can act on. Each message names the cause and the remedy."""

import contextlib
import difflib
import re
from collections.abc import Iterable, Iterator
from typing import Any

_USER = re.compile(r"(https?://)[^\s/?#]*@")
_QUERY = re.compile(r"(https?://[^\s?]*)\?\S*?(?=[.,:;]?(\s|$))")


def without_secrets(text: str) -> str:
    """Take the password and the query out of each web URL."""
    return _QUERY.sub(r"\1", _USER.sub(r"\1", text))


class BeamtokError(Exception):
    """The command prints these without a traceback."""

    def __init__(self, *args: object) -> None:
        super().__init__(
            *(without_secrets(each) if isinstance(each, str) else each for each in args)
        )


class UsageError(BeamtokError, ValueError):
    """An option or setting is wrong."""


class InputError(BeamtokError, ValueError):
    """A file or a text cannot be used as it is."""


class BadRows(InputError):
    """Some texts of a batch cannot be encoded. A corpus job sets them aside and goes on."""

    def __init__(self, reasons: dict[int, str]) -> None:
        super().__init__(reasons)
        self.reasons = reasons

    @staticmethod
    @contextlib.contextmanager
    def among(rows: Any) -> Iterator[None]:
        """Blame `rows[i]` for a fault that the block finds in its row i."""
        try:
            yield
        except BadRows as error:
            raise BadRows({int(rows[row]): why for row, why in error.reasons.items()}) from None

    def __str__(self) -> str:
        return f"Cannot encode a text: {next(iter(self.reasons.values()))}."


def suggestion(name: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """Return a sentence that proposes the nearest known name, or else lists them."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean {nearest[0]}?"
    return otherwise or f"Choose from: {', '.join(names)}."
