"""The job that writes a corpus's normalized sentences or documents."""

from collections.abc import Sequence

from beamtok.configs.loading import ConfigSource, load_config
from beamtok.errors import UsageError
from beamtok.pipelines.corpus_job import run_job
from beamtok.pipelines.definition import Corpus, JobOptions, define_job
from beamtok.pipelines.summary import DatasetSummary
from beamtok.runners.runner import Runner
from beamtok.work.settings import check_settings


def prepare(
    inputs: str | Sequence[str],
    output: str,
    config: ConfigSource = None,
    *,
    runner: Runner | None = None,
    max_rejects: int | str = 0,
    dry_run: bool = False,
    allow_shrink: bool = False,
) -> DatasetSummary:
    """Write the rows of text in `inputs`, redoing only what changed since the last run."""
    options = JobOptions.of(runner, max_rejects, dry_run, allow_shrink)
    settings = load_config(config)
    if settings.input.chat or settings.input.pair_field or settings.output.format == "megatron":
        raise UsageError("Chats, pairs and Megatron's format are for `tokenize`, not `prepare`.")
    if settings.output.format == "text" and settings.prepare.whitespace != "all":
        raise UsageError("Text output has one row on each line, so it needs --whitespace all.")
    check_settings("prepare", settings)
    corpus = Corpus.find(inputs, settings, output)
    return run_job(define_job("prepare", corpus, output, settings), corpus, options)
