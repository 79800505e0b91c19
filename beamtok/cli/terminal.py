"""What is shown on a terminal: progress, and users' text made harmless."""

import contextlib
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator

import click

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LOG_SECONDS = 30


def printable(text: str, *, lines: bool = False) -> str:
    """Spell out control characters, so that a file's name or text cannot drive the terminal."""
    kept = "\n\t" if lines else ""
    return _CONTROL.sub(lambda match: match[0] if match[0] in kept else ascii(match[0])[1:-1], text)


def amount(count: float, unit: str) -> str:
    if unit != "bytes" or count < 1000:
        return f"{count:,.0f} {unit}"
    scale = next((power for power in (4, 3, 2) if count >= 1000**power), 1)
    return f"{count / 1000**scale:,.1f} {' kMGT'[scale]}B"


@contextlib.contextmanager
def show_progress(stage: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
    """Draw a bar on a terminal. Elsewhere write a plain line now and then."""
    with (_bar if sys.stderr.isatty() else _log_lines)(stage, total, unit) as advance:
        yield advance


@contextlib.contextmanager
def _bar(stage: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
    from rich import progress
    from rich.console import Console
    from rich.text import Text

    class Rate(progress.ProgressColumn):
        def render(self, task: progress.Task) -> Text:
            rate = task.completed / task.elapsed if task.elapsed else 0
            return Text(f"{amount(task.completed, unit)}  {amount(rate, unit)}/s", "cyan")

    columns = (f"{stage:<10}", progress.BarColumn(), progress.TaskProgressColumn(), Rate())
    time_left = progress.TimeRemainingColumn(elapsed_when_finished=True)
    with progress.Progress(
        *columns, time_left, console=Console(stderr=True), redirect_stdout=False
    ) as bar:
        task = bar.add_task(stage, total=total or 1)
        yield lambda step: bar.advance(task, step)
        bar.update(task, completed=total or 1)


@contextlib.contextmanager
def _log_lines(stage: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
    click.echo(f"{stage} {amount(total, unit)}", err=True)
    started, done, lines, lock = time.monotonic(), 0, 0, threading.Lock()

    def advance(step: int) -> None:
        nonlocal done, lines
        with lock:
            done, elapsed = done + step, time.monotonic() - started
            if done and elapsed // _LOG_SECONDS > lines:
                lines, rate = int(elapsed // _LOG_SECONDS), done / elapsed
                left = max(0, total - done) / rate
                click.echo(
                    f"{stage} {done / total:.0%}, {amount(rate, unit)}/s, {left:,.0f} s left",
                    err=True,
                )

    yield advance
