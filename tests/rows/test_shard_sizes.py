"""No row depends on how the input is divided into shards, tasks and batches."""

import csv
import io
import itertools
import json
import os
import random
import textwrap

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beamtok import load_config, pipelines
from beamtok.dataset.manifest import read_manifest
from beamtok.readers import chunks, documents, streams
from beamtok.runners.runner import Runner
from tests import training_data as data
from tests.corpora import COMPRESS, as_jsonl, read_documents, rows_in, write

SEEDS = range(int(os.environ.get("BEAMTOK_FUZZ_SEEDS", 1)))
DIVISIONS = [(32, 1), (0.03, 2), (0.005, 2)]  # MiB for each shard, and workers.
SPLITS = {"test": 0.4}


@pytest.fixture
def small_blocks(monkeypatch):
    """Let small files have several blocks and chunks, and paragraphs that are too long to keep."""
    monkeypatch.setattr(documents, "BLOCK_BYTES", 7000)
    monkeypatch.setattr(documents, "CHUNK_BYTES", 5000)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 5000)
    monkeypatch.setattr(streams, "AHEAD", 2000)


def paragraph(rng):
    """Wrapped prose, a list, or two lines that could be either."""
    words = [rng.choice(data.WORDS) for _ in range(rng.choice([12, 14, 60]))]
    if rng.random() < 0.3:
        return "\n".join(" ".join(words[: rng.randint(1, 9)]) for _ in range(rng.randint(2, 9)))
    return textwrap.fill(" ".join(words), 50)


def text(rng, paragraphs, between="\n\n"):
    return between.join(paragraph(rng) for _ in range(paragraphs))


def write_texts(rng, folder):
    damaged = bytearray(text(rng, 90).encode())
    for place in 9, rng.randrange(len(damaged)):
        damaged[place] = 0xFF
    files = {
        "a.txt": text(rng, 2).encode(),
        "b.txt.xz": text(rng, 2).encode() * 60 + b"\xff",  # Small enough to share a task.
        "c.txt.xz": b"\xff" + text(rng, 2).encode() * 60,
        "damaged.txt": damaged,
        "mixed.txt": text(rng, 200).encode(),
        "no-blank-lines.txt": text(rng, 90, "\r\n").encode(),
        "stray-cr.txt": b"one\rlong line " * 300 + b"\nand another\n",
        "unbroken.txt": b"a few words " * 300 + b"x" * 6200 + b" and more" * 700,
    }
    for name, content in files.items():
        write(folder / name, COMPRESS[".xz" if name.endswith(".xz") else ""](content))


def write_records(rng, folder):
    texts = [text(rng, rng.choice([0, 1, 1, 1, 3])) for _ in range(25)] + [text(rng, 70)]
    records = [{"text": each} for each in rng.sample([*texts, None], len(texts) + 1)]
    write(folder / "a.jsonl", as_jsonl(records))
    write(folder / "b.json.gz", COMPRESS[".gz"](json.dumps(records).encode()))
    table = io.StringIO()
    csv.writer(table).writerows([["id", "text"], *enumerate(texts)])
    write(folder / "c.csv", table.getvalue())
    pq.write_table(pa.Table.from_pylist(records), folder / "d.parquet", row_group_size=9)


def write_fasta(rng, folder):
    """A fifth of the windows have a letter that rejects them."""
    lengths = rng.choices([10, 130, 400, 4000], k=30)
    bases = ["".join(rng.choices("ACGT" * 140 + "!", k=length)) for length in lengths]
    write(folder / "a.fasta", "".join(f">{name}\n{each}\n" for name, each in enumerate(bases)))


def outcome(folder, settings):
    """Return each split's rows, the rejects and the totals. Packed rows are taken apart."""
    manifest, splits = read_manifest(str(folder)), {}
    for split in {shard.split for shard in manifest.shards}:
        rows = data.read_rows(folder, split)
        if "pack" in settings:
            sequences = data.pieces_of(rows)
            rows = data.joined(sequences) if settings["pack"] == "concat" else sequences
        splits[split] = sorted(map(str, rows)) if "shuffle" in settings else rows
    rejects = [path.read_text().splitlines() for path in folder.glob("_rejects/*")]
    totals = {name: manifest.totals.get(name) for name in ("documents", "rejected", "tokens")}
    return splits, sorted(itertools.chain(*rejects)), totals


CASES = [
    (write_texts, {"documents": "paragraph", "sentences": True, "splits": SPLITS}),
    (write_texts, {"documents": "paragraph", "max_length": 90, "shuffle": 1}),
    (write_texts, {"documents": "line"}),
    (write_texts, {"documents": "file"}),
    (write_texts, {"documents": "file", "sentences": True, "splits": SPLITS}),
    (write_texts, {"documents": "file", "max_length": 90, "stride": 7, "splits": SPLITS}),
    (write_texts, {"documents": "file", "max_length": 90, "overflow": "truncate"}),
    (write_texts, {"documents": "file", "max_length": 900, "pack": "best-fit"}),
    (write_texts, {"documents": "file", "max_length": 90, "pack": "concat"}),
    (write_records, {"sentences": True}),
    (write_records, {"max_length": 90, "stride": 7, "splits": SPLITS}),
    (write_fasta, {"window": 20}),
    (write_fasta, {"window": 20, "max_length": 15, "splits": SPLITS}),
]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(("write_corpus", "settings"), CASES)
def test_rows_are_the_same_for_any_shard_size_and_workers(tmp_path, write_corpus, settings):
    tokenizer = data.tokenizer_with("<s> $A </s>")
    tokenizer = tokenizer.with_dna() if write_corpus is write_fasta else tokenizer
    for seed in SEEDS:
        corpus, outcomes = tmp_path / f"in-{seed}", []
        write_corpus(random.Random(seed), corpus)
        for shard_mb, workers in DIVISIONS:
            config = load_config(None, base=tokenizer.preparation, shard_mb=shard_mb, **settings)
            folder, runner = tmp_path / f"{seed}-{shard_mb}", Runner(workers=workers)
            pipelines.tokenize(
                str(corpus), str(folder), tokenizer, config, runner=runner, max_rejects=10**6
            )
            outcomes.append(outcome(folder, settings))
        assert all(each == outcomes[0] for each in outcomes), seed


def test_a_text_has_the_same_sentences_as_paragraphs_as_a_file_and_as_a_record(tmp_path):
    content = text(random.Random(0), 100)
    sources = {
        "paragraph": write(tmp_path / "a.txt", content),
        "file": tmp_path / "a.txt",
        None: write(tmp_path / "a.jsonl", as_jsonl([{"text": content}])),
    }
    found = set()
    for unit, source in sources.items():
        config = load_config("bytelevel", documents=unit, shard_mb=0.002)
        pipelines.prepare(source, tmp_path / str(unit), config)
        found.add(tuple(row["text"] for row in rows_in(tmp_path / str(unit))))
    assert len(found) == 1


def test_small_paragraphs_make_small_shards(tmp_path):
    path = write(tmp_path / "a.txt", text(random.Random(0), 200))
    config = load_config("bytelevel", shard_mb=0.004)
    summary = pipelines.prepare(str(path), str(tmp_path / "out"), config)
    assert summary.shards == -(-path.stat().st_size // config.output.shard_bytes)


def test_a_file_is_not_cut_into_chunks_to_fit_small_shards(tmp_path):
    path = write(tmp_path / "a.txt", text(random.Random(0), 200))
    assert len(read_documents(path, documents="file", shard_mb=0.001)[0]) == 1
