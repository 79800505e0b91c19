"""Giving each document a split by its content, so that all its copies are in the same split."""

import json
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import xxhash

from beamtok.chats import Chat
from beamtok.configs.schema import Config
from beamtok.ragged import Ragged, side_by_side
from beamtok.readers.documents import OPENING_BYTES, PAIR
from beamtok.rows.preparing import document_ends

TRAIN = "train"
SPLIT = "_split"  # A column that takes each document's split to its rows.


def split_names(shares: Mapping[str, float]) -> list[str]:
    return [*sorted(shares), TRAIN]


def choose_splits(documents: pa.RecordBatch, config: Config, unfinished: str | None) -> np.ndarray:
    """Return each row's number in `split_names`. A chunk follows the first of its document.

    `unfinished` is the split of a document that the batch before left unfinished.
    """
    shares = config.output.splits
    names = split_names(shares)
    bounds = np.cumsum([shares[name] for name in names[:-1]])
    by_hash = np.searchsorted(bounds, _hash_fractions(_contents(documents, config)), "right")
    opens, _ = document_ends(documents)
    if unfinished and not opens[0]:
        by_hash[0] = names.index(unfinished)
    first_chunks = np.maximum.accumulate(np.arange(len(documents)) * opens)
    splits: np.ndarray = by_hash[first_chunks]
    return splits


def _contents(documents: pa.RecordBatch, config: Config) -> Ragged:
    """Return the text as it was read. Of a document that may come in chunks, only the opening."""
    texts = Ragged.from_arrow(documents["text"])
    if config.input.pair_field:
        return side_by_side(texts, Ragged.from_arrow(documents[PAIR]))
    if config.input.chat:
        return Ragged.from_texts(list(map(_messages_as_text, texts.to_binary().to_pylist())))
    if texts.lengths.max() <= OPENING_BYTES:
        return texts
    starts = texts.offsets[:-1]
    return texts.spans(starts, starts + np.minimum(texts.lengths, OPENING_BYTES))


def _messages_as_text(chat: bytes) -> str:
    """Parquet gives all messages one order of keys, which must not change a chat's split."""
    messages = Chat.from_json(chat).messages if chat else []
    in_order = [each if len(each) <= 2 else dict(sorted(each.items())) for each in messages]
    return json.dumps(in_order, ensure_ascii=False)


def _hash_fractions(texts: Ragged) -> np.ndarray:
    """Map each text to a number from 0 to 1. Changing this would move users' documents."""
    hashes = map(xxhash.xxh3_64_intdigest, texts.to_binary().to_numpy(zero_copy_only=False))
    return np.fromiter(hashes, np.uint64, len(texts)) / 2.0**64
