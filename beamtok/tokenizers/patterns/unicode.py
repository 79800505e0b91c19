"""Character properties as of Unicode 16, whichever later version `regex` knows.

Ids must not depend on what a worker has installed, and 16 is what Hugging Face and tiktoken use.
"""

import functools
from importlib import resources

import numpy as np
import regex

from beamtok.arrays import Flags

CODE_POINTS = 0x110000
_UNASSIGNED = "\u0378"
_RECATEGORIZED = {0x0295: "\u0296"}  # A lower-case letter until Unicode 17.
_USES_PROPERTIES = regex.compile(r"\\[pPwWdDbBX]|\[:|\(\?\w*i")


def members(expression: str) -> Flags:
    """Flag the code points that a regular expression for one character matches."""
    pinned = _USES_PROPERTIES.search(expression)
    return _matches(expression, _pinned_characters() if pinned else all_characters())


def as_of_16(text: str, pattern: str) -> str:
    """Swap each character that `pattern` would see differently today for one that has not changed."""
    return text.translate(_stand_ins()) if _USES_PROPERTIES.search(pattern) else text


@functools.cache
def all_characters() -> str:
    """Return the string whose i-th character is code point i, or a stand-in for a surrogate."""
    code_points = np.arange(CODE_POINTS, dtype="<u4")
    code_points[0xD800:0xE000] = ord(_UNASSIGNED)
    return code_points.tobytes().decode("utf-32-le")


@functools.cache
def assigned() -> Flags:
    flags = np.zeros(CODE_POINTS, bool)
    listing = resources.files(__package__).joinpath("unicode-16.txt").read_text("ascii")
    for first, last in regex.findall(r"(\w+)-(\w+)", listing):
        flags[int(first, 16) : int(last, 16) + 1] = True
    return flags


@functools.cache
def _stand_ins() -> dict[int, str]:
    newer = _matches(r"\P{Cn}", all_characters()) & ~assigned()
    return dict.fromkeys(np.flatnonzero(newer).tolist(), _UNASSIGNED) | _RECATEGORIZED


@functools.cache
def _pinned_characters() -> str:
    code_points = np.frombuffer(all_characters().encode("utf-32-le"), "<u4").copy()
    code_points[list(_stand_ins())] = list(map(ord, _stand_ins().values()))
    return code_points.tobytes().decode("utf-32-le")


def _matches(expression: str, characters: str) -> Flags:
    flags = np.zeros(CODE_POINTS, bool)
    for run in regex.finditer(f"(?:{expression})+", characters):
        flags[run.start() : run.end()] = True
    return flags
