"""Summing the weighted counts of several folders through files, so that nothing holds them all."""

import uuid
from collections.abc import Iterator, Sequence

import pyarrow as pa

from beamtok import storage
from beamtok.dataset import spills
from beamtok.tokenizers.trainers.word_counts import WordCounts, sum_by_word
from beamtok.work.counting import word_addresses
from beamtok.work.counts_files import CountsFile
from beamtok.work.mixing import Factors, weigh

_BUDGET = 128 << 20


def spill_weighted(counts: CountsFile, factors: Factors, scratch: str) -> list[tuple[str, int]]:
    """Return the spill's path and its unpacked size, unless the factors leave no words."""
    table = weigh(counts, factors).to_arrow()
    if not len(table):
        return []
    writer = spills.SpillWriter(word_addresses, compression="lz4")
    writer.write(table)
    [spill] = writer.close()
    return [(_kept_in(scratch, spill.data), spill.unpacked_size)]


def divide(spilled: Sequence[tuple[str, int]]) -> list[tuple[list[str], spills.Share]]:
    paths = sorted(path for path, _ in spilled)
    shares = spills.shares_of(sum(size for _, size in spilled), _BUDGET)
    return [(paths, share) for share in shares]


def sum_share(work: tuple[list[str], spills.Share], scratch: str) -> Iterator[str]:
    """Yield the paths of tables in which each of the share's words occurs once."""
    gatherer = spills.Gatherer(word_addresses, _BUDGET, scratch, lambda _: None)
    for lot in gatherer.gather(*work):
        table, sink = (
            sum_by_word(map(WordCounts.from_arrow, lot)).to_arrow(),
            pa.BufferOutputStream(),
        )
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_batch(table)
        yield _kept_in(scratch, memoryview(sink.getvalue()))


def read_sums(path: str) -> list[pa.RecordBatch]:
    return list(pa.ipc.open_stream(storage.read(path)))


def _kept_in(scratch: str, content: bytes | memoryview) -> str:
    path = storage.join(scratch, uuid.uuid4().hex)
    storage.write(path, content)
    return path
