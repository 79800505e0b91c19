"""Conversations to Parquet with `apply_chat_template`, on two processes, without a loss mask."""

import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pyarrow as pa
from shard_writing import write_plainly
from transformers import PreTrainedTokenizerFast

corpus, model, output = map(Path, sys.argv[1:])
os.environ["TOKENIZERS_PARALLELISM"] = "false"
tokenizer = PreTrainedTokenizerFast.from_pretrained(model)


def tokenize_file(file):
    chats = [json.loads(line)["messages"] for line in file.read_bytes().splitlines()]
    ids = pa.array(tokenizer.apply_chat_template(chats, return_dict=False), pa.list_(pa.int32()))
    write_plainly(output / f"{file.stem}.parquet", ids.values, ids.offsets)


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(tokenize_file, sorted(corpus.iterdir())))
