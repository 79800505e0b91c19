"""The main job: count, train and tokenize, each into a folder of its own, and then report."""

import functools
from collections.abc import Sequence

import apache_beam as beam

from beamtok import storage
from beamtok.configs.loading import ConfigSource, as_trained, load_config
from beamtok.configs.schema import Config
from beamtok.counts.counting import CountRecipe
from beamtok.counts.learning import Goal, LearnedTokenizer
from beamtok.counts.mixing import check_mixable
from beamtok.dataset.publishing import finish_publishing
from beamtok.dataset.shards import TokenizeRecipe
from beamtok.dataset.summary import RunSummary, TrainingSummary
from beamtok.dataset.tokenizer_folder import trained_with
from beamtok.dataset.update import Dataset, refuse_other_job
from beamtok.layout import (
    COUNTS,
    REPORT_NAMES,
    RESERVED,
    SHARDS,
    TOKENIZER,
    TOKENIZER_COPY,
)
from beamtok.pipelines.inputs import Documents
from beamtok.report.files import refuse_foreign, update_for_run
from beamtok.rows.encoding import reconcile_dna_settings
from beamtok.rows.settings import check_settings
from beamtok.runners.context import Context
from beamtok.runners.runner import Job, Runner
from beamtok.tokenizers.formats.folder import ALL_NAMES
from beamtok.tokenizers.sharing import SharedTokenizer
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.transforms import (
    CountWords,
    LearnTokenizer,
    Tokenize,
    WriteDataset,
    WriteTokenizer,
)
from beamtok.transforms.stages import BatchFunction

_OWN_NAMES = (
    *(f"{job}/{name}" for job in (COUNTS, SHARDS) for name in RESERVED),
    *(f"{TOKENIZER}/{name}" for name in ALL_NAMES),
    *REPORT_NAMES,
)


def run(
    inputs: str | Sequence[str],
    output: str,
    config: ConfigSource = None,
    *,
    retrain: bool = False,
    report: bool = True,
    runner: Runner | None = None,
    max_rejects: int | str = 0,
    dry_run: bool = False,
    allow_shrink: bool = False,
    map_documents: BatchFunction | None = None,
    map_version: str | None = None,
) -> RunSummary:
    """A tokenizer that the folder already has is kept and used, unless `retrain` is set."""
    storage.check_writable(output := storage.absolute(str(output)))
    folders = [storage.join(output, name) for name in (COUNTS, TOKENIZER, SHARDS)]
    counts_path, tokenizer_path, shards_path = folders
    report = report and not map_documents  # Its samples are of the files as they are.
    settings, kept = _checked(config, output, retrain, report, dry_run)
    goal, function = Goal(settings), (map_documents, map_version)
    corpus = Documents(inputs, output, settings, *function, kept, _OWN_NAMES)
    corpus.check(CountRecipe, settings)
    untrained, _ = reconcile_dna_settings(Tokenizer.untrained(settings), settings)
    corpus.check(TokenizeRecipe, settings, untrained)  # Now, and not after hours of counting.
    goal.is_met_by(tokenizer_path, retrain, corpus.sources)
    write = functools.partial(
        WriteDataset, max_rejects=max_rejects, allow_shrink=allow_shrink, dry_run=dry_run
    )

    # Shards are of no use beside another tokenizer, so the two are published together.
    places = {"subfolders": folders, "together": [tokenizer_path, shards_path]}
    with Job(runner, "run", output, corpus.sources, writes=not dry_run, **places) as job:
        documents = job.pipeline | corpus.read
        counts = documents | CountWords(settings) | "WriteCounts" >> write(counts_path)
        tokenizer, learned, shards = None, [], []
        if goal.is_met_by(tokenizer_path, retrain, corpus.sources):
            tokenizer = Tokenizer.load(tokenizer_path)
        elif not dry_run:
            tokenizer = (
                counts | LearnTokenizer(settings) | WriteTokenizer(tokenizer_path, retrain=retrain)
            )
            learned = beam.pvalue.AsList(tokenizer)
        if tokenizer is not None:
            rows = documents | Tokenize(tokenizer, settings)
            shards = beam.pvalue.AsList(rows | "WriteShards" >> write(shards_path, after=counts))
        return job.run(
            counts, RunSummary, _publish_and_report, learned, shards, job.context, report
        )


def _checked(
    config: ConfigSource, output: str, retrain: bool, report: bool, dry_run: bool
) -> tuple[Config, Config | None]:
    """Return the settings, and those of the tokenizer that is to be kept."""
    if not dry_run:
        finish_publishing(output)  # That settles which tokenizer the folder has.
    refuse_other_job(output, "run")
    kept = None if retrain else trained_with(storage.join(output, TOKENIZER))
    settings = as_trained(load_config(config), kept) if kept else load_config(config)
    check_settings("run", settings, kept)
    check_mixable(settings.mixture, [settings], are_saved=False)
    if report:
        paths = [storage.join(output, name) for name in REPORT_NAMES]
        refuse_foreign(paths, "Move it away, or give --no-report.")
    return settings, kept


def _publish_and_report(
    counts: Dataset,
    learned: list[LearnedTokenizer],
    shards: list[Dataset],
    context: Context,
    report: bool,
) -> RunSummary:
    output = str(context.output)
    tokenizer_path, shards_path = context.together
    kept = TrainingSummary(output=tokenizer_path, dry_run=not counts.manifest, kept=bool(shards))
    summary = RunSummary(
        output=output,
        count=counts.summary,
        train=learned[0].summary_in(tokenizer_path) if learned else kept,
        tokenize=shards[0].summary if shards else None,
    )
    if shards and (manifest := shards[0].manifest) and manifest.tokenizer:
        context.folder(output).publish_together(context.together if learned else [shards_path])
        copy = SharedTokenizer(manifest.tokenizer, source=storage.join(shards_path, TOKENIZER_COPY))
        summary.report = update_for_run(output, copy.get(), counts.sources, wanted=report)
    return summary
