"""The whole way from documents to a dataset's rows: prepare, split, encode, cut, number and pack."""

from collections import Counter, defaultdict
from collections.abc import Callable

import msgspec
import numpy as np
import pyarrow as pa

from beamtok.configs.schema import Config
from beamtok.errors import BadRows
from beamtok.readers.documents import GROUP, Reject
from beamtok.rows.encoding import RowEncoder
from beamtok.rows.groups import Groups, Tally
from beamtok.rows.packing import Overlap, at_multiples, pack
from beamtok.rows.preparing import document_ends, row_settings, with_rows
from beamtok.rows.splits import SPLIT, TRAIN, choose_splits, split_names
from beamtok.rows.table import Rows
from beamtok.tokenizers.normalizer import Normalizer

_DOCUMENT = "_document"

Emit = Callable[[str, pa.RecordBatch], None]  # Takes a split's name and some of its rows.


class Carry(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the rest of a document needs to know of its start, which may be in another shard."""

    split: str | None = None
    next_index: int = 0
    overlap: Overlap = {}


class RowMaker:
    """Makes the rows of one shard of each split. Without an encoder they hold normalized text."""

    def __init__(
        self, config: Config, encoder: RowEncoder | None, emit: Emit, carry: Carry | None = None
    ) -> None:
        self.totals: Counter[str] = Counter()
        self.carry = carry or Carry()
        self._config, self._output, self._prepare = config, config.output, row_settings(config)
        self._encoder, self._emit = encoder, emit
        self._normalizer = Normalizer.of(config.prepare)
        self._split_names = split_names(config.output.splits)
        self._to_pack: dict[str, list[Rows]] = defaultdict(list)
        self._packed_tokens: Counter[str] = Counter()
        self._tally = Tally()

    def add(self, documents: pa.RecordBatch) -> list[Reject]:
        if not len(documents):
            return []
        last_split = TRAIN
        if self._output.splits:
            if SPLIT not in documents.schema.names:
                splits = choose_splits(documents, self._config, self.carry.split)
                documents = documents.append_column(SPLIT, pa.array(splits))
            last_split = self._split_names[documents[SPLIT][-1].as_py()]
        rejects = with_rows(documents, self._prepare, self._add_rows, self.totals)
        _, closes = document_ends(documents[-1:])
        self.carry = Carry() if closes[0] else msgspec.structs.replace(self.carry, split=last_split)
        return rejects

    def close(self) -> None:
        self.totals += self._tally.totals
        while self._to_pack:
            split, sequences = self._to_pack.popitem()
            assert self._output.max_length
            assert self._output.pack
            packed = pack(Rows.concatenate(sequences), self._output.max_length, self._output.pack)
            self._emit(split, packed.to_arrow())

    def _add_rows(self, rows: Rows) -> None:
        if not len(rows):
            return
        # Nothing changes until every row is encoded, since BadRows makes the caller try again.
        totals: Counter[str] = Counter()
        encoded = {}
        for split, chosen in self._rows_by_split(rows).items():
            with BadRows.among(chosen):
                some = rows if len(chosen) == len(rows) else rows.take(chosen)
                encoded[split] = self._encode(some.without_label(SPLIT), totals)
        self.totals += totals
        before = self.carry
        for split, some in encoded.items():
            if len(some):
                self.carry = self._place(split, some, before)

    def _rows_by_split(self, rows: Rows) -> dict[str, np.ndarray]:
        """The last row's split comes last, so that it sets the carry."""
        if not self._output.splits:
            return {TRAIN: np.arange(len(rows))}
        splits = rows.labels[SPLIT].to_numpy()
        present = np.flatnonzero(np.bincount(splits))
        in_order = sorted(present, key=lambda number: number == splits[-1])
        return {self._split_names[number]: np.flatnonzero(splits == number) for number in in_order}

    def _encode(self, rows: Rows, totals: Counter[str]) -> Rows:
        if self._encoder:
            rows = self._encoder.encode(rows, totals)
        else:
            rows = rows.with_columns({"text": self._normalizer.apply(rows.columns["text"])})
        # A chunk may turn out blank, and a packed row has no way to show an empty sequence.
        may_be_empty = rows.opens & rows.closes & (not self._output.pack)
        kept = (rows.lengths > 0) | may_be_empty
        return rows if kept.all() else rows.take(np.flatnonzero(kept))

    def _place(self, split: str, rows: Rows, before: Carry) -> Carry:
        length, overlap = self._output.max_length, before.overlap
        if length and self._output.pack == "concat" and not self._config.input.chat:
            rows = at_multiples(rows, length, self._packed_tokens[split])
            self._packed_tokens[split] += len(rows.columns["input_ids"].values)
        elif self._encoder and self._encoder.windows:
            rows, overlap = self._encoder.windows.cut(rows, overlap)
        if length or self._prepare.sentences:  # Otherwise the reader's index holds.
            rows = rows.numbered(before.next_index)
        self._keep(split, rows)
        return Carry(split, rows.labels["index"][-1].as_py() + 1, overlap)

    def _keep(self, split: str, rows: Rows) -> None:
        if GROUP in rows.labels.schema.names:
            groups, documents = Groups.of(rows.labels, GROUP), rows.opens.astype(np.int64)
            self._tally.add(split, groups, documents=documents, tokens=rows.tokens)
            rows = rows.without_label(GROUP)
        if self._output.pack:
            self._to_pack[split].append(rows)
        else:
            self._emit(split, rows.to_arrow())


class TokenCounter(RowMaker):
    """Finds how many tokens each of a number of documents would add to a dataset."""

    def __init__(self, config: Config, encoder: RowEncoder | None, documents: int) -> None:
        super().__init__(config, encoder, emit=lambda *_: None)
        self.tokens, self._closed = np.zeros(documents, np.int64), 0

    def add(self, documents: pa.RecordBatch) -> list[Reject]:
        _, closes = document_ends(documents)
        numbers = self._closed + np.cumsum(closes) - closes
        self._closed += int(closes.sum())
        return super().add(documents.append_column(_DOCUMENT, pa.array(numbers)))

    def _keep(self, split: str, rows: Rows) -> None:
        np.add.at(self.tokens, rows.labels[_DOCUMENT].to_numpy(), rows.tokens)
