"""Keeping a mistyped INPUT, or a crawl that half failed, from replacing a good dataset."""

from collections import Counter
from collections.abc import Sequence

from beamtok.dataset.manifest import InputFile, Manifest, Part
from beamtok.errors import InputError
from beamtok.work.job import Job


def refuse_other_corpus(folder: str, old: Manifest, inputs: Sequence[InputFile]) -> None:
    """Raise before any work if no INPUT, file name or content is one of those of the last run."""

    def marks(files: Sequence[InputFile]) -> set[object]:
        return {mark for file in files for mark in (file.input, file.source, (*file.digests,))}

    if marks(old.inputs).isdisjoint(marks(inputs)):
        loss = f"all {old.totals['written']:,} documents, which came from {old.inputs[0].input}"
        raise _refusal(folder, loss)


def refuse_shrinking(job: Job, old: Manifest, parts: Sequence[Part]) -> None:
    before, now = old.totals, Counter[str]()
    for part in parts:
        now.update(part.totals)
    # Another version or another --documents can make fewer documents of the same text.
    is_comparable = old.beamtok == job.version and old.settings.input == job.config.input
    has_less_text = 2 * now["bytes"] < before["bytes"]
    if 2 * now["written"] < before["written"] and (is_comparable or has_less_text):
        lost = before["written"] - now["written"]
        raise _refusal(job.staging.folder, f"{lost:,} of the {before['written']:,} documents")
    if 10 * now["bytes"] < before["bytes"]:  # Such as of a file that is one document.
        raise _refusal(job.staging.folder, f"{1 - now['bytes'] / before['bytes']:.0%} of the text")


def _refusal(folder: str, loss: str) -> InputError:
    return InputError(
        f"In {folder}, this run would remove {loss}, so nothing was published. Check INPUT. If it "
        "is right, give --allow-shrink."
    )
