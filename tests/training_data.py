"""Small tokenizers and corpora, and ways to make and read datasets of them."""

import functools
import json
import random
from collections import defaultdict

import pyarrow.parquet as pq

from beamtok import Tokenizer, load_config, pipelines
from beamtok.dataset.manifest import read_manifest

WORDS = ["the", "river", "runs", "Past", "old", "mills", "घर", "and", "stones.", "then,", "42"]
START, END = "<s>", "</s>"


def texts(count, most_words=60, seed=0):
    generator = random.Random(seed)
    return [
        " ".join([f"n{number}", *generator.choices(WORDS, k=generator.randrange(most_words))])
        for number in range(count)
    ]


@functools.cache
def tokenizer_with(single="$A", **settings):
    """A lossless tokenizer with this template, and with start and end tokens unless told not."""
    settings = {"bos_token": START, "eos_token": END, "pad_token": "<pad>"} | settings
    tokens = (START, END, "<pad>", "<|endoftext|>", "<sep>", "<|start|>", "<think>")
    return Tokenizer.train(
        texts(50),
        "lossless",
        vocab_size=320,
        special_tokens=tokens,
        single=single,
        pair=single.replace("$A", "$A <sep> $B"),
        **settings,
    )


def write_records(path, records):
    """Write JSON Lines. Each record, or text, gets its number as its id."""
    records = [{"text": each} if isinstance(each, str) else each for each in records]
    lines = [json.dumps({"id": str(number), **each}) for number, each in enumerate(records)]
    path.write_text("\n".join(lines), "utf-8")
    return path


def tokenize(source, output, tokenizer, max_rejects=0, **settings):
    config = load_config(None, base=tokenizer.preparation, **settings)
    return pipelines.tokenize(str(source), str(output), tokenizer, config, max_rejects=max_rejects)


def read_rows(folder, split="train"):
    shards = [shard for shard in read_manifest(str(folder)).shards if shard.split == split]
    return [row for shard in shards for row in pq.read_table(folder / shard.path).to_pylist()]


def rows_of(records, folder, tokenizer, **settings):
    tokenize(write_records(folder / "in.jsonl", records), folder / "out", tokenizer, **settings)
    return read_rows(folder / "out")


def pieces_of(rows, column="input_ids"):
    """Map each document's id to its rows, or packed sequences, in the order of their `index`."""
    pieces = defaultdict(dict)
    for row in rows:
        if "seq_lengths" in row:
            sequences = zip(row["id"], row["index"], row["seq_lengths"], strict=True)
        else:
            sequences = [(row["id"], row["index"], sum(row["attention_mask"]))]
        start = 0
        for name, index, length in sequences:
            assert index not in pieces[name]
            pieces[name][index] = row[column][start : start + length]
            start += length
    return {name: [each[index] for index in range(len(each))] for name, each in pieces.items()}


def joined(pieces, stride=0):
    """Put each document together again."""
    return {
        name: first + [token for piece in rest for token in piece[stride:]]
        for name, (first, *rest) in pieces.items()
    }


def encoded(documents, tokenizer, tail=()):
    return {str(number): [*tokenizer.encode(text), *tail] for number, text in enumerate(documents)}
