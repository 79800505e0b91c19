"""From saved counts to checked tokenizers: weigh, sum, split phrases, cut rare words, and learn.

These are the steps that see all the counts. `LearnTokenizer` spreads the work between them.
"""

import dataclasses
import functools
import time
import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from beamtok import storage
from beamtok.arrays import Int64s
from beamtok.configs.schema import Config, Mixture
from beamtok.counts import mixing
from beamtok.counts.counting import MOST_TO_SUM, CountRecipe
from beamtok.counts.languages import Languages, ParallelText
from beamtok.counts.saved import CountsFile, SavedCounts, word_differences
from beamtok.dataset import spills, tokenizer_folder
from beamtok.dataset.publishing import OutputFolder
from beamtok.dataset.recipe import Advance
from beamtok.dataset.summary import TokenizerSummary, TrainingSummary
from beamtok.dataset.update import Dataset
from beamtok.errors import UsageError
from beamtok.packed import Packed
from beamtok.readers.listing.sources import Source
from beamtok.tokenizers.formats import folder as formats
from beamtok.tokenizers.sharing import loaded_once
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.tokenizers.trainers import word_cap
from beamtok.tokenizers.trainers.bpe_training import TrainingText
from beamtok.tokenizers.trainers.checking import check_tokenizer
from beamtok.tokenizers.trainers.parity import Parity
from beamtok.tokenizers.trainers.trainer import (
    check_training,
    settings_to_extend,
    train_files,
    with_size,
)
from beamtok.tokenizers.trainers.vocabulary import check_vocab_size, check_whole_words
from beamtok.tokenizers.trainers.word_counts import SCHEMA, WordCounts, WordFinder, sum_by_word

_UNPACKED_RATIO = 4  # Of counts in memory to their Parquet.
_Kept = list[tuple[pa.RecordBatch, int]]  # Words, and the bytes of text before the cut.


@dataclasses.dataclass(frozen=True)
class Goal:
    """What to train."""

    config: Config
    sizes: Sequence[int] = ()
    base: Tokenizer | None = None

    def __post_init__(self) -> None:
        for config in self.by_folder.values():
            check_vocab_size(config)
            if self.base is not None:
                _check_extension(self.base, config)

    @property
    def by_folder(self) -> dict[str, Config]:
        """The settings of each tokenizer, largest first, by its place in the output folder."""
        sizes = sorted(set(self.sizes or [self.config.model.vocab_size]), reverse=True)
        return {
            f"{size}/" if len(sizes) > 1 else "": with_size(self.config, size) for size in sizes
        }

    def is_met_by(self, folder: str, retrain: bool, sources: Sequence[Source]) -> bool:
        """Tell whether the folder's tokenizers stay. Raise if they can neither stay nor be trained."""
        if tokenizer_folder.is_kept(OutputFolder(folder), self.by_folder, self.base, retrain):
            return True
        self.check()
        if sources:
            mixing.check_weighted_inputs(self.config, sources)
        return False

    def check(self) -> None:
        """Refuse what training would ignore. A tokenizer that is kept may have been trained so."""
        own = None if self.base is None else settings_to_extend(self.base.engine, self.base.config)
        for config in self.by_folder.values():
            check_training(config, own)
            check_whole_words(config, self.config.layers.given)


class LearnedTokenizer(Tokenizer):
    """The largest that was asked for, with all else that `WriteTokenizer` saves."""

    folders: dict[str, formats.Files]  # By place, as in `Goal.by_folder`.
    rejects: formats.Files
    summary: TrainingSummary

    def summary_in(self, output: str) -> TrainingSummary:
        tokenizers = [
            msgspec.structs.replace(each, output=storage.join(output, each.output).rstrip("/"))
            for each in self.summary.tokenizers
        ]
        return msgspec.structs.replace(self.summary, output=output, tokenizers=tokenizers)

    def __reduce__(self) -> Any:
        facts = {name: getattr(self, name) for name in ("folders", "rejects", "summary")}
        return _unpickled, (self.fingerprint, self.files, facts)


def _unpickled(fingerprint: str, files: formats.Files, facts: dict[str, Any]) -> Tokenizer:
    """Each step would otherwise parse the files again, and start with cold caches."""
    learned = LearnedTokenizer.__new__(LearnedTokenizer)
    vars(learned).update(vars(loaded_once(fingerprint, lambda: Tokenizer(files))) | facts)
    return learned


class _Weighted(NamedTuple):
    counts: CountsFile
    factors: mixing.Factors
    languages: mixing.Factors

    @property
    def cost(self) -> int:
        return self.counts.cost * _UNPACKED_RATIO

    def read(self) -> pa.RecordBatch:
        return mixing.weigh(self.counts, self.factors, self.languages).to_arrow()

    def tables(self) -> list[pa.RecordBatch]:
        return [self.read()]


class _Summed(NamedTuple):
    path: str
    cost: int

    def tables(self) -> list[pa.RecordBatch]:
        return [spills.Spill([self.path], self.cost).read(range(1))]


class _Split(NamedTuple):
    """The words of a table of phrases."""

    source: Any
    config: Config

    @property
    def cost(self) -> int:
        return int(self.source.cost)

    def read(self) -> pa.RecordBatch:
        phrases = map(WordCounts.from_arrow, self.source.tables())
        return WordFinder(self.config).split_phrases(phrases).to_arrow()


class _Capped(NamedTuple):
    source: Any
    is_phrases: bool

    @property
    def cost(self) -> int:
        return int(self.source.cost)

    def counts(self, advance: Advance) -> Iterable[WordCounts]:
        advance(0)
        return map(WordCounts.from_arrow, self.source.tables())


class Learning(Packed):
    def __init__(
        self,
        config: Config,
        counts: Sequence[SavedCounts],
        counted: Dataset | None,
        scratch: bool,
        parallel: ParallelText | None,
    ) -> None:
        """`counted` is the job's own counts, and `scratch` tells that they are not to be kept."""
        self.config, self.counts = config, counts
        is_sampled = not counts[0].manifest.functions  # A sample of the files would skip those.
        self.sources = counted.sources if counted and is_sampled else ()
        self._summary = TrainingSummary(
            output="", counted=counted.summary if counted and scratch else None
        )
        self._rejects, self._started = counts[0].rejects() if scratch else {}, time.time()
        self._files = [file for each in counts for file in each.files]
        # Each has a `cost` and `tables`. Once they are summed, each word is in one table only.
        self.tables: Sequence[Any] = self._files
        if len(counts) > 1 or counts[0].manifest.settings.input.is_grouped:
            self.tables = [_Weighted(file, {}, {}) for file in self._files]
        self._phrases: Sequence[Any] = ()
        self._is_unsplit = any(each.has_phrases for each in counts)
        self._parallel, self._languages = parallel, Languages([], {})

    def to_measure(self) -> list[CountsFile]:
        return [] if self.config.mixture == Mixture() else self._files

    def weigh(self, measured: Sequence[dict[str, int]]) -> "Learning":
        if measured:
            sizes = {each.path: Counter[str]() for each in self.counts}
            for file, groups in zip(self._files, measured, strict=True):
                sizes[file.folder].update(groups)
            names = {each.path: each.aliases for each in self.counts}
            weights = mixing.choose_weights(sizes, names, self.config.mixture)
            factors = mixing.whole_factors(weights, sizes)
            self._summary.weights = mixing.by_name(weights, self.counts)
            if self.config.mixture.has_parity:
                self._languages = Languages.match(weights, self.config.mixture, self._parallel)
            numbers = self._languages.numbers
            self.tables = [_Weighted(file, factors, numbers) for file in self._files]
        return self

    def plan_sums(self, scratch: str | None) -> tuple[spills.Shuffle, list[spills.MapTask]]:
        """Only across folders can a word be in several files."""
        return _plan_sums(self.tables if len(self.counts) > 1 else [], scratch)

    def take_sums(self, sums: Sequence[_Summed]) -> "Learning":
        self.tables = sums if len(self.counts) > 1 else self.tables
        return self

    def plan_words(self, scratch: str | None) -> tuple[spills.Shuffle, list[spills.MapTask]]:
        """A word is in the phrases of every table, so it has to be summed again."""
        phrases = self.tables if self._is_unsplit else []
        return _plan_sums([_Split(each, self.config) for each in phrases], scratch)

    def take_words(self, sums: Sequence[_Summed]) -> "Learning":
        self._phrases = self.tables if self.config.model.superwords else ()
        self.tables, self._is_unsplit = sums or self.tables, False
        return self

    @property
    def to_cap(self) -> list[_Capped]:
        if self._is_unsplit:
            raise UsageError("CountWords counted phrases. Give LearnTokenizer phrases=True too.")
        words = [_Capped(each, is_phrases=False) for each in self.tables]
        return words + [_Capped(each, is_phrases=True) for each in self._phrases]

    def lowest_ranks(self, sizes: Sequence[word_cap.Sizes]) -> list[Int64s]:
        """Return where to cut the words, and where the phrases."""
        return [
            word_cap.lowest_ranks_kept(word_cap.added_up(some), self.config.model.max_word_bytes)
            for some in (sizes[: len(self.tables)], sizes[len(self.tables) :])
        ]

    def learn(
        self, goal: Goal, kept: Sequence[_Kept], sample: Sequence[str], advance: Advance
    ) -> LearnedTokenizer:
        (counts, all_bytes), summary = _joined(kept[: len(self.tables)]), self._summary
        if all_bytes and not len(counts.words):
            raise UsageError("--max-word-bytes leaves no word to train on. Raise it.")
        summary.distinct_words = len(counts.words)
        summary.cut_share = 1 - counts.text_bytes / all_bytes if all_bytes else 0.0
        base, folders, tokenizers = goal.base, {}, []
        phrases = _joined(kept[len(self.tables) :])[0] if self._phrases else None
        text = TrainingText(counts, phrases, self._parity())
        results = train_files(
            text, self.config, goal.sizes, None if base is None else base.files, advance
        )
        for (place, config), trained in zip(goal.by_folder.items(), results, strict=True):
            tokenizers.append(tokenizer := LearnedTokenizer(trained.files))
            summary.tokenizers.append(
                TokenizerSummary(
                    output=place,
                    vocab_size=tokenizer.vocab_size,
                    asked_size=config.model.rounded_size,
                    bytes_per_token=trained.compression[-1][1] if trained.compression else None,
                    target_compression=config.model.target_compression,
                    check=check_tokenizer(tokenizer, sample),
                )
            )
            folders[place] = tokenizer_folder.with_training_facts(trained, summary, base)
        summary.seconds, largest = time.time() - self._started, tokenizers[0]
        largest.folders, largest.rejects, largest.summary = folders, self._rejects, summary
        loaded_once(largest.fingerprint, lambda: largest)
        return largest

    def _parity(self) -> Parity | None:
        if not self._languages.names:
            return None
        counted_with = self.counts[0].manifest.settings
        config = msgspec.structs.replace(counted_with, model=self.config.model)
        return self._languages.parity(self.config.mixture, self._parallel, config)


def measure_ranks(table: _Capped, advance: Advance) -> word_cap.Sizes:
    parts = table.counts(advance)
    return word_cap.added_up(word_cap.bytes_by_rank(each, table.is_phrases) for each in parts)


def cut(lowest_ranks: Sequence[Int64s], table: _Capped, advance: Advance) -> _Kept:
    lowest = lowest_ranks[table.is_phrases]
    return [
        (word_cap.keep_from(each, lowest, table.is_phrases).to_arrow(), each.text_bytes)
        for each in table.counts(advance)
    ]


def _plan_sums(
    sources: Sequence[Any], scratch: str | None
) -> tuple[spills.Shuffle, list[spills.MapTask]]:
    if sources and not scratch:
        raise UsageError("Sums need a folder that all workers reach. Give --temp_location.")
    tasks = spills.map_tasks("", sources, MOST_TO_SUM) if sources else []
    reduce = functools.partial(_sum, scratch or "")
    return spills.Shuffle(CountRecipe.hash_keys, reduce, scratch or ""), tasks


def _sum(scratch: str, _: spills.Partition, tables: Iterable[pa.RecordBatch]) -> _Summed:
    sums = sum_by_word(map(WordCounts.from_arrow, tables)).to_arrow()
    path = storage.join(scratch, "sums", uuid.uuid4().hex)
    storage.write(path, spills.packed(iter([sums])))
    return _Summed(path, sums.nbytes)


def _joined(kept: Iterable[_Kept]) -> tuple[WordCounts, int]:
    parts = [part for each in kept for part in each]
    # An empty table may lack the column that weighted counts have.
    tables = [table for table, _ in parts if len(table)] or [pa.RecordBatch.from_pylist([], SCHEMA)]
    return WordCounts.from_arrow(pa.concat_batches(tables)), sum(size for _, size in parts)


def _check_extension(base: Tokenizer, config: Config) -> None:
    if config.model.rounded_size <= base.vocab_size:
        raise UsageError(
            f"The base has {base.vocab_size:,} tokens. Give --new-tokens, or a larger --vocab-size."
        )
    if config.mixture.parity_after >= config.model.rounded_size - base.vocab_size:
        raise UsageError("--parity-after leaves no new token for parity. Lower it.")
    own = settings_to_extend(base.engine, base.config)
    # Where rows end is up to the job: the base encodes a sentence as it does a document.
    rows = msgspec.structs.replace(own.prepare, sentences=config.prepare.sentences)
    changed = word_differences(msgspec.structs.replace(own, prepare=rows), config)
    changed += ["special"] * (config.special != own.special)
    changed += ["model.alphabet"] * (not config.model.alphabet.endswith("bytes"))
    changed += ["model.kind"] * (config.model.kind != "bpe") + ["dna"] * bool(config.dna)
    if changed:
        raise UsageError(
            "An extension keeps its base's model, normalization, pattern and special tokens, but "
            f"these settings change them ({'; '.join(changed)}). Leave them out."
        )
