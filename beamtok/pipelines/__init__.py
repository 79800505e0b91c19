"""One file for each command. It checks what it is given, and joins transforms into one Beam job."""

from beamtok.pipelines.count import count
from beamtok.pipelines.prepare import prepare
from beamtok.pipelines.prune import prune
from beamtok.pipelines.report import report
from beamtok.pipelines.run import run
from beamtok.pipelines.tokenize import tokenize
from beamtok.pipelines.train import train, underlying_settings
from beamtok.pipelines.verify import verify
from beamtok.runners.runner import Runner

__all__ = [
    "Runner",
    "count",
    "prepare",
    "prune",
    "report",
    "run",
    "tokenize",
    "train",
    "underlying_settings",
    "verify",
]
