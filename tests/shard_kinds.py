"""Shards of every kind, each with the rows that a reader should find in it."""

import base64
import random
import string
from pathlib import Path

import numpy as np
import pyarrow as pa

from beamtok import Tokenizer, pipelines
from beamtok.dataset.formats.parquet import ParquetWriter
from beamtok.ragged import Ragged, offsets_of
from beamtok.rows.finishing import finish
from tests.corpora import rows_in, write

EXAMPLES = Path(__file__).parent.parent / "examples"
SIZES = (50_000, 150_000)
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}<|endoftext|>{% endfor %}"
KINDS = {
    "plain": ("sample", {"masks": ["special_tokens_mask", "token_type_ids"]}),
    "packed": ("sample", {"max_length": 64, "pack": "best-fit", "pad": True}),
    "chat": ("chats.jsonl", {"chat": True, "chat_template": TEMPLATE}),
    "dna": ("genome.fasta", {"max_length": 50, "pad": True}),
}


def random_rows(rng, count, longest=None, highest=None):
    longest = longest or rng.choice([1, 2, 9, 400])
    highest = highest or rng.choice([1, 256, 257, 50_000, 150_000, 2**31])
    offsets = offsets_of(rng.integers(longest + 1, size=count) * (rng.random(count) < 0.8))
    ids = rng.integers(highest, size=offsets[-1], dtype=np.int32)
    mask = rng.integers(*rng.choice([[-2, 7], [1, 2], [-128, 128]]), len(ids), dtype=np.int8)
    columns = {"input_ids": ids, "token_mask": mask, "loss_mask": (ids % 2).astype(np.float32)}
    labels = {"source": ["a"] * count, "input_ids.kept": [{"n": [1], "s": None}] * count}
    return pa.record_batch(
        labels | {name: Ragged(each, offsets).to_lists() for name, each in columns.items()}
    )


def unusual_shard(folder):
    rng, writer = np.random.default_rng(0), ParquetWriter()
    shapes = [(50, 9, 200), (50, 9, 1), (300, 900, 2_000_000), (1, 1, 9), (40, 70, 150_000)]
    batches = [
        random_rows(rng, *shape).select(["source", "input_ids", "token_mask"]) for shape in shapes
    ]
    for batch in batches:
        writer.write(batch)
    path = write(folder / "unusual.parquet", writer.close()[0].data)
    return str(path), [
        row for rows in batches for each in finish(rows, None) for row in each.to_pylist()
    ]


def make_shards(kind, size, folder, monkeypatch):
    """The expected rows are those of the same job with every column left to pyarrow."""
    (name, settings), tokenizer = KINDS[kind], spread_tokenizer(size, folder)
    corpus = EXAMPLES / name
    if kind == "dna":
        bases = "".join(random.Random(0).choices("ACGTN", [50, 50, 50, 50, 1], k=20_003))
        corpus, tokenizer = (
            write(folder / name, f">one\n{bases}\n>two\nACG\n"),
            tokenizer.with_dna(),
        )
    pipelines.tokenize([corpus], folder / "ours", tokenizer, **settings)
    with monkeypatch.context() as patched:
        patched.setattr("beamtok.dataset.formats.parquet._encode", lambda _: None)
        pipelines.tokenize([corpus], folder / "twin", tokenizer, **settings)
    files = sorted(map(str, (folder / "ours").rglob("*.parquet")))
    return files, rows_in(folder / "twin")


def spread_tokenizer(size, folder):
    """Bytes and pairs of letters, with ids all the way up to `size`."""
    pairs = [(a + b).encode() for a in f" {string.ascii_lowercase}" for b in string.ascii_lowercase]
    tokens = [*(bytes([byte]) for byte in range(256)), *pairs]
    ranks = [*range(256), *sorted(random.Random(0).sample(range(256, size - 1), len(pairs)))]
    lines = (
        b"%s %d\n" % (base64.b64encode(token), rank)
        for token, rank in zip(tokens, ranks, strict=True)
    )
    path = write(folder / "spread.tiktoken", b"".join(lines))
    return Tokenizer.load(path, pattern="gpt2", special_tokens={"<|endoftext|>": size - 1})
