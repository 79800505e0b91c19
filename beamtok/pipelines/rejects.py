"""How many bad records a job may have and still publish."""

import dataclasses
import itertools
import re
from collections.abc import Sequence

from beamtok import storage
from beamtok.dataset.manifest import REJECTS, Part
from beamtok.dataset.staging import Staging
from beamtok.errors import InputError, UsageError
from beamtok.work.parts import REJECTS_SHOWN

OUR_REJECTS = re.compile(
    rf"{REJECTS}/(part-[0-9a-f]{{8}}-\d+-[0-9a-f]{{8}}\.jsonl|\.\w+\.unfinished)"
)


class TooManyRejects(InputError):
    pass


@dataclasses.dataclass(frozen=True)
class RejectLimit:
    count: int = 0
    share: float = 0.0

    @classmethod
    def parse(cls, limit: int | str) -> "RejectLimit":
        """Take a number of records, or a percentage such as "0.1%"."""
        match = re.fullmatch(r"\s*(?:(\d+)|(\d+\.?\d*|\.\d+)\s*%)\s*", str(limit))
        if not match:
            raise UsageError(
                f"--max-rejects takes a number or a percentage such as 0.1%, not {limit}."
            )
        return cls(int(match[1] or 0), float(match[2] or 0) / 100)

    def enforce(self, parts: Sequence[Part], staging: Staging, shown_in: str) -> None:
        """If there are too many, put their files where the user can read them, and raise."""
        rejected, documents = (
            sum(part.totals.get(name, 0) for part in parts) for name in ("rejected", "documents")
        )
        if rejected <= max(self.count, self.share * documents + 1e-9):
            return
        for file in (
            file for part in parts for file in part.files if OUR_REJECTS.fullmatch(file.path)
        ):
            if content := storage.read(staging.path_of(file)):
                storage.write(storage.join(shown_in, file.path), content)
        first = itertools.islice(
            (reject for part in parts for reject in part.first_rejects), REJECTS_SHOWN
        )
        raise TooManyRejects(
            f"{rejected:,} of {documents:,} records are bad, so nothing was published:\n"
            + "".join(f"  {reject.source}:{reject.position}: {reject.reason}\n" for reject in first)
            + f"All of them are in {storage.join(shown_in, REJECTS)}. Mend them, or run again with "
            f"--max-rejects {rejected} to publish the rest without redoing the work."
        )
