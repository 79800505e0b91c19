import gzip
import json

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from beamtok import load_config
from beamtok.readers.sources import find_sources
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
