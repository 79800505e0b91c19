"""Read the large mix and write as many ids as it gives, on two threads, without tokenizing."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq
from shard_writing import write_shard

large, mix, shards, output = map(Path, sys.argv[1:])
repeats = (large / "0.jsonl").stat().st_size // (mix / "0.jsonl").stat().st_size
encoded = [pq.read_table(path)["input_ids"].combine_chunks() for path in shards.rglob("*.parquet")]


def read(path):
    fields = pa.schema({"id": pa.string(), "text": pa.string()})
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=16 << 20)
    for _ in pyarrow.json.open_json(
        path, reading, pyarrow.json.ParseOptions(fields, unexpected_field_behavior="ignore")
    ):
        pass


def write(number, rows):
    write_shard(output / f"{number}.parquet", rows.values.to_numpy(), rows.offsets)


started = time.perf_counter()
with ThreadPoolExecutor(2) as pool:
    list(pool.map(read, large.iterdir()))
    list(pool.map(write, range(len(encoded) * repeats), encoded * repeats))
print(json.dumps({"seconds": time.perf_counter() - started}))
