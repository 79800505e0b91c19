"""Datasets and a collator for PyTorch and `transformers`. Importing this needs PyTorch."""

from beamtok.torch.collator import Collator
from beamtok.torch.datasets import IterableShardDataset, ShardDataset

__all__ = ["Collator", "IterableShardDataset", "ShardDataset"]
