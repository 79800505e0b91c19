"""From saved counts to checked tokenizers: weigh, sum, split phrases, cut rare words, and learn.

These are the steps that see all the counts. `LearnTokenizer` spreads the work between them.
"""

import dataclasses
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec

from beamtok import storage
from beamtok.arrays import Int64s
from beamtok.configs.loading import load_config, with_more_tokens
from beamtok.configs.schema import Config, Mixture
from beamtok.counts import mixing, tables
from beamtok.counts.languages import Languages, ParallelText
from beamtok.counts.saved import CountsFile, SavedCounts, word_differences
from beamtok.dataset import tokenizer_folder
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
from beamtok.tokenizers.trainers.extension import Base, base_of
from beamtok.tokenizers.trainers.parity import Parity
from beamtok.tokenizers.trainers.trainer import check_training, train_files, with_size
from beamtok.tokenizers.trainers.vocabulary import check_vocab_size, check_whole_words


@dataclasses.dataclass(frozen=True)
class Goal:
    """What to train."""

    config: Config
    sizes: Sequence[int] = ()
    base: Tokenizer | None = None

    def __post_init__(self) -> None:
        for config in self.by_folder.values():
            check_vocab_size(config)
            if self.base is not None and config.model.rounded_size <= len(self.base):
                raise UsageError(
                    f"The base has {len(self.base):,} tokens. Give --new-tokens, or a larger "
                    "--vocab-size."
                )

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
        base = None if self.base is None else base_of(self.base)
        for config in self.by_folder.values():
            if base:
                _check_extension(base, config, self.config.layers.given)
            check_training(config, base.settings if base else None)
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
        # Once they are summed, each word is in one table only.
        self._words: Sequence[tables.Table] = self._files
        if len(counts) > 1 or counts[0].manifest.settings.input.is_grouped:
            self._words = [tables.Weighted(file, {}, {}) for file in self._files]
        self._phrases: Sequence[tables.Table] = ()
        self._is_unsplit = any(each.has_phrases for each in counts)
        self._parallel, self._languages, self._usual_weight = parallel, Languages([], {}), 1

    def to_measure(self) -> list[CountsFile]:
        return [] if self.config.mixture == Mixture() else self._files

    def weigh(self, measured: Sequence[dict[str, int]]) -> Learning:
        if measured:
            sizes = {each.path: Counter[str]() for each in self.counts}
            for file, groups in zip(self._files, measured, strict=True):
                sizes[file.folder].update(groups)
            names = {each.path: each.aliases for each in self.counts}
            weights = mixing.choose_weights(sizes, names, self.config.mixture)
            factors = mixing.whole_factors(weights, sizes)
            self._usual_weight = mixing.usual_factor(factors, sizes)
            self._summary.weights = mixing.by_name(weights, self.counts)
            if self.config.mixture.has_parity:
                self._languages = Languages.match(weights, self.config.mixture, self._parallel)
            numbers = self._languages.numbers
            self._words = [tables.Weighted(file, factors, numbers) for file in self._files]
        return self

    def plan_sums(self, scratch: str | None) -> tables.Sums:
        """Only across folders can a word be in several files."""
        return tables.plan_sums(self._words if len(self.counts) > 1 else [], scratch)

    def take_sums(self, sums: Sequence[tables.Summed]) -> Learning:
        self._words = sums if len(self.counts) > 1 else self._words
        return self

    def plan_words(self, scratch: str | None) -> tables.Sums:
        """A word is in the phrases of every table, so it has to be summed again."""
        phrases = self._words if self._is_unsplit else []
        return tables.plan_sums([tables.Split(each, self.config) for each in phrases], scratch)

    def take_words(self, sums: Sequence[tables.Summed]) -> Learning:
        self._phrases = self._words if self.config.model.superwords else ()
        self._words, self._is_unsplit = sums or self._words, False
        return self

    @property
    def to_cap(self) -> list[tables.Capped]:
        if self._is_unsplit:
            raise UsageError("CountWords counted phrases. Give LearnTokenizer phrases=True too.")
        words = [tables.Capped(each, is_phrases=False) for each in self._words]
        return words + [tables.Capped(each, is_phrases=True) for each in self._phrases]

    def lowest_ranks(self, sizes: Sequence[word_cap.Sizes]) -> list[Int64s]:
        """Return where to cut the words, and where the phrases."""
        return [
            word_cap.lowest_ranks_kept(word_cap.added_up(some), self.config.model.max_word_bytes)
            for some in (sizes[: len(self._words)], sizes[len(self._words) :])
        ]

    def learn(
        self, goal: Goal, kept: Sequence[tables.Kept], sample: Sequence[str], advance: Advance
    ) -> LearnedTokenizer:
        words, phrases, summary = kept[: len(self._words)], kept[len(self._words) :], self._summary
        counts, all_bytes = tables.joined(words, self._usual_weight)
        if all_bytes and not len(counts.words):
            raise UsageError("--max-word-bytes leaves no word to train on. Raise it.")
        summary.distinct_words = len(counts.words)
        summary.cut_share = 1 - counts.text_bytes / all_bytes if all_bytes else 0.0
        base, folders, tokenizers = goal.base, {}, []
        sampled = tables.joined(phrases, self._usual_weight)[0] if phrases else None
        text = TrainingText(counts, sampled, self._parity())
        results = train_files(
            text, self.config, goal.sizes, None if base is None else base_of(base), advance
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
                    check=check_tokenizer(tokenizer, sample, base),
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
        return self._languages.parity(self.config.mixture, self._parallel, counted_with)


def _check_extension(base: Base, config: Config, given: dict[str, Any]) -> None:
    own, free = base.settings, config.model.rounded_size - base.size
    if (added := len(base.new_added_tokens(config))) > free:
        raise UsageError(f"Added tokens count as new ones. Give --new-tokens {added} or more.")
    if config.mixture.parity_after >= free:
        raise UsageError("--parity-after leaves no new token for parity. Lower it.")
    # Where rows end is up to the job: the base encodes a sentence as it does a document.
    allowed = load_config(own, sentences=config.prepare.sentences, scripts=config.words.scripts)
    allowed = with_more_tokens(allowed, config.special.tokens, config.special.added)
    if "unicode" in given.get("prepare", {}) and base.is_bare_vocabulary:
        allowed = load_config(allowed, unicode=config.prepare.unicode)
    changed = word_differences(allowed, config)
    changed += ["special"] * (config.special != allowed.special)
    changed += ["model.alphabet"] * (not config.model.alphabet.endswith("bytes"))
    changed += ["model.kind"] * (config.model.kind != "bpe") + ["dna"] * bool(config.dna)
    if changed:
        raise UsageError(
            "An extension keeps its base's model, normalization, pattern and special tokens, but "
            f"these settings change them ({'; '.join(changed)}). Leave them out."
        )
    base.check_added_tokens(config)
