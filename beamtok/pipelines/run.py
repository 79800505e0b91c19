"""The main job: count, train and tokenize, each into a folder of its own."""

import contextlib
import time
from collections.abc import Sequence

from beamtok import storage
from beamtok.configs.loading import ConfigSource, load_config
from beamtok.dataset.publishing import OutputFolder, open_output
from beamtok.pipelines import saved_counts, tokenizer_folder
from beamtok.pipelines.corpus_job import run_job
from beamtok.pipelines.definition import Corpus, JobOptions, define_job
from beamtok.pipelines.runner import Runner
from beamtok.pipelines.summary import RunSummary
from beamtok.pipelines.train import Goal, train_from
from beamtok.rows.encoding import matched
from beamtok.tokenizers.tokenizer import Tokenizer

_COUNTS, _TOKENIZER, _SHARDS = _RESERVED = ("counts", "tokenizer", "shards")


def run(
    inputs: str | Sequence[str],
    output: str,
    config: ConfigSource = None,
    *,
    retrain: bool = False,
    runner: Runner | None = None,
    max_rejects: int | str = 0,
    dry_run: bool = False,
) -> RunSummary:
    """A tokenizer that the folder already has is kept and used, unless `retrain` is set."""
    started, output = time.monotonic(), storage.absolute(str(output))
    options, goal = (
        JobOptions.of(runner, max_rejects, dry_run),
        Goal(load_config(config), retrain=retrain),
    )
    counts, tokenizer, shards = (
        storage.join(output, name) for name in (_COUNTS, _TOKENIZER, _SHARDS)
    )
    corpus = Corpus.find(inputs, goal.config, output, _RESERVED)
    counting = define_job("count", corpus, counts, goal.config)
    # An untrained tokenizer shows now, rather than after training, whether the rows can be made.
    untrained, _ = matched(Tokenizer.untrained(goal.config), goal.config)
    define_job("tokenize", corpus, shards, goal.config, untrained)
    with contextlib.nullcontext() if dry_run else open_output(output):
        with (
            contextlib.nullcontext(OutputFolder(tokenizer))
            if dry_run
            else open_output(tokenizer) as folder
        ):
            tokenizer_folder.is_kept(folder, goal.by_folder, None, retrain)
        counted = run_job(counting, corpus, options)
        trained = train_from(
            [] if dry_run else saved_counts.find([counts]), corpus, tokenizer, goal, options
        )
        tokenized = None
        if trained.kept or not dry_run:
            job = define_job("tokenize", corpus, shards, goal.config, Tokenizer.load(tokenizer))
            tokenized = run_job(job, corpus, options)
    return RunSummary(
        output=output,
        count=counted,
        train=trained,
        tokenize=tokenized,
        seconds=time.monotonic() - started,
    )
