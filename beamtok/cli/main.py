"""The entry point: sorts Beam's options from ours, and turns errors into messages and statuses."""

import errno
import gc
import json
import logging
import os
import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from typing import NoReturn

import click

import beamtok
from beamtok.cli import jobs, report, tools
from beamtok.cli.terminal import printable
from beamtok.errors import BeamtokError, UsageError, suggestion

FAILED, WRONG_USAGE, INTERRUPTED = 1, 2, 130


@click.group(
    commands=[*jobs.COMMANDS, *tools.COMMANDS, report.report],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(beamtok.__version__)
def cli() -> None:
    """Train tokenizers and tokenize corpora with Apache Beam.

    Start with: beamtok run INPUT... -o DIR
    """


class _WithoutPandas(MetaPathFinder):
    """pyarrow imports pandas wherever it is installed, which costs 0.3 s that we have no use for."""

    def find_spec(self, fullname: str, *_: object) -> None:  # type: ignore[override]
        if fullname == "pandas":
            raise ModuleNotFoundError(name=fullname)


def main() -> NoReturn:
    gc.disable()  # Importing Beam and Numba makes a million objects, none of them garbage.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # We use no BLAS; its idle threads spin.
    sys.meta_path.insert(0, _WithoutPandas())
    status = invoke(sys.argv[1:])
    sys.stdout.flush()
    if status == INTERRUPTED:
        os._exit(status)  # A worker inside a library call cannot be stopped in any other way.
    gc.freeze()
    sys.exit(status)


def invoke(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit status."""
    _route_logs()
    try:
        ours, beam_flags = _separate(list(arguments))
        return cli.main(ours, "beamtok", standalone_mode=False, obj=beam_flags) or 0
    except (KeyboardInterrupt, click.Abort):
        return _fail(
            arguments, "Interrupted. Run the same command again to go on from here.", INTERRUPTED
        )
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except BeamtokError as error:
        return _fail(
            arguments, str(error), WRONG_USAGE if isinstance(error, UsageError) else FAILED
        )
    except MemoryError:
        return _fail(
            arguments, "Out of memory. Lower --workers, --shard-mb or --max-word-bytes.", FAILED
        )
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space" if full else "Mend that"
        place = f"{error.filename}: " if error.filename else ""
        return _fail(
            arguments,
            f"{place}{error.strerror or error}. {remedy} and run again; finished work is kept.",
            FAILED,
        )


def _fail(arguments: Sequence[str], message: str, status: int) -> int:
    click.echo(f"Error: {printable(message, lines=True)}", err=True)
    if "--json" in arguments:
        click.echo(json.dumps({"error": message, "status": status}))
    return status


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
    options = {
        name: each
        for each in (command.params if command else ())
        for name in (*each.opts, *each.secondary_opts)
    }
    if "--workers" not in options:
        return arguments, []
    ours: list[str] = []
    beams: list[str] = []
    while arguments and arguments[0] != "--":
        word = arguments.pop(0)
        name, has_value, _ = word.partition("=")
        if name in options or name == "--help" or not name.startswith("--"):
            side, takes_value = (
                ours,
                name in options and not getattr(options[name], "is_flag", True),
            )
        else:
            from beamtok.pipelines.options import known_options

            if name not in known_options():
                known = [*options, *known_options()]
                raise UsageError(
                    f"There is no option {name}. {suggestion(name, known, otherwise='See --help.')}"
                )
            side, takes_value = beams, known_options()[name].nargs != 0
        side += [word, arguments.pop(0)] if takes_value and not has_value and arguments else [word]
    return ours + arguments, beams
