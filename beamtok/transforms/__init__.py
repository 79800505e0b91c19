"""The stages as Beam transforms, for pipelines of your own. Elements are Arrow record batches."""

from beamtok.transforms.counting import CountWords, LearnTokenizer
from beamtok.transforms.reading import ReadDocuments
from beamtok.transforms.rows import Prepare, Tokenize

__all__ = ["CountWords", "LearnTokenizer", "Prepare", "ReadDocuments", "Tokenize"]
