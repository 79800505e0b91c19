"""Checking one published shard against its entry in the manifest."""

import dataclasses
from collections import Counter
from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa

from beamtok import storage
from beamtok.dataset.manifest import Kind, StoredFile
from beamtok.dataset.reader import read_shard
from beamtok.errors import InputError
from beamtok.ragged import Ragged, side_by_side
from beamtok.rows.finishing import PER_TOKEN, count_tokens, id_columns
from beamtok.tokenizers.lexicon import hash_words
from beamtok.work.job import Advance


class Shard(msgspec.Struct, array_like=True):
    files: list[StoredFile]  # A `.bin` comes with its `.idx`.

    @property
    def cost(self) -> int:
        return self.files[0].size


class Inspection(msgspec.Struct, array_like=True):
    problems: list[str]
    totals: dict[str, int] = {}  # Named as in the manifest.
    sampled: list[int] = []  # The hashes of the sampled rows that are in this shard.


@dataclasses.dataclass(frozen=True)
class Inspector:
    folder: str
    kind: Kind
    vocab_size: int | None
    sample: list[int]  # The hashes of rows that the dataset should have.

    def inspect(self, shard: Shard, advance: Advance) -> Inspection:
        listed, rows, places = shard.files[0], 0, 0
        totals, faults, sampled = Counter[str](), set[str](), set[int]()
        try:
            for batch in read_shard(self.folder, shard.files):
                rows += len(batch)
                totals.update(self._totals(batch))
                if self.sample:
                    sampled.update(np.intersect1d(row_hashes(batch), self.sample).tolist())
                if self.kind == "tokenize":
                    places += count_tokens(batch)
                    faults.update(self._token_faults(batch))
        except InputError as error:
            return Inspection([str(error)])
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise
            faults.add(f"content that cannot be read ({error})")
        advance(shard.cost)
        if (rows, places) != (listed.rows, listed.tokens):
            faults.add(f"{rows:,} rows and {places:,} tokens, unlike in the manifest")
        path = storage.join(self.folder, listed.path)
        problems = [
            f"{path} has {each}. Delete it and run the job again." for each in sorted(faults)
        ]
        return Inspection(problems, dict(totals), sorted(sampled))

    def _totals(self, batch: pa.RecordBatch) -> dict[str, int]:
        if self.kind == "count":
            return {"words": int(batch["count"].to_numpy().sum())}
        if "attention_mask" not in batch.schema.names:
            return {"rows": len(batch), "tokens": count_tokens(batch)}
        attended = Ragged.from_arrow(batch["attention_mask"]).values
        return {"rows": len(batch), "tokens": int(np.count_nonzero(attended))}

    def _token_faults(self, batch: pa.RecordBatch) -> Iterator[str]:
        ids = Ragged.concatenate(id_columns(batch))
        for name in set(PER_TOKEN) & set(batch.schema.names):
            if not np.array_equal(Ragged.from_arrow(batch[name]).offsets, ids.offsets):
                yield f"a row of {name} of the wrong length"
        if self.vocab_size and ids.values.view(np.uint32).max(initial=0) >= self.vocab_size:
            yield f"an id outside 0 to {self.vocab_size - 1}"


def row_hashes(rows: pa.RecordBatch) -> np.ndarray:
    """Hash each row's ids, or its text if it has none."""
    content = side_by_side(*id_columns(rows) or [Ragged.from_arrow(rows["text"])])
    as_bytes = Ragged(content.values.view(np.uint8), content.offsets * content.values.itemsize)
    return hash_words(as_bytes)
