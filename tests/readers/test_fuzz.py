"""Random files, read in ranges, divided streams and groups, against readers that load them whole."""

import codecs
import csv
import io
import json
import os
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.corpora import COMPRESS, prose, read_documents, write
from tests.reference import documents as reference

SEEDS = range(int(os.environ.get("BEAMTOK_FUZZ_SEEDS", 12)))
STEP = int(0.001 * 2**20)


def some_text(rng):
    return prose(rng, rng.choice([1, 1, 3, 20, 20, 100, 700]))


def joined(rng, lines):
    ending = rng.choice([b"\n", b"\r\n"])
    return rng.choice([b"", codecs.BOM_UTF8]) + ending.join(lines) + rng.choice([b"", ending])


def random_text(rng):
    odd = [
        b"",
        b"",
        b"",
        b" \t",
        b"bad \xff",
        b"cut \xe0\xa4",
        b" padded ",
        b"a stray \x00 in a line",
        b"x" * (STEP - 2),
    ]
    count = rng.choice([0, 1, 5, 150])
    return joined(
        rng,
        [rng.choice(odd) if rng.random() < 0.5 else some_text(rng).encode() for _ in range(count)],
    )


def random_record(rng, oddness):
    if rng.random() < oddness:
        odd = [{"text": None}, {"text": 5}, {"body": "x"}, {"text": "\udc00"}, {"text": "\ud800 x"}]
        return rng.choice(
            [*odd, {"text": ["a"]}, {"text": ""}, {"text": "a", "id": 7}, [], "text", None]
        )
    extra = rng.choice([1, "a", None, [1, {"text": 2}], {"text": "inner"}, 1e400])
    return {"extra": extra, "id": rng.choice([None, "name"]), "text": some_text(rng) + "\n\u2028\\"}


def random_records(rng):
    oddness = rng.choice([0, 0.02, 0.4])
    return [
        {"text": "first"},
        *(random_record(rng, oddness) for _ in range(rng.choice([0, 4, 120]))),
    ]


def random_json_lines(rng):
    broken = [
        b"",
        b" ",
        b'{"text": "open',
        b'{"text": "\xff"}',
        b'{"text": "a"} {"text": "b"}',
        b"{",
    ]
    broken += [b'{"text": "a", "text": "b"}', b' {"text": "c"} ', b'{"text": "d", "x": "\xff"}']
    lines = [json.dumps(record).encode() for record in random_records(rng)]
    for _ in range(rng.choice([0, 1, 9])):
        lines.insert(rng.randint(1, len(lines)), rng.choice(broken))
    return joined(rng, lines)


def case_of_lines(rng):
    content = random_text(rng)
    return ".txt", content, reference.lines(content)


def case_of_paragraphs(rng):
    content = random_text(rng)
    return ".txt", content, reference.paragraphs(content)


def case_of_json_lines(rng):
    content = random_json_lines(rng)
    return rng.choice([".jsonl", ".json"]), content, reference.json_lines(content)


def case_of_json_array(rng):
    records = random_records(rng)
    content = json.dumps(records, indent=rng.choice([None, 1])).encode()
    return ".json", content, reference.records(enumerate(records, 1))


def case_of_csv(rng):
    file, expected = io.StringIO(), []
    writer = csv.writer(
        file, delimiter=rng.choice(",;\t"), lineterminator=rng.choice(["\n", "\r\n"])
    )
    writer.writerow(["id", "text", "note"])
    for number in range(rng.choice([0, 3, 120])):
        text = some_text(rng) + rng.choice(["", "\nmore", "\r\n\r\n", ";\t"])
        expected.append((file.getvalue().count("\n") + 1, str(number), text))
        writer.writerow([number, text, ""])
    return ".csv", file.getvalue().encode(), (expected, [])


def case_of_parquet(rng):
    texts = [
        None if rng.random() < 0.03 else some_text(rng) for _ in range(rng.choice([0, 3, 120]))
    ]
    kind = rng.choice([pa.string(), pa.large_string(), pa.dictionary(pa.int32(), pa.string())])
    table = pa.table({"text": pa.array(texts, kind), "id": pa.array(range(len(texts)), pa.int32())})
    file = io.BytesIO()
    pq.write_table(table, file, row_group_size=rng.choice([1, 17, 1000]))
    return ".parquet", file.getvalue(), reference.records(enumerate(table.to_pylist(), 1))


CASES = {
    "line": case_of_lines,
    "paragraph": case_of_paragraphs,
    "jsonl": case_of_json_lines,
    "array": case_of_json_array,
    "csv": case_of_csv,
    "parquet": case_of_parquet,
}


@pytest.mark.parametrize("kind", CASES)
def test_any_division_of_the_work_reads_what_a_plain_reader_does(kind, tmp_path, monkeypatch):
    for seed in SEEDS:
        monkeypatch.setattr("beamtok.readers.documents.BLOCK_BYTES", [STEP, 1 << 20][seed % 2])
        rng, folder = random.Random(seed), tmp_path / str(seed)
        expected, bad = [], []
        for number in range(3):
            suffix, content, (documents, rejects) = CASES[kind](rng)
            compression = rng.choice(["", "", "", *COMPRESS]) if kind != "parquet" else ""
            name = f"{number}{suffix}{compression}"
            write(folder / name, COMPRESS[compression](content))
            expected += [(name, at, given or f"{name}:{at}", text) for at, given, text in documents]
            bad += [(name, at) for at in rejects]
        documents, rejects = read_documents(
            folder,
            documents="paragraph" if kind == "paragraph" else "line",
            shard_mb=rng.choice([0.001, 0.001, 0.01, 32]),
            workers=rng.randint(1, 4),
        )
        found = [
            (each["source"], each["_position"], each["id"], each["text"]) for each in documents
        ]
        assert found == expected, seed
        assert [(reject.source, reject.position) for reject in rejects] == bad, seed


def test_the_chunks_of_a_whole_file_rejoin(tmp_path, monkeypatch):
    monkeypatch.setattr("beamtok.readers.documents.CHUNK_BYTES", STEP)
    for seed in SEEDS:
        rng = random.Random(seed)
        text = "".join(
            some_text(rng) + rng.choice(["\n", "\r\n\r\n", "x" * 3000]) for _ in range(40)
        )
        compression = rng.choice(["", ".gz"])
        path = write(tmp_path / f"{seed}.txt{compression}", COMPRESS[compression](text.encode()))
        chunks, _ = read_documents(
            path, documents="file", sentences=seed % 2 == 1, shard_mb=0.001, workers=3
        )
        indices = [chunk["index"] for chunk in chunks]
        assert "".join(chunk["text"] for chunk in chunks) == text
        assert indices == sorted({0, *indices})
        assert [chunk["_continues"] for chunk in chunks] == [True] * (len(chunks) - 1) + [False]


@pytest.mark.parametrize("shift", range(-4, 3))
def test_no_paragraph_is_lost_where_a_blank_line_straddles_two_ranges(shift, tmp_path, monkeypatch):
    monkeypatch.setattr("beamtok.readers.documents.BLOCK_BYTES", STEP)
    paragraphs = ["a" * (3 * STEP + shift), "second", "third.\nThe last"]
    path = write(tmp_path / "book.txt", "\n\n".join(paragraphs))
    documents, _ = read_documents(path, documents="paragraph", shard_mb=0.001)
    assert [document["text"] for document in documents] == paragraphs
