"""What a job is given, checked before anything is written."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from beamtok import layout, storage
from beamtok.configs.schema import Config
from beamtok.dataset.manifest import InputFile, Kind, read_manifest
from beamtok.dataset.publishing import OutputFolder, open_output
from beamtok.dataset.staging import Staging
from beamtok.errors import UsageError
from beamtok.layout import WORK_FOLDER
from beamtok.pipelines.rejects import RejectLimit
from beamtok.readers.listing.clutter import holds_dataset
from beamtok.readers.listing.sources import Source, as_inputs, find_sources
from beamtok.readers.preflight import inspect_sources
from beamtok.runners.runner import Runner
from beamtok.tokenizers.formats.folder import training_settings
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.work.job import Job, share
from beamtok.work.settings import check_formats, settings_for

_SHARD = re.compile(rf"(?P<folder>.+)/{layout.DATA}/\w+/part-[^/]+")


@dataclasses.dataclass
class Corpus:
    """The files of a job. What one job has learned of their content, the next need not read again."""

    sources: list[Source]
    surveyed: list[InputFile] | None = None

    @classmethod
    def find(
        cls,
        inputs: str | Sequence[str],
        config: Config,
        output: str,
        reserved: Sequence[str] = layout.RESERVED,
        trained_with: Config | None = None,
    ) -> "Corpus":
        """Nothing is read from the `reserved` names in the output folder."""
        folder = storage.absolute(str(output))
        outputs = [storage.join(folder, name) for name in (*reserved, WORK_FOLDER)]
        given = as_inputs(inputs)
        sources = find_sources(given, config.input.format, outputs)
        check_formats(config, sources, trained_with)
        if config.output.splits:
            _refuse_sentences(sources)
        return cls(sources)


def _refuse_sentences(sources: Sequence[Source]) -> None:
    """Each row that `prepare` wrote is read as a document, so splits would share real documents."""
    shards = filter(None, (_SHARD.fullmatch(source.path) for source in sources))
    for folder in filter(holds_dataset, sorted({shard["folder"] for shard in shards})):
        manifest = read_manifest(folder)
        if manifest and manifest.settings.prepare.sentences:
            raise UsageError(
                f"{folder} holds sentences, so --split would scatter each document. Give --split "
                "to `prepare`, or use the original corpus."
            )


@dataclasses.dataclass(frozen=True)
class JobOptions:
    """What changes how a job runs, but not what it gives."""

    runner: Runner
    limit: RejectLimit
    dry_run: bool = False
    allow_shrink: bool = False
    open_output: Callable[[str], AbstractContextManager[OutputFolder]] = open_output

    @classmethod
    def of(
        cls,
        runner: Runner | None,
        max_rejects: int | str,
        dry_run: bool,
        allow_shrink: bool = False,
    ) -> "JobOptions":
        return cls(runner or Runner(), RejectLimit.parse(max_rejects), dry_run, allow_shrink)


def define_job(
    kind: Kind, corpus: Corpus, output: str, config: Config, tokenizer: Tokenizer | None = None
) -> Job:
    """Raise now, before anything is written, whatever a look at settings and input can find."""
    counted_for = training_settings(config) if kind == "count" else None
    config = settings_for(kind, config).canonical()
    if config.input.keep_columns and config.output.format != "parquet":
        raise UsageError("Only Parquet has a place for --keep-columns. Leave it out.")
    reading = inspect_sources(corpus.sources, config)
    staging = Staging(storage.absolute(str(output)))
    fingerprint = None if tokenizer is None else share(tokenizer)
    job = Job(
        kind,
        staging,
        reading.config,
        dict(reading.kept_types),
        reading.coordinates,
        fingerprint,
        counted_for,
    )
    _ = job.encoder  # Making it checks the settings against the tokenizer.
    return job
