"""beamtok's transforms in a pipeline of the user's."""

import sys

import apache_beam as beam

from beamtok import transforms as bt
from beamtok.pipelines import Runner

job, corpus, output, *definition = sys.argv[1:]

with beam.Pipeline(options=Runner().options) as pipeline:
    documents = pipeline | bt.ReadDocuments(corpus)
    if job == "prepare":
        _ = documents | bt.Prepare() | bt.WriteDataset(output)
    elif job == "tokenize":
        _ = documents | bt.Tokenize(*definition) | bt.WriteDataset(output)
    else:
        tokenizer = documents | bt.CountWords() | bt.LearnTokenizer()
        if job == "train":
            _ = tokenizer | bt.WriteTokenizer(output)
        else:
            _ = documents | bt.Tokenize(tokenizer) | bt.WriteDataset(output)
