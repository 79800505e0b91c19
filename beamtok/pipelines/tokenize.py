"""The job that writes a corpus's ids and masks."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from beamtok.configs.loading import ConfigSource
from beamtok.dataset.shards import TokenizeRecipe
from beamtok.dataset.summary import DatasetSummary
from beamtok.pipelines.inputs import Documents
from beamtok.rows.encoding import reconcile_dna_settings
from beamtok.rows.settings import check_settings, with_settings
from beamtok.runners.runner import Job, Runner
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.transforms import Tokenize, WriteDataset
from beamtok.transforms.stages import BatchFunction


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
    map_documents: BatchFunction | None = None,
    map_version: str | None = None,
    **overrides: Any,
) -> DatasetSummary:
    """Write shards, redoing only what changed. The tokenizer's own preparation applies.

    `overrides` such as `max_length=512` change single settings. A preset or a Config replaces them
    all, and a TOML file is laid over them.
    """
    tokenizer = tokenizer if isinstance(tokenizer, Tokenizer) else Tokenizer.load(tokenizer)
    tokenizer, settings = with_settings(tokenizer, config, **overrides)
    check_settings("tokenize", settings, tokenizer.config)
    corpus = Documents(inputs, output, settings, map_documents, map_version, tokenizer.config)
    tokenizer, settings = reconcile_dna_settings(tokenizer, settings)
    corpus.check(TokenizeRecipe, settings, tokenizer)
    write = WriteDataset(
        output, max_rejects=max_rejects, allow_shrink=allow_shrink, dry_run=dry_run
    )

    with Job(runner, "tokenize", output, corpus.sources, writes=not dry_run) as job:
        dataset = job.pipeline | corpus.read | Tokenize(tokenizer, settings) | write
        return job.run(dataset, DatasetSummary, attrgetter("summary"))
