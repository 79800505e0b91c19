"""The jobs behind the commands. Each returns a summary, and is safe to run again."""

from beamtok.pipelines.count import count
from beamtok.pipelines.prepare import prepare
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
    "report",
    "run",
    "tokenize",
    "train",
    "underlying_settings",
    "verify",
]
