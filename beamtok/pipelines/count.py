"""The job that counts a corpus's words."""

from collections.abc import Sequence

from beamtok.configs.loading import ConfigSource, load_config
from beamtok.pipelines.corpus_job import run_job
from beamtok.pipelines.definition import Corpus, JobOptions, define_job
from beamtok.pipelines.summary import DatasetSummary
from beamtok.runners.runner import Runner
from beamtok.work.settings import check_settings


def count(
    inputs: str | Sequence[str],
    output: str,
    config: ConfigSource = None,
    *,
    runner: Runner | None = None,
    max_rejects: int | str = 0,
    dry_run: bool = False,
    allow_shrink: bool = False,
) -> DatasetSummary:
    """Write the counts of the words in `inputs`, redoing only what changed since the last run."""
    options = JobOptions.of(runner, max_rejects, dry_run, allow_shrink)
    settings = load_config(config)
    check_settings("count", settings)
    corpus = Corpus.find(inputs, settings, output)
    return run_job(define_job("count", corpus, output, settings), corpus, options)
