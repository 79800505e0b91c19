"""From rows to the arguments of a causal language model of `transformers`.

Its eager and SDPA attention find packed sequences by `position_ids`, but only when there is neither
an `attention_mask` nor a cache. Its FlashAttention does so only in a batch of one row, so it is given
the bounds, which count through the batch row after row.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from beamtok.errors import InputError, UsageError
from beamtok.rows.finishing import IGNORED, labels_of

_READ = ("input_ids", "attention_mask", "loss_mask", "position_ids", "labels")

_Row = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Collator:
    """Takes rows of our datasets or of `datasets.load_dataset`, as lists, arrays or tensors.

    Rows are padded on the right to the longest. No token attends to padding or learns it, so any
    `pad_id` will do. With `flatten`, a batch is one packed row without padding.
    """

    flatten: bool = False
    pad_id: int = 0

    def __call__(self, batch: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        rows = list(map(_unpadded, batch))
        if self.flatten or any("position_ids" in row for row in rows):
            return self._packed(rows)
        return {
            "input_ids": _stacked(rows, "input_ids", self.pad_id),
            "attention_mask": _stacked(rows, "attention_mask", 0),
            "labels": _stacked(rows, "labels", IGNORED),
        }

    def _packed(self, rows: list[_Row]) -> dict[str, Any]:
        for row in rows:
            row.setdefault("position_ids", np.arange(len(row["input_ids"])))
        if self.flatten:
            names = ("input_ids", "labels", "position_ids")
            rows = [{name: np.concatenate([row[name] for row in rows]) for name in names}]
        width = max(len(row["input_ids"]) for row in rows)
        for row in rows:  # A row's padding is one more sequence.
            padding = np.arange(width - len(row["input_ids"]))
            row["position_ids"] = np.append(row["position_ids"], padding)
        positions = _stacked(rows, "position_ids", 0)
        opens = (positions == 0).numpy()
        bounds = torch.from_numpy(np.append(np.flatnonzero(opens), opens.size).astype(np.int32))
        longest = int(bounds.diff().max())
        return {
            "input_ids": _stacked(rows, "input_ids", self.pad_id),
            "labels": _stacked(rows, "labels", IGNORED),
            "position_ids": positions,
            "seq_idx": torch.from_numpy(opens.cumsum(1, np.int32) - 1),  # For Mamba's layers.
            "cu_seq_lens_q": bounds,
            "cu_seq_lens_k": bounds,
            "max_length_q": longest,
            "max_length_k": longest,
            "use_cache": False,
        }


def _unpadded(given: Mapping[str, Any]) -> _Row:
    """Return a row's real tokens and their labels."""
    if not isinstance(given, Mapping) or np.ndim(given.get("input_ids", 0)) != 1:
        raise UsageError(
            "The collator takes a list of rows that have `input_ids`. An IterableShardDataset gives "
            "whole batches: load it with `batch_size=None`, or give `Trainer` a ShardDataset."
        )
    # `datasets` gives a null as None, or in its NumPy and PyTorch formats as NaN.
    row = {name: np.asarray(given[name]) for name in _READ if name in given}
    if "attention_mask" in row and not row["attention_mask"].ndim:
        del row["attention_mask"]
        if "position_ids" not in row:
            raise UsageError(
                "These rows are packed, but have lost their `position_ids`. `Trainer` removes them "
                "if the model takes none, and such a model cannot keep documents apart. Tokenize "
                "without --pack."
            )
    length = len(row["input_ids"])
    for name, column in row.items():
        if column.shape != (length,):
            raise InputError(f"A row's `{name}` does not have one item for each token. Remove it.")
    if "attention_mask" not in row:
        used = np.asarray(given.get("seq_lengths", length)).sum()
        row["attention_mask"] = np.arange(length) < used
    row["labels"] = labels_of(row | {"input_ids": row.get("labels", row["input_ids"])})
    real = row["attention_mask"] > 0
    row = {name: column[real] for name, column in row.items()}
    row["labels"][:1] = IGNORED  # Nothing predicts it, and `flatten` puts another row before it.
    return row


def _stacked(rows: list[_Row], name: str, filler: int) -> torch.Tensor:
    table = np.full((len(rows), max(len(row[name]) for row in rows)), filler, np.int64)
    for line, row in zip(table, rows, strict=True):
        line[: len(row[name])] = row[name]
    return torch.from_numpy(table)
