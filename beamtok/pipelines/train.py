"""The job that learns a tokenizer, from a corpus or from folders of counts."""

import dataclasses
import time
from collections.abc import Sequence

import apache_beam as beam
import msgspec

from beamtok import storage
from beamtok.configs.loading import ConfigSource, as_trained, load_config
from beamtok.configs.schema import Config
from beamtok.configs.unused import refuse_given
from beamtok.dataset.publishing import OutputFolder
from beamtok.errors import UsageError
from beamtok.layout import REJECTS
from beamtok.pipelines import saved_counts, tokenizer_folder
from beamtok.pipelines.corpus_job import run_job
from beamtok.pipelines.definition import Corpus, JobOptions, define_job
from beamtok.pipelines.saved_counts import SavedCounts
from beamtok.pipelines.summary import TrainingSummary
from beamtok.readers.listing.sources import as_inputs
from beamtok.report.sampling import draw_sample
from beamtok.runners.runner import Runner
from beamtok.threads import available_cores, confined_to
from beamtok.tokenizers.batches import as_strings
from beamtok.tokenizers.formats.folder import ALL_NAMES, Files
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.tokenizers.trainers.trainer import check_training, settings_to_extend, with_size
from beamtok.tokenizers.trainers.vocabulary import check_vocab_size, check_whole_words
from beamtok.transforms.mixing import MixCounts
from beamtok.transforms.training import Train, Training
from beamtok.work.job import fetch_files, send_files
from beamtok.work.settings import check_settings

_CHECKED_BYTES = 512 << 10


@dataclasses.dataclass(frozen=True)
class Goal:
    """What to train."""

    config: Config
    sizes: Sequence[int] = ()
    base: Tokenizer | None = None
    retrain: bool = False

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

    def is_met_by(self, folder: OutputFolder, corpus: Corpus | None) -> bool:
        """Tell whether the folder's tokenizers stay. Raise if they can neither stay nor be trained."""
        if tokenizer_folder.is_kept(folder, self.by_folder, self.base, self.retrain):
            return True
        own = None if self.base is None else settings_to_extend(self.base.engine, self.base.config)
        for config in self.by_folder.values():
            check_training(config, own)
            check_whole_words(config, self.config.layers.given)
        if corpus:
            saved_counts.check_weighted_inputs(self.config, corpus.sources)
        return False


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
) -> TrainingSummary:
    """With several `sizes`, each tokenizer gets a subfolder. `extend` continues another's merges."""
    options, inputs = JobOptions.of(runner, max_rejects, dry_run), as_inputs(inputs)
    base = extend if extend is None or isinstance(extend, Tokenizer) else Tokenizer.load(extend)
    settings = load_config(config, base=underlying_settings(inputs, base))
    place = f"{max(sizes)}" if len(set(sizes)) > 1 else ""
    kept = (
        None
        if retrain
        else tokenizer_folder.trained_with(storage.join(storage.absolute(str(output)), place))
    )
    counts = saved_counts.find(inputs)
    if kept:
        settings = as_trained(settings, kept, counts[0].manifest.counted_for if counts else None)
    check_settings("train", settings, kept)
    goal = Goal(settings, sizes, base, retrain)
    counted_with = [saved.manifest.settings for saved in counts] or [settings]
    saved_counts.check_mixable(settings.mixture, counted_with, are_saved=bool(counts))
    if counts and not kept:
        saved_counts.check_alike(counts, settings)
        refuse_given(settings, {"output.shard_mb": "the words have been counted"}, *counted_with)
    reserved = [*ALL_NAMES, REJECTS]
    corpus = None if counts else Corpus.find(inputs, settings, output, reserved, kept)
    return train_from(counts, corpus, output, goal, options)[0]


def underlying_settings(inputs: str | Sequence[str], base: Tokenizer | None) -> Config | None:
    """Return what stands in for the default preset: the base's settings, or else the counts'."""
    if base is not None:
        return settings_to_extend(base.engine, base.config)
    counts = saved_counts.find(inputs)
    return counts[0].manifest.counted_for if counts else None


def train_from(
    counts: Sequence[SavedCounts],
    corpus: Corpus | None,
    output: str,
    goal: Goal,
    options: JobOptions,
) -> tuple[TrainingSummary, Files | None]:
    """Train on `counts`, or else count `corpus` first. The check takes its sample from `corpus`.

    Also return the files of the largest tokenizer, if it is new.
    """
    started, output = time.monotonic(), storage.absolute(str(output))
    summary = TrainingSummary(output=output, dry_run=options.dry_run)
    scratch = OutputFolder(output).staging.path("counts")
    counting = corpus and define_job("count", corpus, scratch, goal.config)
    if options.dry_run:
        summary.kept = goal.is_met_by(OutputFolder(output), corpus)
        return summary, None
    files = None
    with options.open_output(output) as folder:
        summary.kept = goal.is_met_by(folder, corpus)
        if not summary.kept:
            rejects = {}
            if counting and corpus and not counts:
                summary.counted = run_job(counting, corpus, options, rejects_in=output)
                counts = saved_counts.find([scratch])
                rejects = counts[0].rejects()
            training, summary.weights = _learn(counts, folder, goal, options.runner)
            summary.distinct_words, summary.cut_share = training.words, training.cut_share
            sample = _sample(corpus, goal.config) if corpus else []
            summary.tokenizers = tokenizer_folder.publish(
                folder, goal.by_folder, training, goal.base, sample, rejects
            )
            files = training.trained[0].files
    summary.seconds = time.monotonic() - started
    return summary, files


def _learn(
    counts: Sequence[SavedCounts], folder: OutputFolder, goal: Goal, runner: Runner
) -> tuple[Training, dict[str, float]]:
    """Also return the weights that the counts were mixed with."""
    weights, factors = saved_counts.weights_for(
        counts, goal.config.mixture, runner, folder.staging.path()
    )
    files = [file for saved in counts for file in saved.files]
    grouped = any(saved.manifest.settings.input.is_grouped for saved in counts)
    result, base_path = folder.staging.path("training"), folder.staging.path("base")
    if goal.base is not None:
        send_files(base_path, goal.base.files)

    def build(pipeline: beam.Pipeline, watcher_id: str) -> None:
        base = None
        if goal.base is not None:
            base = beam.pvalue.AsSingleton(
                pipeline
                | "BasePath" >> beam.Create([base_path])
                | "LoadBase" >> beam.Map(fetch_files)
            )
        mix = MixCounts(files, factors, grouped, folder.staging.path("mix"), watcher_id)
        _ = (
            pipeline
            | "Mix" >> mix
            | "Train" >> Train(goal.config, goal.sizes, base, watcher_id, mix.tables)
            | "Save" >> beam.Map(_save, result)
        )

    largest = max(config.model.rounded_size for config in goal.by_folder.values())
    known = 0 if goal.base is None else goal.base.vocab_size
    # SentencePiece always starts the same number of threads, since its result depends on that.
    with confined_to(runner.lanes if goal.config.model.kind == "unigram" else available_cores()):
        runner.run("Learning", build, largest - known, "tokens")
    training = msgspec.msgpack.decode(storage.read(result) or b"", type=Training)
    return training, saved_counts.by_name(weights, counts)


def _sample(corpus: Corpus, config: Config) -> list[str]:
    return as_strings(draw_sample(corpus.sources, config, _CHECKED_BYTES, reach=0).texts)


def _save(training: Training, path: str) -> None:
    storage.write(path, msgspec.msgpack.encode(training))


def _check_extension(base: Tokenizer, config: Config) -> None:
    if config.model.rounded_size <= base.vocab_size:
        raise UsageError(
            f"The base has {base.vocab_size:,} tokens. Give --new-tokens, or a larger --vocab-size."
        )
    own = settings_to_extend(base.engine, base.config)
    # Where rows end is up to the job: the base encodes a sentence as it does a document.
    rows = msgspec.structs.replace(own.prepare, sentences=config.prepare.sentences)
    changed = saved_counts.word_differences(msgspec.structs.replace(own, prepare=rows), config)
    changed += ["special"] * (config.special != own.special)
    changed += ["model.alphabet"] * (not config.model.alphabet.endswith("bytes"))
    changed += ["model.kind"] * (config.model.kind != "bpe") + ["dna"] * bool(config.dna)
    if changed:
        raise UsageError(
            "An extension keeps its base's model, normalization, pattern and special tokens, but "
            f"these settings change them ({'; '.join(changed)}). Leave them out."
        )
