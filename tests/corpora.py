"""Writing small corpora, and reading back what the readers and the jobs make of them."""

import bz2
import gzip
import json
import lzma
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from beamtok.configs.loading import load_config
from beamtok.readers.hashing import byte_ranges, hash_range
from beamtok.readers.listing.sources import find_sources
from beamtok.readers.plan import has_ranges, plan_tasks, shared_out
from beamtok.readers.preflight import inspect_sources

COMPRESS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}
WORDS = [
    "the",
    "river",
    "Lamp",
    "stone's",
    "42",
    "नदी",
    "किताब",
    "灯台",
    "é",
    "🙂",
    "a,b",
    '"so"',
    "end.",
]


def prose(rng, words):
    return " ".join(rng.choices(WORDS, k=words))


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def as_jsonl(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


def some_jsonl(seed, count):
    rng = random.Random(seed)
    return as_jsonl({"id": f"{seed}-{each}", "text": prose(rng, 20)} for each in range(count))


def read_documents(*inputs, workers=1, config="lossless", **settings):
    """Plan and read as a job does, without Beam. Return the documents as dicts, and the rejects."""
    config = load_config(config, **{"documents": "line", **settings})
    sources = find_sources(list(map(str, inputs)), config.input.format)
    options = inspect_sources(sources, config)
    lines = {
        source.name: [
            hash_range(byte_range).lines
            for byte_range in byte_ranges(
                source.path, source.size, options.part_bytes(source), True
            )
        ]
        for source in sources
        if has_ranges(source, options)
    }
    tasks = shared_out(list(plan_tasks(sources, options, lines)), options, workers)
    batches = [(task.sources[0].name, batch) for task in tasks for batch in task.batches(options)]
    in_order = [batch for _, batch in sorted(batches, key=lambda each: (each[0], each[1].part))]
    documents = [row for batch in in_order for row in batch.documents.to_pylist()]
    return documents, [reject for batch in in_order for reject in batch.rejects]


def texts_of(*inputs, **settings):
    documents, rejects = read_documents(*inputs, **settings)
    assert not rejects
    return [document["text"] for document in documents]


def files_in(folder):
    """Return the content of each file under a folder, by relative path."""
    paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    paths = [path for path in paths if not path.name.endswith(".beamtok-lock")]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def rows_in(folder):
    shards = json.loads((folder / "_manifest.json").read_text())["shards"]
    return [row for shard in shards for row in pq.read_table(folder / shard["path"]).to_pylist()]
