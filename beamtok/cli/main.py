"""The entry point: sorts Beam's options from ours, and turns errors into messages and statuses."""

import argparse
import errno
import gc
import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterable, Sequence
from importlib.abc import MetaPathFinder
from types import FrameType
from typing import NoReturn

import click

import beamtok
from beamtok.cli import jobs, options, report_command, tools
from beamtok.cli.terminal import printable
from beamtok.errors import BeamtokError, UsageError, suggestion

FAILED, WRONG_USAGE, INTERRUPTED, TERMINATED = 1, 2, 130, 143


@click.group(
    commands=[*jobs.COMMANDS, *tools.COMMANDS, report_command.report],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=options.PRESETS,
)
@click.version_option(beamtok.__version__)
def cli() -> None:
    """Train tokenizers and tokenize corpora with Apache Beam.

    Start with: beamtok run INPUT... -o DIR
    """


class _WithoutUnusedImports(MetaPathFinder):
    """pyarrow and Beam import these if they can, which costs 0.4 s that we have no use for."""

    def __init__(self) -> None:
        self._refused_once = {"apache_beam.io.gcp.bigquery"}  # Dataflow's runner asks again.

    def find_spec(self, fullname: str, *_: object) -> None:
        if fullname in ("pandas", "bson", "pymongo", *self._refused_once):
            self._refused_once.discard(fullname)
            raise ModuleNotFoundError(name=fullname)


class _Terminated(KeyboardInterrupt):
    """SIGTERM, with which schedulers stop a task."""


def _terminate(_: int, frame: FrameType | None) -> NoReturn:
    try:
        if callable(on_ctrl_c := signal.getsignal(signal.SIGINT)):
            on_ctrl_c(signal.SIGINT, frame)  # Beam's handler stops its job server.
    finally:
        raise _Terminated


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, _terminate)
    # Workers that are threads of this process complain as an embedded cluster shuts down.
    threading.excepthook = lambda hook: logging.error("In a thread:", exc_info=hook.exc_value)
    gc.disable()  # Importing Beam and Numba makes a million objects, none of them garbage.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # We use no BLAS; its idle threads spin.
    sys.meta_path.insert(0, _WithoutUnusedImports())
    status = invoke(sys.argv[1:])
    sys.stdout.flush()
    if status in (INTERRUPTED, TERMINATED):
        os._exit(status)  # A worker inside a library call cannot be stopped in any other way.
    gc.freeze()
    sys.exit(status)


def invoke(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit status."""
    _route_logs()
    try:
        ours, beam_flags = _separate(list(arguments))
        return cli.main(ours, "beamtok", standalone_mode=False, obj=beam_flags) or 0
    except (KeyboardInterrupt, click.Abort) as error:
        message = "Interrupted. Run the same command again to go on from here."
        status = TERMINATED if isinstance(error.__cause__ or error, _Terminated) else INTERRUPTED
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return WRONG_USAGE
    except click.ClickException as error:
        message, status = error.format_message(), error.exit_code
    except BeamtokError as error:
        message, status = str(error), WRONG_USAGE if isinstance(error, UsageError) else FAILED
    except MemoryError:
        message, status = "Out of memory. Lower --workers, --shard-mb or --max-word-bytes.", FAILED
    except OSError as error:
        message, status = _explain(error), FAILED
    click.echo(f"Error: {printable(message, lines=True)}", err=True)
    if "--json" in arguments:
        click.echo(json.dumps({"error": message, "status": status}))
    return status


def _explain(error: OSError) -> str:
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    remedy = "Free some space" if is_full else "Fix that"
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}. {remedy} and run again; finished work is kept."


def _route_logs() -> None:
    """Show our notices. Beam's are for its developers, unless BEAMTOK_DEBUG asks for them."""
    logging.basicConfig(
        format="%(message)s",
        level=logging.INFO if os.environ.get("BEAMTOK_DEBUG") else logging.CRITICAL,
    )
    logging.getLogger("beamtok").setLevel(logging.INFO)


def _separate(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Take out the options that are Beam's, each with its value."""
    command = cli.commands.get(arguments[0]) if arguments else None
    takes_value = {
        name: not option.is_flag
        for option in (command.params if command else ())
        if isinstance(option, click.Option)
        for name in (*option.opts, *option.secondary_opts)
    }
    if "--workers" not in takes_value:  # The command runs no pipeline.
        return arguments, []
    ours: list[str] = []
    beams: list[str] = []
    while arguments and arguments[0] != "--":
        name, has_value, _ = arguments[0].partition("=")
        if name in takes_value or name == "--help" or not name.startswith("--"):
            side, needs_value = ours, takes_value.get(name, False)
        else:
            side, needs_value = beams, _beam_option(name, takes_value).nargs != 0
        words = 2 if needs_value and not has_value else 1
        side += arguments[:words]
        del arguments[:words]
    return ours + arguments, beams


def _beam_option(name: str, ours: Iterable[str]) -> argparse.Action:
    from beamtok.runners.beam_options import known_options

    beams = known_options()
    if name not in beams:
        advice = suggestion(name, [*ours, *beams], otherwise="See --help.")
        raise UsageError(f"There is no option {name}. {advice}")
    return beams[name]
