import csv
import io
import itertools
import random

import numpy as np
import pytest

from beamtok.kernels.cells import Dialect, Table, copy_cells, cut_rows
from beamtok.kernels.gather import SLACK


def by_python(text, delimiter, quoting):
    """Return each row's cells and the lines up to its end, and whether a malformed row follows."""
    style = csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, quoting=style, strict=True
    )
    rows = []
    try:
        rows.extend((cells or [""], reader.line_num) for cells in reader)
    except csv.Error:
        return rows, True
    return rows, False


def by_kernel(content, delimiter, quoting, is_last=True):
    text, room = np.frombuffer(content, np.uint8), len(content) + 2
    dialect = Dialect(np.frombuffer(delimiter.encode(), np.uint8), quoting, False)
    table = Table(*np.empty((5, room), np.int32))
    count, is_malformed = cut_rows(text, room, is_last, dialect, table)
    total = table.first_cells[count]
    out, ends = np.empty(room + SLACK, np.uint8), np.zeros(total + 1, np.int32)
    copy_cells(text, table.cell_starts[:total], table.cell_ends[:total], quoting, out, ends[1:])
    cells = [out[start:end].tobytes().decode() for start, end in itertools.pairwise(ends)]
    rows = [cells[first:last] for first, last in itertools.pairwise(table.first_cells[: count + 1])]
    return list(zip(rows, table.lines[1 : count + 1].tolist(), strict=True)), is_malformed


@pytest.mark.parametrize("delimiter", [",", "§"])
@pytest.mark.parametrize("quoting", [True, False])
def test_rows_are_those_of_pythons_csv(delimiter, quoting):
    rng = random.Random(f"{delimiter}{quoting}")
    inner = ["a", "¨", "\n", "\r", "\r\n", delimiter, "w" * 61]
    for _ in range(500):
        quoted = '"{}"'.format("".join(rng.choices([*inner, '""'], k=rng.randrange(9))))
        pieces = [*inner, delimiter, f"{delimiter}{quoted}{delimiter}", f"\n{quoted}\n", '"']
        text = "".join(rng.choices(pieces, k=rng.randrange(12)))
        expected = by_python(text, delimiter, quoting)
        assert by_kernel(text.encode(), delimiter, quoting) == expected
        opening = text.encode()[: rng.randint(0, len(text.encode()))]
        rows, is_malformed = by_kernel(opening, delimiter, quoting, is_last=False)
        assert rows == expected[0][: len(rows)]
        assert expected[1] or not is_malformed
