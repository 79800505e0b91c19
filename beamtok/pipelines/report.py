"""The job that writes a report on tokenizers: a page, and its figures as JSON."""

import dataclasses
import functools
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import msgspec

from beamtok import storage
from beamtok.configs.loading import ConfigSource, load_config, setting_places
from beamtok.configs.schema import Config, Input
from beamtok.errors import InputError, UsageError
from beamtok.layout import REPORT_NAMES
from beamtok.readers.listing.sources import as_inputs, find_sources
from beamtok.readers.parallel import read_parallel
from beamtok.readers.preflight import inspect_sources
from beamtok.report.figures import Report
from beamtok.report.files import GENERATOR, refuse_foreign, report_paths, write_report
from beamtok.report.subject import Subject, of_output
from beamtok.rows.encoding import reconcile_dna_settings
from beamtok.rows.settings import check_reading
from beamtok.tokenizers.tokenizer import Tokenizer

MOST_TOKENIZERS = 8  # As many as the page has colours.

_LEAST_SAMPLE_MB, _MOST_SAMPLE_MB = 0.01, 512
_REACH_IN_SAMPLES = 128
_SECTIONS = ("input", "prepare", "dna")

Tokenizers = Sequence[str] | Mapping[str, Tokenizer]


class ReportSummary(msgspec.Struct, kw_only=True):
    job: str = "report"
    page: str
    json: str
    figures: Report
    seconds: float


def report(
    inputs: str | Sequence[str],
    output: str = REPORT_NAMES[0],
    tokenizers: Tokenizers = (),
    config: ConfigSource = None,
    *,
    parallel: str | os.PathLike[str] | None = None,
    sample_mb: float = 8,
    **settings: Any,
) -> ReportSummary:
    """Study `tokenizers` on a corpus. All get the same text, raw unless the settings prepare it.

    The output of `run` or `tokenize` stands for its corpus and its tokenizer. `output` is an `.html`
    file or a folder. `settings`, such as `group_by="lang"`, override `config`.

    `parallel` is the same text in several languages, whose costs are then compared. It also serves
    as the corpus if `inputs` is empty.
    """
    if not _LEAST_SAMPLE_MB <= sample_mb <= _MOST_SAMPLE_MB:
        raise UsageError(f"Give --sample-mb a size from {_LEAST_SAMPLE_MB} to {_MOST_SAMPLE_MB}.")
    storage.check_writable(os.fspath(output))
    started, paths = time.monotonic(), report_paths(storage.absolute(os.fspath(output)))
    refuse_foreign(paths, "Give -o another name.")
    if not isinstance(tokenizers, Mapping):
        tokenizers = {str(name): Tokenizer.load(name) for name in tokenizers}
    study = functools.partial(_subject, tokenizers=tokenizers, config=config, outputs=paths)
    if parallel is not None:
        subject = _with_parallel(os.fspath(parallel), as_inputs(inputs), settings, study)
    elif inputs:
        subject = study(as_inputs(inputs), settings)
    else:
        raise UsageError("Give a corpus as INPUT, or parallel text with --parallel.")
    if len(subject.tokenizers) > MOST_TOKENIZERS:
        raise UsageError(f"A report compares at most {MOST_TOKENIZERS} tokenizers. Give fewer.")
    size = int(sample_mb * 2**20)
    figures = write_report(paths, subject, size, size * _REACH_IN_SAMPLES, GENERATOR)
    return ReportSummary(
        page=paths[0], json=paths[1], figures=figures, seconds=time.monotonic() - started
    )


def _with_parallel(
    path: str,
    inputs: Sequence[str],
    settings: Mapping[str, Any],
    study: Callable[[Sequence[str], Mapping[str, Any]], Subject],
) -> Subject:
    """`group_by` is for the corpus and for the parallel text, and one of them must have the field."""
    field = settings.get("group_by")
    try:
        subject = study(inputs or [path], settings)
    except InputError:
        if not field or not inputs or not _has_field(path, field):
            raise
        subject = study(inputs, {**settings, "group_by": None})
    texts = read_parallel(path, field or subject.config.input.group_by)
    return dataclasses.replace(subject, parallel=texts)


def _has_field(path: str, field: str) -> bool:
    try:
        inspect_sources(find_sources([path]), Config(Input(group_by=field)))
    except InputError:
        return False
    return True


def _subject(
    inputs: Sequence[str],
    settings: Mapping[str, Any],
    tokenizers: Mapping[str, Tokenizer],
    config: ConfigSource,
    outputs: Sequence[str],
) -> Subject:
    own = of_output(inputs[0]) if len(inputs) == 1 else None
    if not own and not tokenizers:
        raise UsageError("Give --tokenizer, or the folder that `run` or `tokenize` wrote as INPUT.")
    settings = {name: value for name, value in settings.items() if value is not None}
    named = {inputs[0]: own.tokenizers["tokenizer"]} if own else {}
    named |= tokenizers
    base = own.config if own and not tokenizers else _raw(own, named.values())
    if "group_by" in settings:
        settings = {"group_by_input": False, **settings}
    wanted = load_config(config, base=base, **settings)
    _refuse_unused(settings, wanted, own)
    sources = own.sources if own else find_sources(inputs, wanted.input.format, outputs)
    check_reading(wanted, sources, base, named.values())
    inspect_sources(sources, wanted)
    if own and not tokenizers and wanted == base:
        return own
    # With other settings or tokenizers, what the job recorded is no longer the whole story.
    without_kmers = msgspec.structs.replace(base, dna=None)
    if load_config(config, base=without_kmers, **settings).dna:  # The user asks for them.
        named = {name: reconcile_dna_settings(each, wanted)[0] for name, each in named.items()}
    return Subject(named, sources, wanted)


def _raw(job: Subject | None, tokenizers: Iterable[Tokenizer]) -> Config:
    """Return the settings that read the text as it is, and so favour no tokenizer."""
    reading = job.config.input if job else Input()
    whole = msgspec.structs.replace(reading, documents="file", code_documents="file")
    kmers = [each.preparation.dna for each in tokenizers if each.preparation.dna]
    # FASTA is read in windows of k-mers.
    return Config(whole, dna=min(kmers, key=msgspec.structs.astuple) if kmers else None)


def _refuse_unused(settings: Mapping[str, Any], wanted: Config, job: Subject | None) -> None:
    for name in settings:
        if setting_places()[name][0] not in _SECTIONS or name in ("id_field", "keep_columns"):
            raise UsageError(f"A report has no use for the setting {name}. Leave it out.")
    if job and wanted.input.format not in (None, job.config.input.format):
        raise UsageError(
            "The job settled its files' format. Leave out --format, or give the corpus as INPUT "
            "and this folder as --tokenizer."
        )
