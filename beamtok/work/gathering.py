"""The second stage of counting and of shuffling, in which each task takes a share of all spills."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec
import pyarrow as pa

from beamtok import storage
from beamtok.dataset import spills
from beamtok.dataset.manifest import StoredFile
from beamtok.dataset.staging import Staging, checksum
from beamtok.layout import DATA
from beamtok.work.job import Advance


class Gathering(msgspec.Struct, frozen=True, array_like=True):
    split: str
    key: str
    share: spills.Share
    budget: int

    @property
    def cost(self) -> int:
        return self.share.size

    def lots(
        self, staging: Staging, addresses: spills.Addresses, advance: Advance
    ) -> Iterator[tuple[str, Iterator[pa.RecordBatch]]]:
        """Yield the name and the rows of each shard to be made."""
        listing = storage.read(staging.path("listings", self.key)) or b""
        paths = msgspec.msgpack.decode(listing, type=list[str])
        gatherer = spills.Gatherer(addresses, self.budget, staging.path("scratch"), advance)
        for number, lot in enumerate(gatherer.gather(paths, self.share)):
            yield f"{DATA}/{self.split}/part-{self.share.first:02}-{number:05}-{self.key[:8]}", lot
        advance(self.cost)


def plan_gatherings(
    staging: Staging, files: Sequence[StoredFile], published: Mapping[str, str], budget: int
) -> list[Gathering]:
    """Stage the list of one split's spills, which every task needs, and divide the work.

    A spill is in staging unless `published` has its checksum.
    """
    key = checksum(" ".join(file.checksum for file in files).encode())
    paths = [
        storage.join(staging.folder, file.path)
        if published.get(file.path) == file.checksum
        else staging.path_of(file)
        for file in files
    ]
    storage.write(staging.path("listings", key), msgspec.msgpack.encode(paths))
    shares = spills.shares_of(sum(file.unpacked_size for file in files), budget)
    return [Gathering(files[0].split or "", key, share, budget) for share in shares]
