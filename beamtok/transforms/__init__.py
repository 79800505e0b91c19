"""The Beam transforms that the commands are made of, and that pipelines of your own can use."""

from beamtok.transforms.reading import ReadCounts, ReadDocuments
from beamtok.transforms.stages import CountWords, MapDocuments, Prepare, Tokenize
from beamtok.transforms.to_batches import ToBatches
from beamtok.transforms.training import LearnTokenizer, WriteTokenizer
from beamtok.transforms.writing import WriteDataset

__all__ = [
    "CountWords",
    "LearnTokenizer",
    "MapDocuments",
    "Prepare",
    "ReadCounts",
    "ReadDocuments",
    "ToBatches",
    "Tokenize",
    "WriteDataset",
    "WriteTokenizer",
]
