"""Learning a tokenizer from counts that are spread over workers, and saving it."""

import dataclasses
import functools
import os
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam

from beamtok import storage
from beamtok.configs.loading import ConfigSource, load_config, refuse_keywords, with_base
from beamtok.configs.schema import Config, Input, Mixture
from beamtok.counts import mixing, tables
from beamtok.counts.counting import CountRecipe
from beamtok.counts.languages import ParallelText
from beamtok.counts.learning import Goal, LearnedTokenizer, Learning
from beamtok.counts.saved import SavedCounts, check_alike
from beamtok.dataset import tokenizer_folder
from beamtok.dataset.lock import Lease
from beamtok.dataset.publishing import take_folder
from beamtok.dataset.rejects import RejectLimit
from beamtok.dataset.update import Dataset
from beamtok.errors import InputError, UsageError
from beamtok.report.sampling import draw_sample
from beamtok.runners.context import Context
from beamtok.runners.steps import Gather, Spread, Work, step, typed
from beamtok.threads import available_cores, confined_to
from beamtok.tokenizers.batches import as_strings
from beamtok.tokenizers.formats.folder import training_settings
from beamtok.tokenizers.sharing import SharedTokenizer
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.tokenizers.trainers import word_cap
from beamtok.tokenizers.trainers.extension import base_of, without_rare_tokens
from beamtok.tokenizers.trainers.word_counts import counts_phrases
from beamtok.transforms.corpus import corpus_type, wrapped
from beamtok.transforms.regroup import Regroup
from beamtok.transforms.stages import shipped
from beamtok.transforms.writing import SaveCounts

_CHECKED_BYTES = 512 << 10


class LearnTokenizer(beam.PTransform):  # type: ignore[misc]
    """Turn counts into a collection of one Tokenizer.

    Without a `config`, it starts from the settings of `extend`, or else from those of the counts.
    With several `sizes` it gives the largest, and WriteTokenizer saves them all.
    """

    def __init__(
        self,
        config: ConfigSource = None,
        *,
        sizes: Sequence[int] = (),
        extend: Tokenizer | None = None,
        max_rejects: int | str = 0,
        **settings: Any,
    ) -> None:
        super().__init__()
        own = None if extend is None else base_of(extend).settings
        wanted = load_config(config, base=own, **settings)
        wanted = without_rare_tokens(wanted) if own else wanted
        self._goal, self._max_rejects = Goal(wanted, sizes, extend), max_rejects
        self._goal.check()
        RejectLimit.parse(max_rejects)
        self._parallel, field = None, wanted.input.group_by
        if wanted.mixture.parity:
            self._parallel = ParallelText.read(wanted.mixture.parity, field)
        of_parallel = Config(Input(group_by=field)) if self._parallel else None
        in_effect = training_settings(wanted), of_parallel
        refuse_keywords(wanted, settings, "`LearnTokenizer`", *in_effect)
        self._inherits = wanted.layers.start is None and not isinstance(config, Config)

    def expand(self, counts: beam.PCollection) -> beam.PCollection:
        context, goal, as_list = Context.of(counts.pipeline), self._goal, beam.pvalue.AsList
        # Each stage costs a small job a little time, so those are left out that cannot be needed.
        kind, saved, unsaved = counts.element_type, [counts], []
        if kind not in (Dataset, SavedCounts):
            sorting = beam.FlatMap(_sorted, goal.config).with_outputs("unsaved", main="saved")
            given = counts | "Sort" >> sorting
            saving = SaveCounts(context, self._max_rejects)
            saved, unsaved = [given.saved], [typed(given.unsaved, corpus_type(counts)) | saving]
        parallel = self._parallel
        if parallel and context.scratch and not context.in_process:
            parallel = parallel.staged(context.scratch)
        sides = map(as_list, saved + unsaved)
        opening = step(context, _open, goal.config, self._inherits, parallel, *sides)
        state = counts.pipeline | "Once" >> beam.Impulse() | "Open" >> opening
        if self._inherits or goal.config.mixture != Mixture():
            state = (
                state
                | "Measure" >> Spread(context, _plan_measuring)
                | Gather(context, Learning.weigh)
            )
        if kind not in (Dataset, SavedCounts, corpus_type(counts)):
            sums = state | "Mix" >> Regroup(context, _plan_sums, context)
            state = sums | "TakeSums" >> Gather(context, Learning.take_sums)
        if (
            self._inherits
            or kind not in (Dataset, corpus_type(counts))
            or counts_phrases(goal.config)
        ):
            words = state | "Split" >> Regroup(context, _plan_words, context)
            state = words | "TakeWords" >> Gather(context, Learning.take_words)
        base = None if goal.base is None else shipped(goal.base, context)
        return (
            state
            | "Rank" >> Spread(context, _plan_ranking)
            | "Cut" >> Spread(context, _plan_cut)
            | "Learn" >> Gather(context, _learn, context, goal.sizes, base)
        )


class WriteTokenizer(beam.PTransform):  # type: ignore[misc]
    """Save a tokenizer, and pass it on. Another one in the folder is only replaced with `retrain`."""

    def __init__(self, output: str | os.PathLike[str], *, retrain: bool = False) -> None:
        super().__init__()
        self._output, self._retrain = storage.absolute(os.fspath(output)), retrain

    def expand(self, tokenizer: beam.PCollection) -> beam.PCollection:
        context = Context.of(tokenizer.pipeline)
        lease = None if context.output else Lease(self._output, uuid.uuid4().hex)
        return tokenizer | "Save" >> step(
            context, _save, context, self._output, self._retrain, lease
        )


def _sorted(element: Any, config: Config) -> Iterator[Any]:
    if isinstance(element, Dataset | SavedCounts):
        yield element
        return
    for corpus in wrapped([element], config):
        if not (corpus.recipe_type and issubclass(corpus.recipe_type, CountRecipe)):
            raise UsageError("LearnTokenizer takes counts. Apply CountWords() first.")
        yield beam.pvalue.TaggedOutput("unsaved", corpus)


def _open(
    _: bytes,
    config: Config,
    inherits: bool,
    parallel: ParallelText | None,
    saved: list[Any],
    unsaved: Sequence[Dataset] = (),
) -> list[Learning]:
    if not (given := [*saved, *unsaved]):
        raise InputError("No counts reached LearnTokenizer. Check the pipeline.")
    counts = [each if isinstance(each, SavedCounts) else SavedCounts.of(each) for each in given]
    counted = given[0] if isinstance(given[0], Dataset) else None
    if len(given) > 1 and any(isinstance(each, Dataset) for each in given):
        raise UsageError("To train on several folders of counts, start with ReadCounts(FOLDERS).")
    if inherits and (counted_for := counts[0].manifest.counted_for):
        config = with_base(config, counted_for)
    check_alike(counts := sorted(counts, key=lambda each: each.path), config)
    mixing.check_mixable(config.mixture, [each.manifest.settings for each in counts], not unsaved)
    if config.mixture.parity and not parallel:  # The launcher could not know of it.
        parallel = ParallelText.read(
            config.mixture.parity, counts[0].manifest.settings.input.group_by
        )
    return [Learning(config, counts, counted, bool(unsaved), parallel)]


def _plan_measuring(state: Learning) -> tuple[Learning, Work]:
    return state, Work("Measuring", mixing.measure_groups, state.to_measure())


def _plan_sums(state: Learning, context: Context) -> tuple[Learning, Work]:
    return state, Work("Mixing", *state.plan_sums(context.scratch))


def _plan_words(state: Learning, context: Context) -> tuple[Learning, Work]:
    return state, Work("Splitting", *state.plan_words(context.scratch))


def _plan_ranking(state: Learning) -> tuple[Learning, Work]:
    return state, Work("", tables.measure_ranks, state.to_cap)


def _plan_cut(state: Learning, sizes: list[word_cap.Sizes]) -> tuple[Learning, Work]:
    """Rare words are cut where they lie, so that the runner never holds all the counts."""
    return state, Work("", functools.partial(tables.cut, state.lowest_ranks(sizes)), state.to_cap)


def _learn(
    state: Learning,
    kept: list[list[Any]],
    context: Context,
    sizes: Sequence[int],
    base: SharedTokenizer | None,
) -> LearnedTokenizer:
    goal = Goal(state.config, sizes, None if base is None else base.get())
    largest = max(config.model.rounded_size for config in goal.by_folder.values())
    context.begin("Learning", largest - (0 if goal.base is None else len(goal.base)), "tokens")
    sample = []
    if state.sources:
        sample = as_strings(draw_sample(state.sources, state.config, _CHECKED_BYTES, reach=0).texts)
    # SentencePiece always starts the same number of threads, since its result depends on that.
    is_confined = context.threads and state.config.model.kind == "unigram"
    with confined_to(context.threads or 1 if is_confined else available_cores()):
        advance = functools.partial(context.advance, "Learning")
        return state.learn(goal, kept, sample, advance)


def _save(
    tokenizer: Tokenizer, context: Context, output: str, retrain: bool, lease: Lease | None
) -> list[Tokenizer]:
    if lease:  # A command holds its own.
        take_folder(lease)
        context = dataclasses.replace(context, leases=(lease,))
    folders = getattr(tokenizer, "folders", {"": tokenizer.files})
    with context.running():
        rejects = getattr(tokenizer, "rejects", {})
        tokenizer_folder.publish(context.folder(output), folders, rejects, retrain)
    if lease:
        lease.release()
    return [tokenizer]
