"""Numbering distinct words, which is the heart of both counting and encoding."""

import numpy as np

from beamtok.arrays import Int32s, Int64s, allocate, check_size, with_room
from beamtok.kernels import lexicon
from beamtok.kernels.gather import SLACK
from beamtok.ragged import Ragged


class Lexicon:
    """Gives words the numbers 0, 1, 2... as they first appear. Only one thread may add to it."""

    def __init__(self, words: Ragged | None = None) -> None:
        capacity = 1 << (4 * lexicon.BLOCK + len(words or ())).bit_length()
        self.table = lexicon.Table(
            slots=np.zeros(4 * capacity, np.int64),
            spellings=np.zeros(SLACK, np.uint8),
            offsets=np.zeros(capacity + 1, np.int32),
            size=np.zeros(1, np.int64),
            keys=np.empty(lexicon.KEY_ITEMS, np.int64),
        )
        if words is not None:
            self.add(words)

    def __len__(self) -> int:
        return int(self.table.size[0])

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.table)

    def words(self, start: int = 0) -> Ragged:
        """View the words in the order of their numbers."""
        return Ragged(self.table.spellings, self.table.offsets).slice(start, len(self))

    def add(self, words: Ragged) -> Int32s:
        """Return the number of each word, giving new words new numbers."""
        self.reserve(0, len(words.values))
        numbers = allocate(len(words), np.int32)
        done = 0
        while True:
            done = lexicon.number_words(
                self.table, words.values, words.offsets, done, True, numbers
            )
            if done == len(words):
                return numbers
            self._grow()

    def find(self, words: Ragged) -> Int32s:
        """Return the number of each word, or -1. Any number of threads may call this."""
        numbers = allocate(len(words), np.int32)
        table = self.table._replace(keys=np.empty_like(self.table.keys))
        lexicon.number_words(table, words.values, words.offsets, 0, False, numbers)
        return numbers

    def reserve(self, words: int, size: int) -> None:
        """Make room for that many more words, of `size` bytes in all."""
        size += int(self.table.offsets[len(self)]) + SLACK
        check_size(size)
        self.table = self.table._replace(spellings=with_room(self.table.spellings, size))
        while len(self) + words > len(self.table.slots) // 4:
            self._grow()

    def _grow(self) -> None:
        # A sparse table is probed less, so it grows fast for as long as it is small.
        factor = 4 if self.table.slots.nbytes < 1 << 24 else 2
        slots = allocate(factor * len(self.table.slots), np.int64)
        slots.fill(0)
        lexicon.move_slots(self.table.slots, slots)
        offsets = with_room(self.table.offsets, len(slots) // 4 + 1)
        self.table = self.table._replace(slots=slots, offsets=offsets)


def hash_words(words: Ragged) -> Int64s:
    """Hash each word to 31 bits, the same in every process."""
    hashes = np.empty(len(words), np.int64)
    lexicon.hash_words(words.values, words.offsets, hashes)
    return hashes
