"""For parity: matching the groups of the counts with parallel text, or with target ratios."""

import dataclasses
import os
from collections.abc import Collection, Mapping, Sequence

import msgspec
import pyarrow as pa
import xxhash
import zstandard

from beamtok import storage
from beamtok.configs.schema import Config, Mixture
from beamtok.counts.mixing import Weights
from beamtok.errors import BadRows, InputError, UsageError
from beamtok.ragged import Ragged
from beamtok.readers.parallel import read_parallel
from beamtok.rows.preparing import row_settings
from beamtok.tokenizers.sentences import into_rows
from beamtok.tokenizers.trainers.parity import Parity
from beamtok.tokenizers.trainers.word_counts import WordCounter, WordCounts, WordFinder

_MOST_NAMED = 12


@dataclasses.dataclass(frozen=True)
class ParallelText:
    """The launcher reads it, so it may be a file that no worker can see."""

    languages: list[str]
    content: bytes = dataclasses.field(repr=False)
    staged_at: str | None = None

    @classmethod
    def read(cls, path: str, group_by: str | None) -> ParallelText:
        texts = read_parallel(path, group_by)
        rows = {language: each.to_binary().to_pylist() for language, each in texts.items()}
        return cls([*texts], zstandard.compress(msgspec.msgpack.encode(rows), 1))

    def staged(self, folder: str) -> ParallelText:
        """Keep it out of the job's graph."""
        path = storage.join(folder, f"parallel-{xxhash.xxh3_128_hexdigest(self.content)}")
        storage.write(path, self.content)
        return ParallelText(self.languages, b"", path)

    def counts(self, languages: Sequence[str], config: Config) -> list[WordCounts]:
        """Count each language's words as the corpus's were, with the settings `config`."""
        content = storage.read(self.staged_at) if self.staged_at else self.content
        rows = msgspec.msgpack.decode(zstandard.decompress(content or b""))
        finder, counted = WordFinder(config), []
        for language in languages:
            texts, counter = Ragged.from_arrow(pa.array(rows[language], pa.binary())), WordCounter()
            try:
                finder.count(into_rows(texts, row_settings(config))[0], counter)
            except BadRows as error:
                raise InputError(f"In the parallel text for {language}: {error}") from error
            counted.append(counter.drain())
        return counted


@dataclasses.dataclass(frozen=True)
class Languages:
    names: list[str]  # Sorted.
    numbers: Mapping[str, Mapping[str, int]]  # By folder and group, but for those that weigh 0.

    @classmethod
    def match(cls, weights: Weights, mixture: Mixture, parallel: ParallelText | None) -> Languages:
        """Raise unless the counts have just the languages of the parallel text or the ratios."""
        kept: dict[str, dict[str, str]] = {folder: {} for folder in weights}
        left_out = set()
        for folder, groups in weights.items():
            for group, weight in groups.items():
                # One of several folders is a language, if its text has no groups.
                name = group or (os.path.basename(folder) if len(weights) > 1 else "")
                if weight:
                    kept[folder][group] = name
                else:
                    left_out.add(name)
        names = sorted({name for groups in kept.values() for name in groups.values()})
        given = set(parallel.languages if parallel else mixture.ratios)
        _check_sides(set(names), given - left_out.difference(names), mixture)
        weighted = [name for name in names if mixture.weights.get(name, 1) != 1]
        if weighted and not mixture.parity_after:
            raise UsageError(
                "Parity decides each language's share of the merges, so the weight of "
                f"{weighted[0]} would have no effect. Leave it out, or give --parity-after."
            )
        numbers = {name: number for number, name in enumerate(names)}
        return cls(
            names,
            {
                folder: {group: numbers[name] for group, name in groups.items()}
                for folder, groups in kept.items()
            },
        )

    def parity(self, mixture: Mixture, parallel: ParallelText | None, counted: Config) -> Parity:
        if parallel:
            return Parity(parallel=parallel.counts(self.names, counted))
        return Parity(ratios=[mixture.ratios[name] for name in self.names])


def _check_sides(counted: set[str], given: set[str], mixture: Mixture) -> None:
    if "" in counted:
        raise InputError(
            "Some of the corpus has no language, and parity needs one for all of it. Give every "
            "record the field of --group-by, or use --group-by-input."
        )
    side = f"the parallel text {mixture.parity}" if mixture.parity else "--ratio"
    problems = []
    if only_counted := counted - given:
        problems.append(
            f"The corpus has {_listed(only_counted)}, which {side} lacks. Add each there, or leave "
            f"it out of training, as with --weight {min(only_counted)}=0."
        )
    if only_given := given - counted:
        problems.append(
            f"The corpus has no text in {_listed(only_given)}, which {side} has. Add some, or "
            "leave each out there. The names must be the same on both sides."
        )
    if problems:
        raise InputError(" ".join(problems))
    if len(counted) < 2:
        raise UsageError(f"Parity needs two languages or more, and has only {min(counted)}.")


def _listed(names: Collection[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(sorted(names)[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
