import numpy as np
import pytest

from beamtok.kernels import pages


@pytest.mark.parametrize("width", [2, 3])
def test_values_are_numbered_as_they_first_appear(width):
    rng = np.random.default_rng(width)
    for count in [*range(20), 3000]:
        values = rng.integers(-5, 900, count, dtype=np.int32)
        numbers, dictionary = np.full(905, -1, np.int32), np.empty(905, np.int32)
        out = np.empty(width * count + pages.INDEX_SLACK, np.uint8)
        found = pages.index_values(values, -5, numbers, dictionary, width, out)
        distinct = list(dict.fromkeys(values.tolist()))
        assert dictionary[:found].tolist() == distinct
        expected = b"".join(distinct.index(each).to_bytes(width, "little") for each in values)
        assert out[: width * count].tobytes() == expected


def varint(number):
    return bytes([number]) if number < 128 else bytes([128 + number % 128]) + varint(number // 128)


def test_a_run_is_its_doubled_length_and_its_value():
    rng = np.random.default_rng(0)
    lengths = rng.choice([0, 1, 63, 64, 8191, 8192, 2**31 - 1], 200).astype(np.int32)
    values, out = (
        rng.integers(2, size=200, dtype=np.int8),
        np.empty(200 * pages.LONGEST_RUN, np.uint8),
    )
    runs = zip(lengths.tolist(), values.tolist(), strict=True)
    expected = b"".join(varint(2 * length) + bytes([value]) for length, value in runs if length)
    assert out[: pages.write_runs(lengths, values, out)].tobytes() == expected
