import random

import numpy as np
import pytest

from beamtok.ragged import offsets_of, positions_within
from beamtok.rows.packing import best_fit
from tests.reference import packing as reference


def rows_of(sizes, length):
    row_of = best_fit(np.array(sizes, np.int32), length)
    return [np.flatnonzero(row_of == row).tolist() for row in range(row_of.max(initial=-1) + 1)]


def test_an_item_goes_where_it_leaves_the_least_room():
    assert rows_of([6, 2, 8, 3], 10) == [[0, 3], [1, 2]]


@pytest.mark.parametrize("length", [1, 2, 63, 64, 65, 128, 4095, 4096, 4097, 262_144, 300_000])
def test_best_fit_equals_its_slow_twin(length):
    generator = random.Random(length)
    for _ in range(40):
        longest = generator.choice([length, length // 3 + 1, min(length, 70)])
        sizes = [
            generator.choice([generator.randint(1, longest), longest])
            for _ in range(generator.randrange(60))
        ]
        assert rows_of(sizes, length) == reference.best_fit(sizes, length)


def test_positions_restart_with_each_sequence():
    lengths = random.Random(0).choices(range(40), k=200)
    expected = [position for length in lengths for position in range(length)]
    assert positions_within(offsets_of(np.array(lengths, np.int32))).tolist() == expected
