"""Train tokenizers and tokenize corpora with Apache Beam."""

import importlib
from typing import TYPE_CHECKING, Any

from beamtok.errors import BeamtokError, InputError, UsageError

if TYPE_CHECKING:
    from beamtok.configs.loading import load_config
    from beamtok.loader.batches import open_shards
    from beamtok.loader.merging import merge_shards
    from beamtok.tokenizers.tokenizer import Tokenizer

__version__ = "0.2.0"
__all__ = [
    "BeamtokError",
    "InputError",
    "Tokenizer",
    "UsageError",
    "load_config",
    "merge_shards",
    "open_shards",
]

# Imported on first use, so that `beamtok --help` does not wait for Numba.
_HOMES = {
    "Tokenizer": "tokenizers.tokenizer",
    "load_config": "configs.loading",
    "merge_shards": "loader.merging",
    "open_shards": "loader.batches",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'beamtok' has no attribute {name!r}")
    return getattr(importlib.import_module(f"beamtok.{_HOMES[name]}"), name)
