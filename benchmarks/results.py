"""Rows of results, and the table that shows them."""

import dataclasses
from collections.abc import Iterable

from benchmarks.measuring import Timing


@dataclasses.dataclass(frozen=True)
class Row:
    work: str
    ours: str
    against: str = ""
    theirs: str = ""
    ratio: float | None = None  # Above 1, beamtok is faster.
    goal: str = ""

    @classmethod
    def of_processes(cls, work: str, ours: Timing, theirs: Timing, goal: str = "") -> Row:
        return cls(
            work,
            described(ours),
            theirs.label,
            described(theirs),
            theirs.seconds / ours.seconds,
            goal,
        )


def described(timing: Timing) -> str:
    few = f" ({timing.runs} run)" if timing.runs == 1 else ""
    return f"{timing.seconds:.{2 if timing.seconds < 10 else 1}f} s, {timing.peak_mb:,.0f} MB{few}"


def as_markdown(rows: Iterable[Row]) -> str:
    lines = [
        "| Work | beamtok | Against | Its figure | Ratio | Goal |",
        "|---|--:|---|--:|--:|---|",
    ]
    for row in rows:
        ratio = "" if row.ratio is None else f"{row.ratio:.{2 if row.ratio < 10 else 1}f}x"
        lines.append(
            f"| {row.work} | {row.ours} | {row.against} | {row.theirs} | {ratio} | {row.goal} |"
        )
    return "\n".join(lines)
