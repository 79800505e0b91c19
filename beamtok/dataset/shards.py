"""Datasets of rows: each part is written as shards, or as spills that become shuffled shards."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from beamtok import storage
from beamtok.arrays import Int64s
from beamtok.configs.schema import Config, Output
from beamtok.dataset import spills
from beamtok.dataset.formats.megatron import MegatronWriter
from beamtok.dataset.formats.parquet import ParquetWriter
from beamtok.dataset.formats.writers import TextWriter, Writer
from beamtok.dataset.manifest import StoredFile
from beamtok.dataset.publishing import Staging
from beamtok.dataset.recipe import Recipe
from beamtok.errors import InputError, UsageError
from beamtok.layout import DATA, SPILLS
from beamtok.ragged import Ragged
from beamtok.readers.documents import Reject
from beamtok.rows.finishing import ID_COLUMNS, count_real_tokens, token_faults
from beamtok.rows.maker import Carry, Emit, RowMaker
from beamtok.rows.splits import TRAIN
from beamtok.tokenizers.post_processor import Padding

_SORT_KEY = "_place"  # A random 63-bit number. Shuffled rows are in its order.
_MOST_TO_SORT = 512 << 20  # A partition may be twice this, and Arrow's offsets end at 2 GiB.
_IDS = pa.list_(pa.field("element", pa.int32(), False))
_NARROW_IDS = pa.list_(pa.field("element", pa.uint16(), False))  # They halve a spill.
_SORTED_BYTES = 4 << 20  # Are copied at a time.


class RowRecipe(Recipe):
    reduce_stage = "Shuffling"

    @property
    def padding(self) -> Padding | None:
        return self.encoder.padding if self.encoder else None

    @property
    def vocab_size(self) -> int:
        return self.tokenizer.get().vocab_size if self.tokenizer else 1 << 31

    def row_maker(self, emit: Emit, carry: Carry | None) -> RowMaker | _RowCopier:
        return RowMaker(self.config, self.encoder, emit, carry)

    def part_writer(self, staging: Staging, name: str, carry: Carry | None) -> PartSharder:
        return PartSharder(self, staging, name, carry)

    def shard_writer(self) -> Writer:
        output = self.config.output
        if output.format == "megatron":
            return MegatronWriter(self.vocab_size, output.shuffle is not None)
        return TextWriter() if output.format == "text" else ParquetWriter(self.padding)

    @staticmethod
    def hash_keys(rows: pa.RecordBatch) -> Int64s:
        keys: Int64s = rows[_SORT_KEY].to_numpy() >> (63 - spills.KEY_BITS)
        return keys

    def partition_bytes(self, spilled_bytes: int, text_bytes: int) -> int:
        """A shuffled shard stands for as much text as any other, as far as memory allows."""
        growth = min(max(spilled_bytes / max(text_bytes, 1), 0.5), 4)
        return min(int(self.config.output.shard_bytes * growth), _MOST_TO_SORT)

    def reduce(self, partition: Iterable[pa.RecordBatch]) -> Writer:
        rows, writer = spills.concatenated(list(partition)), self.shard_writer()
        order = np.argsort(rows[_SORT_KEY].to_numpy(), kind="stable")
        rows = rows.drop_columns(_SORT_KEY)
        for some in np.array_split(order, min(len(order), rows.nbytes // _SORTED_BYTES + 1)):
            writer.write(_with_ids(spills.take(rows, some), _IDS))
        return writer


class PrepareRecipe(RowRecipe):
    name, stage = "prepare", "Preparing"

    @classmethod
    def in_effect(cls, config: Config) -> Config:
        if config.input.chat or config.input.pair_field or config.output.format == "megatron":
            raise UsageError(
                "Chats, pairs and Megatron's format are for `tokenize`, not `prepare`."
            )
        if config.output.format == "text" and config.prepare.whitespace != "all":
            raise UsageError("Text output has one row on each line, so it needs --whitespace all.")
        return super().in_effect(config)


class TokenizeRecipe(RowRecipe):
    name, stage = "tokenize", "Tokenizing"


class GivenRowsRecipe(TokenizeRecipe):
    """For batches of a user's own that have ids already."""

    takes_documents = False

    def row_maker(self, emit: Emit, carry: Carry | None) -> _RowCopier:
        if self.config.output.splits or self.config.output.format == "text":
            raise UsageError("Splits and text output need documents, and these are rows of ids.")
        return _RowCopier(emit)


class _RowCopier:
    """Counts each row as a document, and sends it to the split that its `split` column names."""

    carry = None

    def __init__(self, emit: Emit) -> None:
        self._emit, self.totals = emit, Counter[str]()

    def add(self, rows: pa.RecordBatch) -> list[Reject]:
        try:
            rows = _with_ids(rows, _IDS)
        except (ValueError, pa.ArrowException) as error:
            raise InputError(f"A batch's ids cannot be used: {error}.") from None
        for fault in token_faults(rows, 1 << 31):
            raise InputError(f"A batch has {fault}. Check the step that made it.")
        self.totals["written"] += len(rows)
        if "split" not in rows.schema.names:
            self._emit(TRAIN, rows)
            return []
        for split in pc.unique(rows["split"]).to_pylist():
            if not Output.is_split_name(str(split or "")):
                raise InputError(f"{split!r} is no name for a split. Use letters, digits and _.")
            self._emit(
                str(split), rows.filter(pc.equal(rows["split"], split)).drop_columns("split")
            )
        return []

    def close(self) -> None:
        pass


class PartSharder:
    def __init__(self, recipe: RowRecipe, staging: Staging, name: str, carry: Carry | None) -> None:
        self._staging, self._name, self._seed = staging, name, recipe.config.output.shuffle
        self._maker = recipe.row_maker(self._write, carry)
        compression = (
            "zstd" if storage.is_url(staging.folder) else None
        )  # A disk is quicker than that.
        spill_writer = functools.partial(spills.SpillWriter, recipe.hash_keys, compression)
        self._writers: dict[str, Writer] = defaultdict(
            recipe.shard_writer if self._seed is None else spill_writer
        )
        self._spilled_ids = _NARROW_IDS if recipe.vocab_size <= 1 << 16 else _IDS
        self._written: Counter[str] = Counter()
        self._generators: dict[str, np.random.PCG64] = {}

    @property
    def totals(self) -> Counter[str]:
        return self._maker.totals + self._written

    @property
    def carry(self) -> Carry | None:
        return self._maker.carry

    def add(self, documents: pa.RecordBatch) -> list[Reject]:
        return self._maker.add(documents)

    def close(self) -> list[StoredFile]:
        self._maker.close()
        folder = DATA if self._seed is None else SPILLS
        return [
            file
            for split in sorted(self._writers)
            # Our maker refers back to us, so what is not dropped here waits for the collector.
            for file in self._staging.put_all(
                self._writers.pop(split), split, f"{folder}/{split}/{self._name}"
            )
        ]

    def _write(self, split: str, rows: pa.RecordBatch) -> None:
        self._written.update(rows=len(rows), tokens=count_real_tokens(rows))
        if "loss_mask" in rows.schema.names:
            masks = Ragged.from_arrow(rows["loss_mask"])
            learned = masks.where(masks.values > 0).lengths
            self._written.update(
                learned_tokens=int(learned.sum()), rows_without_loss=int((learned == 0).sum())
            )
        if self._seed is not None:
            rows = _with_ids(rows, self._spilled_ids)
            rows = rows.append_column(_SORT_KEY, self._sort_keys(split, len(rows)))
        self._writers[split].write(rows)

    def _sort_keys(self, split: str, count: int) -> pa.Array:
        if split not in self._generators:
            # Without the part's key, the order stays the same when only beamtok's version changes.
            stream = f"{self._seed} {split} {self._name.rpartition('-')[0]}"
            self._generators[split] = np.random.PCG64(xxhash.xxh3_128_intdigest(stream.encode()))
        bits = self._generators[split].random_raw(count)  # NumPy keeps only this stream stable.
        return pa.array(np.asarray(bits >> 1, np.int64))


def _with_ids(rows: pa.RecordBatch, kind: pa.DataType) -> pa.RecordBatch:
    schema = rows.schema
    fields = [
        pa.field(each.name, kind, False) if each.name in ID_COLUMNS else each for each in schema
    ]
    return rows.cast(pa.schema(fields))
