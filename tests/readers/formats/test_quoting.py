import csv
import io
import random

import pytest

from beamtok.errors import InputError
from tests.corpora import read_documents, texts_of, write

MERGING = ['"It was', "a dark", 'night"', "and stormy"]


def joined(texts, order=1):
    rows = [("id", "text"), *((str(n), text) for n, text in enumerate(texts))]
    return "".join("\t".join(row[::order]) + "\n" for row in rows)


@pytest.mark.parametrize(
    "texts",
    [
        ["fine", '"So" he said', "fine"],
        ['"It was', "a dark", "night"],
        ['"It was', "a dark", '"night', "and stormy"],
        ['a 5" nail', '"Yes"', *MERGING],
        [*["fine"] * 2000, '"It was', *["a dark night"] * 100_000],
    ],
    ids=range(5),
)
def test_marks_that_no_quoting_program_would_write_are_text(texts, tmp_path):
    assert texts_of(write(tmp_path / "a.tsv", joined(texts))) == texts


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("texts", [MERGING, ['"Yes"', "No, thanks"]])
def test_a_file_that_reads_both_ways_needs_an_option(texts, order, tmp_path):
    texts = ["fine"] * 500 + texts
    path = write(tmp_path / "a.tsv", joined(texts, order))
    for shard_mb in (32, 0.001):
        with pytest.raises(InputError, match=r"line 502: .*--quoting.*--no-quoting"):
            texts_of(path, shard_mb=shard_mb)
    assert texts_of(path, quoting=False) == texts
    with path.open(newline="") as file:
        assert texts_of(path, quoting=True) == [
            row["text"] for row in csv.DictReader(file, delimiter="\t")
        ]


def test_a_tab_at_the_end_of_each_row_does_not_hide_the_quoting(tmp_path):
    content = 'id\ttext\t\n1\t"a ""b"""\t\n2\t"c\nd"\t\n'
    assert texts_of(write(tmp_path / "a.tsv", content)) == ['a "b"', "c\nd"]


def test_a_weak_sign_of_quoting_does_not_let_later_rows_merge(tmp_path):
    path = write(tmp_path / "a.tsv", joined(['"a, b"', *["fine"] * 20_000, *MERGING]))
    with pytest.raises(InputError, match=r"line 20003: .*--quoting"):
        texts_of(path)


def test_excel_quotes_whatever_has_a_comma(tmp_path):
    assert texts_of(write(tmp_path / "a.tsv", joined(['"a, b"', "c"]))) == ["a, b", "c"]


@pytest.mark.parametrize("style", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONE])
def test_random_files_give_the_right_rows_or_an_error(style, tmp_path):
    rng, right = random.Random(style), 0
    pieces = ["a", "b c", ", ", '"', *(["\t", "\n"] * (style != csv.QUOTE_NONE))]
    for _ in range(100):
        texts = ["x".join(rng.choices(pieces, k=rng.randint(2, 4))) for _ in range(12)]
        quoted = io.StringIO()
        if style != csv.QUOTE_NONE:
            rows = [("id", "text"), *enumerate(texts)]
            csv.writer(quoted, delimiter="\t", quoting=style).writerows(rows)
        try:
            documents, _ = read_documents(
                write(tmp_path / "a.tsv", quoted.getvalue() or joined(texts))
            )
        except InputError:
            continue
        assert [each["text"] for each in documents] == texts
        right += 1
    assert right >= 95
