"""Writing a part's rows as shards, or as spills from which shuffled shards are then gathered."""

from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import xxhash

from beamtok.arrays import Int64s
from beamtok.dataset import spills
from beamtok.dataset.manifest import StoredFile
from beamtok.dataset.writers import Writer
from beamtok.layout import DATA, SPILLS
from beamtok.ragged import Ragged
from beamtok.readers.documents import Reject
from beamtok.rows.finishing import count_tokens
from beamtok.rows.maker import Carry, RowMaker
from beamtok.work.gathering import Gathering
from beamtok.work.job import Advance, Job

_PLACE = "_place"  # A random 63-bit number. Shuffled rows are in its order.


class PartSharder:
    def __init__(self, job: Job, name: str, carry: Carry | None) -> None:
        self._job, self._name, self._seed = job, name, job.config.output.shuffle
        self._maker = RowMaker(job.config, job.encoder, self._write, carry)
        shuffled = self._seed is not None
        self._writers: dict[str, Writer] = defaultdict(
            lambda: spills.SpillWriter(_addresses) if shuffled else job.shard_writer()
        )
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
            for file in self._job.staging.put_all(
                self._writers.pop(split), split, f"{folder}/{split}/{self._name}"
            )
        ]

    def _write(self, split: str, rows: pa.RecordBatch) -> None:
        self._written["tokens"] += count_tokens(rows)
        if "loss_mask" in rows.schema.names:
            masks = Ragged.from_arrow(rows["loss_mask"])
            learned = masks.where(masks.values > 0).lengths
            self._written.update(
                learned_tokens=int(learned.sum()), rows_without_loss=int((learned == 0).sum())
            )
        if self._seed is not None:
            rows = rows.append_column(_PLACE, self._draw_places(split, len(rows)))
        self._written["rows"] += len(rows)
        self._writers[split].write(rows)

    def _draw_places(self, split: str, count: int) -> pa.Array:
        if split not in self._generators:
            # Without the part's key, the order stays the same when only beamtok's version changes.
            stream = f"{self._seed} {split} {self._name.rpartition('-')[0]}"
            self._generators[split] = np.random.PCG64(xxhash.xxh3_128_intdigest(stream.encode()))
        bits = self._generators[split].random_raw(count)  # NumPy keeps only this stream stable.
        return pa.array(np.asarray(bits >> 1, np.int64))


def gather_shuffled(job: Job, gathering: Gathering, advance: Advance) -> list[StoredFile]:
    files = []
    for stem, lot in gathering.lots(job.staging, _addresses, advance):
        if batches := list(lot):
            rows = spills.concatenated(batches)
            order = np.argsort(rows[_PLACE].to_numpy(), kind="stable")
            writer = job.shard_writer()
            writer.write(spills.take(rows.drop_columns(_PLACE), order))
            files += job.staging.put_all(writer, gathering.split, stem)
    return files


def _addresses(rows: pa.RecordBatch) -> Int64s:
    addresses: Int64s = rows[_PLACE].to_numpy() >> (63 - spills.ADDRESS_BITS)
    return addresses
