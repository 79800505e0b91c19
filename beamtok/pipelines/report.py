"""The job that writes a report on tokenizers: a page, and its figures as JSON."""

import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from beamtok import storage
from beamtok.configs.loading import ConfigSource
from beamtok.errors import UsageError
from beamtok.layout import REPORT_NAMES
from beamtok.readers.listing.sources import as_inputs
from beamtok.report import subject as report_subject
from beamtok.report.figures import Report
from beamtok.report.files import GENERATOR, refuse_foreign, report_paths, write_report
from beamtok.tokenizers.tokenizer import Tokenizer

MOST_TOKENIZERS = 8  # As many as the page has colours.

_LEAST_SAMPLE_MB, _MOST_SAMPLE_MB = 0.01, 512
_REACH_IN_SAMPLES = 128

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
    sample_mb: float = 8,
    **settings: Any,
) -> ReportSummary:
    """Study `tokenizers` on a corpus. All get the same text, raw unless the settings prepare it.

    The output of `run` or `tokenize` stands for its corpus and its tokenizer. `output` is an `.html`
    file or a folder. `settings`, such as `group_by="lang"`, override `config`.
    """
    if not _LEAST_SAMPLE_MB <= sample_mb <= _MOST_SAMPLE_MB:
        raise UsageError(f"Give --sample-mb a size from {_LEAST_SAMPLE_MB} to {_MOST_SAMPLE_MB}.")
    started, paths = time.monotonic(), report_paths(storage.absolute(os.fspath(output)))
    refuse_foreign(paths, "Give -o another name.")
    given = as_inputs(inputs)
    if not isinstance(tokenizers, Mapping):
        tokenizers = {str(name): Tokenizer.load(name) for name in tokenizers}
    subject = report_subject.find(given, tokenizers, config, settings, paths)
    if len(subject.tokenizers) > MOST_TOKENIZERS:
        raise UsageError(f"A report compares at most {MOST_TOKENIZERS} tokenizers. Give fewer.")
    size = int(sample_mb * 2**20)
    figures = write_report(paths, subject, size, size * _REACH_IN_SAMPLES, GENERATOR)
    return ReportSummary(
        page=paths[0], json=paths[1], figures=figures, seconds=time.monotonic() - started
    )
