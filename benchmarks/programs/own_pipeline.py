"""beamtok's transforms in a pipeline of the user's, which writes the results itself."""

import sys
import uuid

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
from shard_writing import write_shard

from beamtok.transforms import CountWords, LearnTokenizer, Prepare, ReadDocuments, Tokenize

job, corpus, output, *definition = sys.argv[1:]


def write_ids(rows):
    ids = rows["input_ids"]
    write_shard(f"{output}/{uuid.uuid4()}.parquet", ids.values.to_numpy(), ids.offsets)


def write_text(rows):
    pq.write_table(pa.table(rows), f"{output}/{uuid.uuid4()}.parquet")


with beam.Pipeline(argv=["--runner=FnApiRunner", "--direct_num_workers=2"]) as pipeline:
    if job == "tokenize":
        documents = pipeline | ReadDocuments(corpus, "lossless")
        _ = documents | Tokenize(*definition) | beam.Map(write_ids)
    elif job == "prepare":
        _ = pipeline | ReadDocuments(corpus) | Prepare() | beam.Map(write_text)
    else:
        learned = pipeline | ReadDocuments(corpus) | CountWords() | LearnTokenizer()
        _ = learned | beam.Map(lambda tokenizer: tokenizer.save(output))
