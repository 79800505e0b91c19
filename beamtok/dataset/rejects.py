"""How many bad records a job may have and still publish."""

import dataclasses
import re
from collections import Counter
from collections.abc import Collection, Sequence
from fractions import Fraction

from beamtok import storage
from beamtok.dataset.manifest import Part
from beamtok.dataset.publishing import OutputFolder, Staging
from beamtok.errors import InputError, UsageError
from beamtok.layout import REJECTS
from beamtok.readers.documents import Reject

REJECTS_SHOWN = 5
OUR_REJECTS = re.compile(
    rf"{REJECTS}/(part-[0-9a-f]{{8}}-\d+-[0-9a-f]{{8}}\.jsonl|\.\w+\.unfinished)"
)


@dataclasses.dataclass(frozen=True)
class RejectLimit:
    count: int = 0
    share: Fraction = Fraction(0)

    @classmethod
    def parse(cls, limit: int | str) -> RejectLimit:
        """Take a number of records, or a percentage such as "0.1%"."""
        match = re.fullmatch(r"\s*(?:(\d+)|(\d+\.?\d*|\.\d+)\s*%)\s*", str(limit))
        if not match:
            raise UsageError(
                f"--max-rejects takes a number or a percentage such as 0.1%, not {limit}."
            )
        return cls(int(match[1] or 0), Fraction(match[2] or 0) / 100)

    def allows(self, totals: Counter[str]) -> bool:
        is_within = totals["rejected"] <= self.count + self.share * totals["documents"]
        return is_within and bool(totals["written"] or not totals["rejected"])


def show_rejects(
    parts: Sequence[Part],
    totals: Counter[str],
    staging: Staging,
    folder: str,
    published: Collection[str],
) -> InputError:
    """Put the rejects in a folder in place of an earlier attempt's, and return the error to raise."""
    store = storage.store_for(folder)
    files = [file for part in parts for file in part.files if OUR_REJECTS.fullmatch(file.path)]
    shown = filter(OUR_REJECTS.fullmatch, OutputFolder(folder).sizes(REJECTS))
    store.delete(storage.join(folder, path) for path in shown if path not in published)
    for file in files:
        if content := storage.read(staging.path_of(file)):
            store.write(storage.join(folder, file.path), content)

    rejected, documents = totals["rejected"], totals["documents"]
    firsts = [reject for part in parts for reject in part.first_rejects][:REJECTS_SHOWN]
    listing = "".join(f"  {place_of(each)}: {each.reason}\n" for each in firsts)
    remedy = (
        f", or run again with --max-rejects {rejected} to publish the rest without redoing the work"
    )
    return InputError(
        f"{rejected:,} of {documents:,} records are bad, so nothing was published:\n{listing}"
        f"All of them are in {storage.join(folder, REJECTS)}. Fix them"
        f"{remedy if totals['written'] else ''}."
    )


def place_of(reject: Reject) -> str:
    return f"{reject.source}:{reject.position}" if reject.source else "An element"
