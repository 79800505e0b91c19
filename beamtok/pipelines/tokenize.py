"""The job that writes a corpus's ids and masks."""

from collections.abc import Sequence
from typing import Any

from beamtok.configs.loading import ConfigSource
from beamtok.pipelines.corpus_job import run_job
from beamtok.pipelines.definition import Corpus, JobOptions, define_job
from beamtok.pipelines.summary import DatasetSummary
from beamtok.rows.encoding import reconcile_dna_settings
from beamtok.runners.runner import Runner
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.work.settings import check_settings, with_settings


def tokenize(
    inputs: str | Sequence[str],
    output: str,
    tokenizer: str | Tokenizer,
    config: ConfigSource = None,
    *,
    runner: Runner | None = None,
    max_rejects: int | str = 0,
    dry_run: bool = False,
    allow_shrink: bool = False,
    **overrides: Any,
) -> DatasetSummary:
    """Write shards, redoing only what changed. The tokenizer's own preparation applies.

    `overrides` such as `max_length=512` change single settings. A preset or a Config replaces them
    all, and a TOML file is laid over them.
    """
    options = JobOptions.of(runner, max_rejects, dry_run, allow_shrink)
    tokenizer = tokenizer if isinstance(tokenizer, Tokenizer) else Tokenizer.load(tokenizer)
    tokenizer, settings = with_settings(tokenizer, config, **overrides)
    check_settings("tokenize", settings, tokenizer.config)
    corpus = Corpus.find(inputs, settings, output, trained_with=tokenizer.config)
    tokenizer, settings = reconcile_dna_settings(tokenizer, settings)
    return run_job(define_job("tokenize", corpus, output, settings, tokenizer), corpus, options)
