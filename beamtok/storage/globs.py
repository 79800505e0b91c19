"""Matching a glob one name at a time, so that a listing can leave out folders that cannot match."""

import dataclasses
import fnmatch
import re

WILDCARD = re.compile(r"[*?\[]")


@dataclasses.dataclass(frozen=True)
class Pattern:
    """What the rest of a path must be. A folder that matches stands for everything in it."""

    tails: frozenset[tuple[str, ...]]  # Any one will do. The empty tail has matched already.

    @classmethod
    def parse(cls, glob: str) -> Pattern:
        *parts, last = glob.split("/")
        return cls._of([(*parts, "*" if last == "**" else last)])

    @classmethod
    def _of(cls, tails: list[tuple[str, ...]]) -> Pattern:
        for tail in tails:
            if tail[:1] == ("**",):  # It may stand for no folder at all.
                tails.append(tail[1:])
        return _MATCHED if () in tails else cls(frozenset(tails))

    def after(self, path: str) -> Pattern:
        """Return what must follow a relative path."""
        if self.has_matched:
            return self
        name, slash, rest = path.partition("/")
        pattern = self._of(
            [
                tail if tail[0] == "**" else tail[1:]
                for tail in self.tails
                if fnmatch.fnmatchcase(name, tail[0])
            ]
        )
        return pattern.after(rest) if slash else pattern

    def inside(self) -> Pattern:
        """Return the simplest pattern that picks the same files from a folder."""
        return _MATCHED if ("*",) in self.tails else self

    @property
    def has_matched(self) -> bool:
        return () in self.tails

    @property
    def is_deep(self) -> bool:
        """Tell whether a match may lie in any folder below."""
        return self.has_matched or any(tail[0] == "**" for tail in self.tails)

    @property
    def prefix(self) -> str:
        """Return what the next name must start with."""
        tail, *others = self.tails
        return WILDCARD.split(tail[0])[0] if tail and not others else ""


_MATCHED = Pattern(frozenset([()]))
