"""Sentences, in NFC and with whitespace collapsed, to Parquet, on two processes."""

import json
import sys
import unicodedata
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import sentencex


def prepare_file(file, output):
    ids, indices, texts = [], [], []
    with file.open("rb") as lines:
        for record in map(json.loads, lines):
            sentences = sentencex.segment("en", unicodedata.normalize("NFC", record["text"]))
            kept = list(filter(None, (" ".join(sentence.split()) for sentence in sentences)))
            ids += [record["id"]] * len(kept)
            indices += range(len(kept))
            texts += kept
    table = pa.table(
        {"id": ids, "index": indices, "source": pa.repeat(file.name, len(ids)), "text": texts}
    )
    pq.write_table(table, output / f"{file.stem}.parquet")


def prepare(corpus, output):
    files = sorted(corpus.iterdir())
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(prepare_file, files, [output] * len(files)))


if __name__ == "__main__":
    prepare(*map(Path, sys.argv[1:]))
