"""The job that counts a corpus's words."""

from collections.abc import Sequence
from operator import attrgetter

from beamtok.configs.loading import ConfigSource, load_config
from beamtok.counts.counting import CountRecipe
from beamtok.dataset.summary import DatasetSummary
from beamtok.pipelines.inputs import Documents
from beamtok.rows.settings import check_settings
from beamtok.runners.runner import Job, Runner
from beamtok.transforms import CountWords, WriteDataset
from beamtok.transforms.stages import BatchFunction


def count(
    inputs: str | Sequence[str],
    output: str,
    config: ConfigSource = None,
    *,
    runner: Runner | None = None,
    max_rejects: int | str = 0,
    dry_run: bool = False,
    allow_shrink: bool = False,
    map_documents: BatchFunction | None = None,
    map_version: str | None = None,
) -> DatasetSummary:
    """Write the counts of the words in `inputs`, redoing only what changed since the last run."""
    settings = load_config(config)
    check_settings("count", settings, maps=map_documents)
    corpus = Documents(inputs, output, settings, map_documents, map_version)
    corpus.check(CountRecipe, settings)
    write = WriteDataset(
        output, max_rejects=max_rejects, allow_shrink=allow_shrink, dry_run=dry_run
    )

    with Job(runner, "count", output, corpus.sources, writes=not dry_run) as job:
        dataset = job.pipeline | corpus.read | CountWords(settings) | write
        return job.run(dataset, DatasetSummary, attrgetter("summary"))
