"""A report's two files: writing them, and telling them from a user's own."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import beamtok
from beamtok import storage
from beamtok.dataset.publishing import checksum
from beamtok.dataset.reader import open_dataset
from beamtok.errors import UsageError
from beamtok.layout import COUNTS, MANIFEST, REPORT_NAMES, SHARDS
from beamtok.readers.listing.clutter import REPORT_MARK
from beamtok.readers.listing.sources import Source
from beamtok.report.figures import Report
from beamtok.report.measuring import measure
from beamtok.report.sampling import draw_sample
from beamtok.report.subject import Subject, of_dataset
from beamtok.tokenizers.formats.folder import to_json
from beamtok.tokenizers.tokenizer import Tokenizer

GENERATOR = f"beamtok {beamtok.__version__}"

# What `run` can afford. Beyond a fixed allowance, so many bytes of corpus pay for...
_RUN_SAMPLE_BYTES = 2 << 20
_RUN_FREE_ROWS = 200_000
_BYTES_PER_ROW = 800  # ...encoding a row of counts,
_BYTES_PER_REACH = 16  # ...and decompressing a byte on the way to the sample.


def update_for_run(
    output: str, tokenizer: Tokenizer, sources: Sequence[Source], wanted: bool
) -> str | None:
    """Return the path of an up-to-date report. One that is neither that nor wanted is deleted."""
    paths = report_paths(output)
    manifests = (storage.read(storage.join(output, job, MANIFEST)) for job in (COUNTS, SHARDS))
    generator = f"{GENERATOR}, run {checksum(b''.join(filter(None, manifests)))}"
    contents = {path: storage.read(path) or b"" for path in paths}
    if all(generator.encode() in content for content in contents.values()):
        return paths[0]
    if not wanted:
        storage.store_for(output).delete(path for path in paths if _is_ours(contents[path]))
        return None
    manifest = open_dataset(output)[1]
    text_bytes = manifest.totals["bytes"]
    most_rows = _RUN_FREE_ROWS + text_bytes // _BYTES_PER_ROW
    subject = of_dataset(output, manifest, tokenizer, sources, most_rows)
    write_report(paths, subject, _RUN_SAMPLE_BYTES, text_bytes // _BYTES_PER_REACH, generator)
    return paths[0]


def refuse_foreign(paths: Sequence[str], remedy: str) -> None:
    for path in paths:
        if (content := storage.read(path)) is not None and not _is_ours(content):
            raise UsageError(f"beamtok did not write {path}, so it will not replace it. {remedy}")


def _is_ours(content: bytes) -> bool:
    return bool(REPORT_MARK.match(content))


def report_paths(output: str) -> list[str]:
    stem, suffix = os.path.splitext(output)
    if suffix.lower() in (".html", ".htm"):
        return [output, f"{stem}.json"]
    if storage.store_for(output).info(output):
        raise UsageError(f"{output} is a file. Give -o a folder, or a name that ends in .html.")
    return [storage.join(output, name) for name in REPORT_NAMES]


def write_report(
    paths: list[str], subject: Subject, size: int, reach: int, generator: str
) -> Report:
    with ThreadPoolExecutor(1) as pool:
        census = pool.submit(subject.census)  # Its kernels run while this thread is in Python.
        from beamtok.report import page  # Other jobs should not wait for Jinja and pygal.

        template = page.load_template()
        sample = draw_sample(subject.sources, subject.config, size, reach)
    figures = measure(subject, sample, census.result(), generator)
    contents = (page.render(template, figures), to_json(figures))
    for path, content in zip(paths, contents, strict=True):
        storage.write(path, content)
    return figures
