"""Sampling documents to a budget of tokens.

A document's digest gives it a fraction from 0 to 1, and each pool takes its documents in that order.
Only those below the pool's reach have their tokens counted. The reach starts as a guess from the
bytes that the survey found, and grows if too few tokens lie within it.
"""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beamtok import storage
from beamtok.arrays import Int32s, Int64s
from beamtok.configs.schema import MAX_REPEATS, SHARE_ROUNDING, Config
from beamtok.dataset import spills
from beamtok.dataset.manifest import StoredFile
from beamtok.dataset.publishing import Staging
from beamtok.dataset.survey import HELD_OUT, UNWANTED, pool_shares
from beamtok.errors import InputError, suggestion

ROUNDS = 3  # Of counting: a guess, a correction, and all that is left.
_GUESSED_BYTES_PER_TOKEN = 5
_SPARE_SHARE, _SPARE_DOCUMENTS = 0.05, 256  # Are counted too, to fill the last of a share from.
_MOST_TRIED = 4096  # Documents that are tried for that.
_WORST_MISS = 0.1  # Of a share.


class Cutoff(NamedTuple):
    """Every document of a pool is taken `passes` times, and some once more."""

    passes: int
    below: float
    extras: tuple[float, ...]  # The fractions of those that fill the rest of the share.


class Ranked(NamedTuple):
    """One partition of the counted documents, in a file, by pool and fraction."""

    path: str
    tokens: list[int]  # By pool.


@dataclasses.dataclass(frozen=True)
class Round:
    """The documents to count are those from their pool's `starts` up to its `ends`."""

    number: int
    starts: list[float]
    ends: list[float]
    targets: list[int]

    @property
    def pools(self) -> list[int]:
        return np.flatnonzero(np.less(self.starts, self.ends)).tolist()

    def keys(self, pools: Int32s, fractions: Any) -> Int64s:
        """Spread the documents evenly over the shuffle's keys, in order. Give -1 to the others."""
        starts, ends = (np.array([*each, 0, 0])[pools] for each in (self.starts, self.ends))
        within = (starts <= fractions) & (fractions < ends)
        places = (fractions - starts) / np.where(within, ends - starts, 1)
        size = (1 << spills.KEY_BITS) // ROUNDS
        return np.where(within, self.number * size + (places * (size - 1)).astype(np.int64), -1)

    def totals(self, pools: Int32s, tokens: Int64s) -> dict[str, int]:
        """Leave out documents so long that the share may have no room for them."""
        usable = 2 * tokens <= np.array(self.targets)[pools]
        sums = np.bincount(pools[usable], tokens[usable])
        return {f"tokens {pool}": int(sums[pool]) for pool in np.flatnonzero(sums)}


class Budget:
    def __init__(self, config: Config, surveyed: Counter[str]) -> None:
        """`surveyed` has the documents and bytes of each pool, without duplicates."""
        self._output, self._surveyed = config.output, surveyed
        self._names = sorted(config.output.shares)
        shares = pool_shares(config)
        if self._names and not surveyed[f"bytes {len(self._names)}"]:
            self._check_whole(shares.pop())
            shares.append(0)
        self._targets = [round((config.output.tokens or 0) * each / sum(shares)) for each in shares]
        self._reaches, self._rounds = [0.0] * len(shares), 0
        self.counted: Counter[str] = Counter()
        for pool, name in enumerate(self._names):
            if shares[pool] and not surveyed[f"bytes {pool}"]:
                raise self._no_documents(name)

    def next_round(self) -> Round:
        starts = self._reaches
        self._reaches = [self._next_reach(pool) for pool in range(len(starts))]
        self._rounds += 1
        return Round(self._rounds - 1, starts, self._reaches, self._targets)

    def cutoffs(self, ranked: Sequence[Ranked]) -> list[Cutoff]:
        return [self._cutoff(pool, ranked) for pool in range(len(self._targets))]

    def _next_reach(self, pool: int) -> float:
        reach, counted = self._reaches[pool], self.counted[f"tokens {pool}"]
        documents, size = (self._surveyed[f"{figure} {pool}"] for figure in ("documents", "bytes"))
        wanted = self._targets[pool] * (1 + _SPARE_SHARE)
        if counted >= wanted or not documents:
            return reach
        if self._rounds == ROUNDS - 1:
            return 1
        if not self._rounds:
            return min(1, wanted * _GUESSED_BYTES_PER_TOKEN / size + _SPARE_DOCUMENTS / documents)
        return min(1, 1.25 * reach * wanted / max(1, counted))

    def _cutoff(self, pool: int, ranked: Sequence[Ranked]) -> Cutoff:
        target = self._targets[pool]
        partitions = [each for each in ranked if pool < len(each.tokens) and each.tokens[pool]]
        available = sum(each.tokens[pool] for each in partitions)
        if target > available * self._output.max_repeats:
            raise self._too_small(pool, available)
        passes = max(0, target - 1) // max(1, available)
        left = target - passes * available
        while partitions and partitions[0].tokens[pool] <= left:
            left -= partitions.pop(0).tokens[pool]
        if not partitions:
            return Cutoff(passes, self._reaches[pool], ())
        fractions, tokens = _read(partitions, pool)
        first = int(np.searchsorted(np.cumsum(tokens), left, "right"))
        others = slice(first, first + _MOST_TRIED)
        extras, left = _fill(tokens[others].tolist(), left - int(tokens[:first].sum()))
        if abs(left) > _WORST_MISS * target:
            raise InputError(
                f"Whole documents from {self._describe(pool)} come no nearer to {target:,} tokens "
                f"than {target - left:,}. Raise --tokens, or for text files give --documents "
                "paragraph."
            )
        return Cutoff(passes, float(fractions[first]), tuple(fractions[others][extras].tolist()))

    def _describe(self, pool: int) -> str:
        if pool < len(self._names):
            return f'the group "{self._names[pool]}"'
        return "the groups without a --share" if self._names else "the input"

    def _check_whole(self, rest: float) -> None:
        if rest > SHARE_ROUNDING:
            raise InputError(
                f"The shares add up to {1 - rest:g}, and no other group is there to give the rest. "
                "Make them add up to 1."
            )

    def _no_documents(self, name: str) -> InputError:
        groups = [each.removeprefix("group ") for each in self._surveyed if each[:6] == "group "]
        advice = "Check --where and --dedup, or leave its --share out."
        if groups and name not in groups:
            advice = suggestion(name, sorted(groups)[:20])
        return InputError(f'The group "{name}" has a share, but no document to train on. {advice}')

    def _too_small(self, pool: int, available: int) -> InputError:
        target, remedy = self._targets[pool], "Check the input and --where"
        if available:
            most = (self._output.tokens or 0) * available * self._output.max_repeats // target
            remedy = f"Lower --tokens to {most:,}"
            if (repeats := -(-target // available)) <= MAX_REPEATS:
                remedy += f", or give --max-repeats {repeats} to use its documents that often"
        return InputError(
            f"{target:,} tokens are wanted from {self._describe(pool)}, which has only "
            f"{available:,} to train on, so nothing was published. {remedy}."
        )


def times_taken(cutoffs: Sequence[Cutoff], pools: Int32s, fractions: Any) -> Int64s:
    times: Int64s = (pools == HELD_OUT).astype(np.int64)
    for pool in np.setdiff1d(pools, [HELD_OUT, UNWANTED]).tolist():
        passes, below, extras = cutoffs[pool]
        own = fractions[pools == pool]
        times[pools == pool] = passes + ((own < below) | np.isin(own, extras))
    return times


def count_keys(counted: pa.RecordBatch) -> Int64s:
    keys: Int64s = counted["key"].to_numpy()
    return keys


def rank(staging: Staging, partition: spills.Partition, tables: Iterable[pa.RecordBatch]) -> Ranked:
    """Copies of a document have one fraction, and so are taken or left together."""
    counted = pa.Table.from_batches(tables).group_by(["pool", "fraction"], use_threads=False)
    summed = counted.aggregate([("tokens", "sum")])
    rows = summed.sort_by([("pool", "ascending"), ("fraction", "ascending")]).combine_chunks()
    pools, tokens = rows["pool"].to_numpy(), rows["tokens_sum"].to_numpy()
    bounds = np.searchsorted(pools, np.arange(pools[-1] + 2)).tolist()
    by_pool = [rows.to_batches()[0][start:end] for start, end in itertools.pairwise(bounds)]
    file: StoredFile = staging.put(
        f"ranked-{partition.number}", bytes(spills.packed(iter(by_pool)))
    )
    return Ranked(staging.path_of(file), np.bincount(pools, tokens).astype(np.int64).tolist())


def _read(partitions: Sequence[Ranked], pool: int) -> tuple[Any, Int64s]:
    """Return the fractions and tokens of the first partition, and enough more to try."""
    tables: list[pa.RecordBatch] = []
    for each in partitions:
        with storage.store_for(each.path).open(each.path) as file:
            rows = spills.read_batches(file, range(pool, pool + 1))
        tables.append(rows.filter(rows["tokens_sum"].to_numpy() > 0))
        if sum(map(len, tables[1:])) >= _MOST_TRIED:
            break
    rows = spills.concatenated(tables)
    return rows["fraction"].to_numpy(), rows["tokens_sum"].to_numpy()


def _fill(sizes: list[int], room: int) -> tuple[list[int], int]:
    """Take each that fits, and then the smallest other if that comes nearer. Return the room left."""
    taken, others = [], []
    for number, size in enumerate(sizes):
        if size <= room:
            taken.append(number)
            room -= size
        else:
            others.append((size, number))
    if others and (smallest := min(others))[0] < 2 * room:
        return [*taken, smallest[1]], room - smallest[0]
    return taken, room
