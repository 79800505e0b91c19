import contextlib
import gzip
import json
import os

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from beamtok import load_config
from beamtok.readers import streams
from beamtok.readers.listing.sources import find_sources
from beamtok.report.sampling import draw_sample

SIZE = 256 << 10
# About 2 MB, sorted by language, so that a sample of the start would see only one.
RECORDS = [{"lang": "en", "text": f"word {number} " * 20} for number in range(7500)]
RECORDS += [{"lang": "hi", "text": f"कि {number} " * 18} for number in range(2500)]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS).encode()
WRITERS = {
    "corpus.jsonl": lambda path: path.write_bytes(LINES),
    "corpus.csv": lambda path: pyarrow.csv.write_csv(pa.Table.from_pylist(RECORDS), path),
}


def draw(path, reach=1 << 30, size=SIZE, **settings):
    return draw_sample(find_sources([str(path)]), load_config("lossless", **settings), size, reach)


@pytest.mark.parametrize("name", WRITERS)
def test_a_sample_is_bounded_and_in_proportion(tmp_path, name):
    WRITERS[name](tmp_path / name)
    sample = draw(tmp_path / name, group_by="lang")
    sizes = sample.totals(sample.texts.lengths)
    assert len(sample.texts.values) <= SIZE
    assert not sample.is_whole
    assert not sample.misses_ends
    assert sizes["hi"] / sizes.total() == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize("name", ["corpus.jsonl.gz", "corpus.parquet"])
def test_a_stream_is_read_no_further_than_the_reach(tmp_path, name):
    (tmp_path / "corpus.jsonl.gz").write_bytes(gzip.compress(LINES))
    pq.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "corpus.parquet")
    sample = draw(tmp_path / name, reach=64 << 10, size=64 << 10, group_by="lang")
    assert sample.misses_ends
    assert list(sample.totals(sample.texts.lengths)) == ["en"]


def test_a_small_corpus_is_taken_whole(sample):
    drawn = draw(sample)
    assert drawn.is_whole
    assert drawn.grouped_by == "file"
    assert drawn.totals(drawn.texts.lengths)["hindi.txt"] == (sample / "hindi.txt").stat().st_size


def test_a_small_file_is_seen_but_weighs_little(tmp_path):
    (tmp_path / "large.jsonl").write_bytes(LINES)
    (tmp_path / "small.txt").write_text("tiny " * 200)
    sample = draw(tmp_path)
    sizes = sample.totals(sample.texts.lengths)
    assert sizes["small.txt"] / sizes.total() == pytest.approx(1000 / len(LINES), rel=0.1)


def test_a_long_document_is_cut_between_characters_and_keeps_its_length(tmp_path):
    (tmp_path / "long.jsonl").write_text((json.dumps({"text": "कि" * 100_000}) + "\n") * 3)
    sample = draw(tmp_path)
    sample.texts.to_strings().validate(full=True)
    assert len(sample.texts.values) <= SIZE
    assert sample.texts.lengths * sample.scales == pytest.approx([600_000] * 3)


@pytest.fixture
def bytes_read(monkeypatch):
    """A list whose sum is what has been read from files, after decompression."""
    sizes, open_text = [], streams.open_text

    class Counting:
        def __init__(self, stream):
            self.stream, self.seek = stream, stream.seek

        def read(self, size):
            sizes.append(len(content := self.stream.read(size)))
            return content

        def readinto(self, buffer):
            sizes.append(self.stream.readinto(buffer))
            return sizes[-1]

    @contextlib.contextmanager
    def counting(*arguments):
        with open_text(*arguments) as stream:
            yield Counting(stream)

    monkeypatch.setattr(streams, "open_text", counting)
    return sizes


@pytest.mark.parametrize("documents", ["line", "paragraph", "file"])
@pytest.mark.parametrize("word", ["कि ", "कि"])
def test_a_text_in_one_line_costs_only_its_sample(tmp_path, bytes_read, documents, word):
    (tmp_path / "line.txt").write_text(word * 2_000_000, "utf-8")
    sample = draw(tmp_path, documents=documents)
    sample.texts.to_strings().validate(full=True)
    assert sum(bytes_read) <= 8 * SIZE
    assert len(sample.texts.values) == pytest.approx(SIZE, rel=0.01)
    length = 2_000_000 * len(word.encode())
    assert sample.texts.lengths * sample.scales == pytest.approx([length] * 8, rel=0.01)


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
@pytest.mark.parametrize("size", [SIZE, 4 * SIZE])
def test_probes_of_a_text_file_hold_its_own_paragraphs_once(tmp_path, name, size):
    paragraphs = [f"{number} {os.urandom(40).hex()}\nकि" for number in range(15_000)]
    content = "\n\n".join(paragraphs).encode()
    (tmp_path / name).write_bytes(gzip.compress(content, 1) if name.endswith("gz") else content)
    sample = draw(tmp_path, size=size, documents="paragraph")
    whole = sample.texts.take(sample.scales == 1).to_strings().to_pylist()
    assert len(whole) > 500
    assert set(whole) <= set(paragraphs)
    assert len(set(whole)) > 0.97 * len(whole)


def test_a_long_record_is_not_read_for_every_probe_in_it(tmp_path, bytes_read):
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": "word " * 800_000}))
    assert len(draw(tmp_path).texts) == 1
    assert sum(bytes_read) < 2 * 4_000_000


def test_files_of_one_long_record_are_not_all_read(tmp_path, bytes_read):
    for number in range(8):
        (tmp_path / f"{number}.jsonl").write_text(json.dumps({"text": "word " * 800_000}))
    assert draw(tmp_path).misses_ends
    assert sum(bytes_read) < 4 * 4_000_000


def test_a_small_file_that_unpacks_to_much_is_not_taken_whole(tmp_path):
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(b"the same line\n" * 1_000_000, 9))
    sample = draw(tmp_path, reach=0)
    assert len(sample.texts.values) <= SIZE
    assert sample.misses_ends


def test_the_second_text_of_a_pair_is_cut_short_too(tmp_path):
    (tmp_path / "a.jsonl").write_text((json.dumps({"text": "a", "b": "word " * 99_000}) + "\n") * 3)
    assert len(draw(tmp_path, pair_field="b").texts.values) <= SIZE
