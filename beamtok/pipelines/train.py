"""The job that learns a tokenizer, from a corpus or from folders of counts."""

import dataclasses
import time
from collections.abc import Sequence

import apache_beam as beam
import msgspec

from beamtok import storage
from beamtok.configs.loading import ConfigSource, load_config
from beamtok.configs.schema import Config
from beamtok.dataset.manifest import REJECTS
from beamtok.dataset.publishing import OutputFolder, open_output
from beamtok.errors import UsageError
from beamtok.pipelines import saved_counts, tokenizer_folder
from beamtok.pipelines.corpus_job import run_job
from beamtok.pipelines.definition import Corpus, JobOptions, define_job
from beamtok.pipelines.runner import Runner
from beamtok.pipelines.summary import TrainingSummary
from beamtok.readers.sampling import sample_texts
from beamtok.tokenizers.formats import folder as formats
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.tokenizers.training import settings_to_extend, with_size
from beamtok.tokenizers.vocabulary import check_vocab_size
from beamtok.transforms.counting import Train, Training
from beamtok.work.mixing import CountsFile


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
    options = JobOptions.of(runner, max_rejects, dry_run)
    base = extend if extend is None or isinstance(extend, Tokenizer) else Tokenizer.load(extend)
    counts = saved_counts.find(inputs)
    goal = Goal(load_config(config, base=underlying_settings(inputs, base)), sizes, base, retrain)
    if counts:
        saved_counts.check_alike(counts, goal.config)
        return train_from(counts, None, output, goal, options)
    reserved = [*formats.NAMES, *tokenizer_folder.EXTRA_NAMES, REJECTS]
    return train_from({}, Corpus.find(inputs, goal.config, output, reserved), output, goal, options)


def underlying_settings(inputs: str | Sequence[str], base: Tokenizer | None) -> Config | None:
    """Return what stands in for the default preset: the base's settings, or else the counts'."""
    if base is not None:
        return settings_to_extend(formats.define(base.files))
    counts = saved_counts.find(inputs)
    return saved_counts.settings_of(counts) if counts else None


def train_from(
    counts: saved_counts.Folders,
    corpus: Corpus | None,
    output: str,
    goal: Goal,
    options: JobOptions,
) -> TrainingSummary:
    """Train on `counts`, or else count `corpus` first. The check takes its sample from `corpus`."""
    started, output = time.monotonic(), storage.absolute(str(output))
    summary = TrainingSummary(output=output, dry_run=options.dry_run)
    scratch = OutputFolder(output).staging.path("counts")
    job = corpus and define_job("count", corpus, scratch, goal.config)
    if options.dry_run:
        summary.kept = tokenizer_folder.is_kept(
            OutputFolder(output), goal.by_folder, goal.base, goal.retrain
        )
        return summary
    with open_output(output) as folder:
        summary.kept = tokenizer_folder.is_kept(folder, goal.by_folder, goal.base, goal.retrain)
        if not summary.kept:
            if job and corpus and not counts:
                summary.counted = run_job(job, corpus, options, rejects_in=output)
                counts = saved_counts.find([scratch])
            files, summary.weights = saved_counts.mixed(
                counts, goal.config.mixture, folder.staging, options.runner
            )
            training = _learn(files, folder, goal, options.runner)
            summary.distinct_words, summary.cut_share = training.words, training.cut_share
            sample = sample_texts(corpus.sources, job.reading) if job and corpus else []
            summary.tokenizers = tokenizer_folder.publish(
                folder, goal.by_folder, training, goal.base, sample
            )
    summary.seconds = time.monotonic() - started
    return summary


def _learn(files: list[CountsFile], folder: OutputFolder, goal: Goal, runner: Runner) -> Training:
    result, base_path = folder.staging.path("training"), folder.staging.path("base")
    if goal.base is not None:
        storage.write(base_path, msgspec.msgpack.encode(goal.base.files))

    def build(pipeline: beam.Pipeline, watcher_id: str) -> None:
        base = None
        if goal.base is not None:
            base = beam.pvalue.AsSingleton(
                pipeline | "BasePath" >> beam.Create([base_path]) | "LoadBase" >> beam.Map(_load)
            )
        _ = (
            pipeline
            | "Files" >> beam.Create(files)
            | "Read" >> beam.FlatMap(CountsFile.tables)
            | "Train" >> Train(goal.config, goal.sizes, base, watcher_id)
            | "Save" >> beam.Map(_save, result)
        )

    to_learn = max(config.model.rounded_size for config in goal.by_folder.values())
    runner.run(
        "Learning", build, to_learn - (0 if goal.base is None else goal.base.vocab_size), "tokens"
    )
    return msgspec.msgpack.decode(storage.read(result) or b"", type=Training)


def _load(path: str) -> formats.Files:
    return msgspec.msgpack.decode(storage.read(path) or b"", type=dict[str, bytes])


def _save(training: Training, path: str) -> None:
    storage.write(path, msgspec.msgpack.encode(training))


def _check_extension(base: Tokenizer, config: Config) -> None:
    own = settings_to_extend(formats.define(base.files))
    if config.model.rounded_size <= base.vocab_size:
        raise UsageError(
            f"The base has {base.vocab_size:,} tokens. Give --new-tokens, or a larger --vocab-size."
        )
    if config.model.kind != "bpe" or config.dna or saved_counts.word_differences(own, config):
        raise UsageError(
            "An extension keeps its base's model, normalization and pattern. Leave those settings "
            "out."
        )
