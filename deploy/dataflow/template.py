"""The entry point of the Flex Template.

A template must describe a single job and then exit, while a beamtok command runs several, each
planned from the results of the last. So the template's job has one element: the command. Its one
worker launches the others, and if it is lost, the retry goes on from the finished work.
"""

import shlex
import sys

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, WorkerOptions

PASSED_ON = (
    "project",
    "region",
    "temp_location",
    "sdk_container_image",
    "service_account_email",
    "network",
    "subnetwork",
)


class TemplateOptions(PipelineOptions):
    @classmethod
    def _add_argparse_args(cls, parser):
        parser.add_argument("--command", help="What follows `beamtok` on a command line.")


def run_command(arguments: list[str]) -> None:
    from beamtok.cli.main import invoke

    if status := invoke(arguments):
        raise RuntimeError(f"beamtok ended with status {status}. The worker's log says why.")


def launch(flags: list[str]) -> None:
    options = PipelineOptions(flags, num_workers=1, max_num_workers=1, save_main_session=False)
    given = options.get_all_options()
    inherited = [f"--{name}={given[name]}" for name in PASSED_ON if given[name]]
    if options.view_as(WorkerOptions).use_public_ips is False:
        inherited.append("--no_use_public_ips")
    job, *arguments = shlex.split(given["command"])
    command = [job, "--runner=DataflowRunner", *inherited, *arguments]
    pipeline = beam.Pipeline(options=options)
    _ = pipeline | beam.Create([command]) | "Run beamtok" >> beam.Map(run_command)
    pipeline.run()


if __name__ == "__main__":
    launch(sys.argv[1:])
