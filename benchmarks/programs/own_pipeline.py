"""beamtok's transforms in a pipeline of the user's, which writes each batch itself."""

import sys
import uuid

import apache_beam as beam
from shard_writing import write_shard

from beamtok.transforms import ReadDocuments, Tokenize

corpus, definition, output = sys.argv[1:]


def write(rows):
    ids = rows["input_ids"]
    write_shard(f"{output}/{uuid.uuid4()}.parquet", ids.values.to_numpy(), ids.offsets)


with beam.Pipeline(argv=["--runner=FnApiRunner", "--direct_num_workers=2"]) as pipeline:
    _ = pipeline | ReadDocuments(corpus, "lossless") | Tokenize(definition) | beam.Map(write)
