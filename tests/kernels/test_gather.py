import random

import numpy as np
import pytest

from beamtok.kernels.gather import translate
from beamtok.ragged import Ragged, interleaved, offsets_of, side_by_side
from tests.random_texts import in_groups, lists

every_type = pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32])
LENGTHS = [0, 0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 200]


def ragged(rows, dtype):
    values = np.array([value for row in rows for value in row], dtype)
    return Ragged(values, offsets_of(np.array([len(row) for row in rows], int)))


def random_rows(rng, count):
    return [rng.choices(range(128), k=rng.choice(LENGTHS)) for _ in range(count)]


@every_type
def test_spans_are_slices(dtype):
    rng = random.Random(0)
    for size in LENGTHS * 3:
        values = rng.choices(range(128), k=size)
        spans = [sorted(rng.choices(range(size + 1), k=2)) for _ in range(rng.randrange(20))]
        starts, ends = [start for start, _ in spans], [end for _, end in spans]
        found = ragged([values], dtype).spans(starts, ends)
        assert lists(found) == [values[start:end] for start, end in spans]


@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
def test_join_replaces_keys_by_their_rows_between_head_and_tail(dtype):
    rng = random.Random(1)
    for _ in range(100):
        entries = random_rows(rng, rng.randint(1, 12))
        keys = [
            rng.choices(range(len(entries)), k=rng.choice(LENGTHS)) for _ in range(rng.randrange(6))
        ]
        head, tail = (rng.choices(range(128), k=rng.choice([0, 0, 1, 2, 40])) for _ in range(2))
        joined = ragged(entries, dtype).join(ragged(keys, np.int32)).surrounded(head, tail)
        bodies = [[value for key in row for value in entries[key]] for row in keys]
        assert lists(joined) == [head + body + tail for body in bodies]


@every_type
def test_rows_can_be_framed_chosen_and_combined(dtype):
    rng = random.Random(2)
    for count in [0, 1, 2, 5, 40]:
        first, second = random_rows(rng, count), random_rows(rng, count)
        left, right = ragged(first, dtype), ragged(second, dtype)
        assert lists(left.surrounded([1], [2, 3])) == [[1, *row, 2, 3] for row in first]
        assert lists(left.take(np.arange(count)[::-1])) == first[::-1]
        assert lists(side_by_side(left, right)) == [
            a + b for a, b in zip(first, second, strict=True)
        ]
        chosen = rng.sample([True, False] * count, 2 * count)
        sources = {True: iter(first), False: iter(second)}
        mixed = interleaved(np.array(chosen, bool), left, right)
        assert lists(mixed) == [next(sources[each]) for each in chosen]


@every_type
def test_cutting_and_batching_lose_nothing(dtype):
    rows = random_rows(random.Random(3), 60)
    whole = ragged(rows, dtype)
    parts, groups = whole.cut(whole.values < 20)
    assert all(part and min(part[1:], default=20) >= 20 for part in lists(parts))
    assert [[v for part in row for v in part] for row in in_groups(lists(parts), groups)] == rows
    for size in [1, 50, 10_000]:
        assert [row for batch in whole.batches(size) for row in lists(batch)] == rows


def test_bytes_translate_to_ids():
    rng = random.Random(3)
    table, text = rng.sample(range(10**6), 256), rng.randbytes(500)
    ids = np.empty(len(text), np.int32)
    translate(np.array(table, np.int32), np.frombuffer(text, np.uint8), ids)
    assert ids.tolist() == [table[byte] for byte in text]
