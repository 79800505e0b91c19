"""The stages as Beam transforms, for pipelines of your own. Elements are Arrow record batches."""

from beamtok.transforms.counting import CountWords
from beamtok.transforms.reading import ReadDocuments
from beamtok.transforms.rows import Prepare, Tokenize
from beamtok.transforms.training import LearnTokenizer

__all__ = ["CountWords", "LearnTokenizer", "Prepare", "ReadDocuments", "Tokenize"]
