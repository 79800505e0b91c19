"""The whole way from documents to a dataset's rows: prepare, encode, number, split and pack."""

from collections import Counter, defaultdict
from collections.abc import Callable

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from beamtok.configs.schema import Config
from beamtok.errors import BadRows
from beamtok.readers.documents import GROUP, Reject
from beamtok.rows.encoding import RowEncoder
from beamtok.rows.packing import pack
from beamtok.rows.preparing import row_settings, with_rows
from beamtok.rows.table import Rows
from beamtok.rows.windows import at_multiples
from beamtok.tokenizers.normalizer import Normalizer
from beamtok.tokenizers.ragged import Ragged

TRAIN = "train"
_HASHED_BYTES = 1 << 16  # Enough to tell documents apart, and within any chunk of a long one.

Emit = Callable[[str, pa.RecordBatch], None]  # Takes a split's name and some of its rows.


class Carry(msgspec.Struct, array_like=True):
    """What the rest of a document needs to know of its start, which may be in another shard."""

    next_index: int = 0
    split: str = TRAIN


class RowMaker:
    """Makes the rows of one shard of each split. Without an encoder they hold normalized text."""

    def __init__(
        self, config: Config, encoder: RowEncoder | None, emit: Emit, carry: Carry | None = None
    ) -> None:
        self.totals: Counter[str] = Counter()
        self.carry = carry or Carry()
        self._output, self._prepare = config.output, row_settings(config)
        self._encoder, self._emit = encoder, emit
        self._normalizer = Normalizer(config.prepare.unicode, config.prepare.whitespace)
        if config.input.chat or (encoder and encoder.normalizer == self._normalizer):
            self._normalizer = Normalizer()
        self._to_pack: dict[str, list[Rows]] = defaultdict(list)
        self._packed_tokens: Counter[str] = Counter()

    def add(self, documents: pa.RecordBatch) -> list[Reject]:
        if GROUP in documents.schema.names:
            documents = documents.drop_columns(GROUP)
        return with_rows(documents, self._prepare, self._add_rows, self.totals)

    def close(self) -> None:
        for split, parts in self._to_pack.items():
            assert self._output.max_length
            assert self._output.pack
            packed = pack(Rows.concatenate(parts), self._output.max_length, self._output.pack)
            self._emit(split, packed.to_arrow())

    def _add_rows(self, rows: Rows) -> None:
        if not len(rows):
            return
        splits, totals = self._choose_splits(rows), Counter[str]()
        encoded = {}
        for name, chosen in splits.items():
            with BadRows.among(chosen):
                some = rows if len(splits) == 1 else rows.take(chosen)
                some = some.with_columns(
                    {key: self._normalizer.apply(text) for key, text in some.columns.items()}
                )
                encoded[name] = self._encoder.encode(some, totals) if self._encoder else some
        self.totals += totals
        next_index = self.carry.next_index
        for name, some in encoded.items():  # The last row's split comes last, and sets the carry.
            self.carry = Carry(next_index, name)
            if len(some):
                self._place(name, some)

    def _choose_splits(self, rows: Rows) -> dict[str, np.ndarray]:
        """Draw lots by each document's content, so that its copies go where it goes."""
        if not self._output.splits:
            return {TRAIN: np.arange(len(rows))}
        names = [*sorted(self._output.splits), TRAIN]
        bounds = np.cumsum([self._output.splits[name] for name in names[:-1]])
        firsts = np.flatnonzero(rows.opens)
        texts = rows.columns["text"]
        starts, ends = (
            texts.offsets[firsts],
            texts.offsets[np.append(firsts[1:], len(rows))[: len(firsts)]],
        )
        lots = _lots(texts.spans(starts, np.minimum(ends, starts + _HASHED_BYTES)))
        of_document = np.append(
            names.index(self.carry.split), np.searchsorted(bounds, lots, "right")
        )
        of_row = of_document[np.cumsum(rows.opens)]
        in_order = sorted(np.unique(of_row), key=lambda number: number == of_row[-1])
        return {names[number]: np.flatnonzero(of_row == number) for number in in_order}

    def _place(self, split: str, rows: Rows) -> None:
        length = self._output.max_length
        if length and self._output.pack == "concat":
            rows = at_multiples(rows, length, self._packed_tokens[split])
            self._packed_tokens[split] += len(rows.columns["input_ids"].values)
        if len(rows) and (length or self._prepare.sentences):  # Otherwise the reader's index holds.
            numbers = np.arange(len(rows))
            index = numbers - np.maximum.accumulate(
                np.where(rows.opens, numbers, -self.carry.next_index)
            )
            rows, self.carry.next_index = rows.with_index(index), int(index[-1]) + 1
        if self._output.pack:
            self._to_pack[split].append(rows)
        else:
            self._emit(split, rows.to_arrow())


def _lots(texts: Ragged) -> np.ndarray:
    """Map each text to a number from 0 to 1."""
    hashes = map(xxhash.xxh3_64_intdigest, texts.to_binary().to_pylist())
    return np.fromiter(hashes, np.uint64, len(texts)) / 2.0**64
