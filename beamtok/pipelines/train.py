"""The job that learns a tokenizer, from a corpus or from folders of counts."""

from collections.abc import Sequence

from beamtok import storage
from beamtok.configs.loading import ConfigSource, as_trained, load_config, refuse_given
from beamtok.configs.schema import Config
from beamtok.counts import saved
from beamtok.counts.counting import CountRecipe
from beamtok.counts.learning import Goal, LearnedTokenizer
from beamtok.counts.mixing import check_mixable
from beamtok.dataset.summary import TrainingSummary
from beamtok.dataset.tokenizer_folder import trained_with
from beamtok.dataset.update import refuse_other_job
from beamtok.errors import UsageError
from beamtok.layout import REJECTS
from beamtok.pipelines.inputs import Documents
from beamtok.readers.listing.sources import Source
from beamtok.rows.settings import check_settings
from beamtok.runners.runner import Job, Runner
from beamtok.tokenizers.formats.folder import ALL_NAMES
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.tokenizers.trainers.extension import base_of, without_rare_tokens
from beamtok.transforms import CountWords, LearnTokenizer, ReadCounts, WriteTokenizer
from beamtok.transforms.stages import BatchFunction


def train(
    inputs: str | Sequence[str],
    output: str,
    config: ConfigSource = None,
    *,
    sizes: Sequence[int] = (),
    extend: str | Tokenizer | None = None,
    retrain: bool = False,
    runner: Runner | None = None,
    max_rejects: int | str = 0,
    dry_run: bool = False,
    map_documents: BatchFunction | None = None,
    map_version: str | None = None,
) -> TrainingSummary:
    """With several `sizes`, each tokenizer gets a subfolder. `extend` continues another's merges."""
    storage.check_writable(str(output))
    output, counts = storage.absolute(str(output)), saved.find(inputs)
    refuse_other_job(output, "train")  # A tokenizer at the top would hide that of `run`.
    base = extend if extend is None or isinstance(extend, Tokenizer) else Tokenizer.load(extend)
    largest = storage.join(output, f"{max(sizes)}" if len(set(sizes)) > 1 else "")
    kept = None if retrain else trained_with(largest)
    underlying = underlying_settings(inputs, base)
    settings = load_config(config, base=underlying)
    if kept:
        settings = as_trained(settings, kept, underlying)
    elif base is not None:
        settings = without_rare_tokens(settings)
    check_settings("train", settings, kept, map_documents)
    _check_counts(settings, counts, kept)
    goal, sources = Goal(settings, sizes, base), list[Source]()
    if not counts:
        function, own = (map_documents, map_version), (*ALL_NAMES, REJECTS)
        corpus = Documents(inputs, output, settings, *function, kept, own)
        corpus.check(CountRecipe, settings)
        sources = corpus.sources
    elif map_documents or map_version:
        raise UsageError("These are counts, so there are no documents to map. Give it to `count`.")

    with Job(runner, "train", output, [*sources, *counts], writes=not dry_run) as job:
        if (is_kept := goal.is_met_by(output, retrain, sources)) or dry_run:
            return TrainingSummary(output=output, dry_run=dry_run, kept=is_kept)
        tokenizer = (
            job.pipeline
            | (ReadCounts(inputs) if counts else corpus.read | CountWords(settings))
            | LearnTokenizer(
                _with_language_field(settings, counts),
                sizes=sizes,
                extend=base,
                max_rejects=max_rejects,
            )
            | WriteTokenizer(output, retrain=retrain)
        )
        return job.run(tokenizer, TrainingSummary, LearnedTokenizer.summary_in, output)


def underlying_settings(inputs: str | Sequence[str], base: Tokenizer | None) -> Config | None:
    """Return what stands in for the default preset: the base's settings, or else the counts'."""
    if base is not None:
        return base_of(base).settings
    counts = saved.find(inputs)
    return counts[0].manifest.counted_for if counts else None


def _with_language_field(settings: Config, counts: list[saved.SavedCounts]) -> Config:
    """Records of parallel text name their language as those of the corpus did."""
    fields = (each.manifest.settings.input.group_by for each in counts if settings.mixture.parity)
    field = next(filter(None, fields), None)
    return (
        load_config(settings, group_by=field)
        if field and not settings.input.is_grouped
        else settings
    )


def _check_counts(settings: Config, counts: list[saved.SavedCounts], kept: Config | None) -> None:
    counted_with = [each.manifest.settings for each in counts] or [settings]
    check_mixable(settings.mixture, counted_with, are_saved=bool(counts))
    if counts and not kept:
        saved.check_alike(counts, settings)
        refuse_given(settings, {"output.shard_mb": "the words have been counted"}, *counted_with)
