"""The lines of a block."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from beamtok.arrays import Int64s
from beamtok.ragged import Ragged
from beamtok.readers.documents import BLOCK_BYTES
from beamtok.readers.listing.sources import Source
from beamtok.readers.streams import Block, lone_cr_error

_LONE_CR = re.compile(rb"\r[^\r\n]")


class Lines(NamedTuple):
    """The lines that are not blank, without their endings."""

    block: Ragged
    starts: Int64s
    ends: Int64s
    numbers: Int64s

    def content(self, line: int) -> bytes:
        return self.block.values[self.starts[line] : self.ends[line]].tobytes()


def find_lines(source: Source, read: Block) -> Lines:
    data, breaks, lines_before = read.data, read.breaks, read.lines_before
    if not lines_before and _ends_lines_with_cr(read):
        raise lone_cr_error(source)
    block = Ragged.one_row(data)
    starts, ends = np.append(0, breaks + 1), np.append(breaks, len(data))
    kept = np.flatnonzero(ends > starts)
    starts, ends = starts[kept], ends[kept]
    ends -= data[ends - 1] == ord("\r")
    blank = (data[starts] <= ord(" ")) & (data[ends - 1] <= ord(" ")) | (starts == ends)
    if blank.any():
        suspects = block.spans(starts[blank], ends[blank]).to_binary()
        blank[blank] = pc.match_substring_regex(suspects, r"^[ \t\r\f\v]*$").to_numpy(False)
    return Lines(block, starts[~blank], ends[~blank], lines_before + 1 + kept[~blank])


def _ends_lines_with_cr(first: Block) -> bool:
    """A lone CR is just a character, unless it is in a file's only line or an endless first one."""
    end = first.breaks[0] + 1 if len(first.breaks) else len(first.data)
    is_suspect = end >= BLOCK_BYTES or (first.is_last and end == len(first.data))
    return bool(is_suspect and _LONE_CR.search(first.data[:end].data))
