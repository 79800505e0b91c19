"""tokenizers 1.x encodes each file on all cores, while other threads read and write."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.json
import tokenizers
from shard_writing import write_shard

corpus, definition, output = map(Path, sys.argv[1:])
tokenizer = tokenizers.Tokenizer.from_file(str(definition)).compile()


def tokenize(file):
    table = pyarrow.json.read_json(file, pyarrow.json.ReadOptions(block_size=32 << 20))
    encoded = tokenizer.encode_batch(table["text"].to_pylist(), add_special_tokens=False)
    rows = [np.from_dlpack(row.ids_dlpack) for row in encoded]
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    write_shard(output / f"{file.stem}.parquet", np.concatenate(rows).astype(np.int32), offsets)


with ThreadPoolExecutor(2) as pool:
    list(pool.map(tokenize, sorted(corpus.iterdir())))
