"""gigatoken encodes each file on all cores, while two threads write the shards."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gigatoken
import numpy as np
from shard_writing import write_plainly, write_shard

corpus, definition, output = map(Path, sys.argv[1:4])
write = write_shard if "tuned" in sys.argv[4:] else write_plainly
tokenizer = gigatoken.Tokenizer(definition)
with ThreadPoolExecutor(2) as writers:
    written = []
    for file in sorted(corpus.iterdir()):
        rows = tokenizer.encode_files(gigatoken.JsonlFileSource([str(file)], field="text")).layout
        ids, offsets = rows.content.data.view(np.int32), np.asarray(rows.offsets, np.int32)
        written.append(writers.submit(write, output / f"{file.stem}.parquet", ids, offsets))
        if len(written) > 2:
            written.pop(0).result()
    for pending in written:
        pending.result()
