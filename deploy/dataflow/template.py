"""The entry point of the Flex Template.

Google's launcher calls this with the template's parameters and Beam's options. Among those is
`--template_location`, so the command only describes its job, which the service then runs.
"""

import argparse
import shlex
import sys

from beamtok.cli.main import invoke
from beamtok.runners.beam_options import known_options


def launch(flags: list[str]) -> int:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--command", required=True, help="What follows `beamtok`.")
    given, others = parser.parse_known_args(flags)
    job, *arguments = shlex.split(given.command)
    # Beam ignores the service's options that it does not know, but beamtok would refuse them.
    beams = [flag for flag in others if flag.partition("=")[0] in known_options()]
    return invoke([job, "--runner=DataflowRunner", *beams, *arguments])


if __name__ == "__main__":
    sys.exit(launch(sys.argv[1:]))
