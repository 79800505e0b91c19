"""The main job: count, train and tokenize, each into a folder of its own, and then report."""

import contextlib
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from beamtok import storage
from beamtok.configs.loading import ConfigSource, as_trained, load_config
from beamtok.dataset.publishing import OutputFolder, open_output
from beamtok.layout import COUNTS, REPORT_NAMES, RESERVED, SHARDS, TOKENIZER
from beamtok.pipelines import saved_counts, tokenizer_folder
from beamtok.pipelines.corpus_job import refuse_other_job, run_job
from beamtok.pipelines.definition import Corpus, JobOptions, define_job
from beamtok.pipelines.report import refuse_foreign, update_for_run
from beamtok.pipelines.summary import RunSummary
from beamtok.pipelines.train import Goal, train_from
from beamtok.rows.encoding import reconcile_dna_settings
from beamtok.runners.runner import Runner
from beamtok.tokenizers.formats.folder import ALL_NAMES
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.work.settings import check_settings

_FOLDERS = (COUNTS, TOKENIZER, SHARDS)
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
) -> RunSummary:
    """A tokenizer that the folder already has is kept and used, unless `retrain` is set."""
    started, output = time.monotonic(), storage.absolute(str(output))
    options = JobOptions.of(runner, max_rejects, dry_run, allow_shrink)
    counts_path, tokenizer_path, shards_path = (storage.join(output, name) for name in _FOLDERS)

    # All that can be refused is refused now, rather than after hours of counting.
    if not dry_run and OutputFolder(output).is_half_published:
        with open_output(output):  # Completes it, which settles what tokenizer the folder has.
            pass
    refuse_other_job(output, "run")
    kept = None if retrain else tokenizer_folder.trained_with(tokenizer_path)
    settings = as_trained(load_config(config), kept) if kept else load_config(config)
    check_settings("run", settings, kept)
    goal = Goal(settings, retrain=retrain)
    saved_counts.check_mixable(settings.mixture, [settings], are_saved=False)
    if report:
        report_paths = [storage.join(output, name) for name in REPORT_NAMES]
        refuse_foreign(report_paths, "Move it away, or give --no-report.")
    corpus = Corpus.find(inputs, settings, output, _OWN_NAMES, kept)
    counting = define_job("count", corpus, counts_path, settings)
    untrained, _ = reconcile_dna_settings(Tokenizer.untrained(settings), settings)
    define_job("tokenize", corpus, shards_path, settings, untrained)

    with _opened(output, dry_run) as root:
        with _opened(tokenizer_path, dry_run) as folder:
            goal.is_met_by(folder, corpus)
        counted = run_job(counting, corpus, options)
        counts = [] if dry_run else saved_counts.find([counts_path])
        with root.together() as open_subfolder:  # Shards are of no use beside another tokenizer.
            options = options if dry_run else replace(options, open_output=open_subfolder)
            trained, files = train_from(counts, corpus, tokenizer_path, goal, options)
            summary = RunSummary(output=output, count=counted, train=trained, tokenize=None)
            if files or trained.kept:
                tokenizer = Tokenizer(files) if files else Tokenizer.load(tokenizer_path)
                tokenizing = define_job("tokenize", corpus, shards_path, settings, tokenizer)
                summary.tokenize = run_job(tokenizing, corpus, options)
        if not dry_run:
            summary.report = update_for_run(output, tokenizer, corpus.sources, wanted=report)
    summary.seconds = time.monotonic() - started
    return summary


def _opened(path: str, dry_run: bool) -> AbstractContextManager[OutputFolder]:
    return contextlib.nullcontext(OutputFolder(path)) if dry_run else open_output(path)
