"""Beam's own options, and the ones that beamtok sets for each runner."""

import argparse
import contextlib
import functools
import importlib
import io
import re
from collections.abc import Sequence
from typing import Any

from apache_beam.options.pipeline_options import DebugOptions, PipelineOptions, StandardOptions

from beamtok.errors import UsageError, suggestion

LOCAL, FLINK, DATAFLOW = "FnApiRunner", "FlinkRunner", "DataflowRunner"
_RUNNERS = ("DirectRunner", LOCAL, FLINK, DATAFLOW, "PortableRunner", "PrismRunner", "SparkRunner")

# Our own transforms are checked by tests, and checking their hints slows every start.
_DEFAULTS = {"pipeline_type_check": False, "save_main_session": False}
_DATAFLOW_MACHINE = "e2-standard-4"  # The learner needs up to 4 GB.
_REFUSED = {"dry_run": "Did you mean --dry-run?", "streaming": "Its jobs are batch jobs."}


class _FlinkJavaOptions(PipelineOptions):  # type: ignore[misc]
    """Options of Beam's Flink runner that the Python SDK only hears of from a running job server."""

    @classmethod
    def _add_argparse_args(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--execution_mode_for_batch")
        parser.add_argument("--flink_conf_dir")


class _LocalOptions(PipelineOptions):  # type: ignore[misc]
    """Beam parses the flags anew for every view, of which it takes several for each transform."""

    def view_as(self, kind: type) -> Any:
        views = self.__dict__.setdefault("_views", {})
        if kind not in views:
            views[kind] = super().view_as(kind)
        return views[kind]


@functools.cache
def known_options() -> dict[str, argparse.Action]:
    parser = argparse.ArgumentParser(add_help=False, conflict_handler="resolve")
    parser.add_value_provider_argument = parser.add_argument  # type: ignore[attr-defined]
    for group in PipelineOptions.__subclasses__():
        group._add_argparse_args(parser)
    return {name: action for action in parser._actions for name in action.option_strings}


def beam_options(flags: Sequence[str], workers: int | None, cores: int) -> PipelineOptions:
    """Complete the user's flags. Without `workers`, this machine uses its cores, and a cluster decides."""
    given = _parse(flags) if flags else {}
    runner = _runner_named(given.pop("runner", LOCAL))
    defaults: dict[str, object] = dict(_DEFAULTS)
    if runner == LOCAL:
        defaults["direct_num_workers"] = workers or cores
    elif workers and runner == DATAFLOW:  # Given only a maximum, it would start with a few.
        defaults["num_workers"] = min(workers, given.get("max_num_workers", workers))
        defaults["max_num_workers"] = max(workers, given.get("num_workers", workers))
    elif workers:
        defaults["parallelism"] = workers
    if runner == DATAFLOW:
        _check_dataflow(given)
        defaults["machine_type"] = _DATAFLOW_MACHINE
    elif "template_location" in given:  # Other runners would ignore it, and run the job.
        raise UsageError("--template_location, for a Flex Template, needs --runner DataflowRunner.")
    if runner == "PortableRunner" and "job_endpoint" not in given:
        raise UsageError("PortableRunner needs --job_endpoint, the address of a job server.")
    named = {known_options()[name].dest for name in _names(flags)}
    unset = {name: value for name, value in defaults.items() if name not in named}
    kind = _LocalOptions if runner == LOCAL else PipelineOptions
    options = kind(list(flags), runner=runner, **unset)
    if runner != LOCAL:  # Or else every job would first run `pip freeze`.
        options.view_as(DebugOptions).add_experiment("disable_logging_submission_environment")
    return options


def runner_of(options: PipelineOptions) -> str:
    return str(options.view_as(StandardOptions).runner)


def _names(flags: Sequence[str]) -> list[str]:
    return [flag.partition("=")[0] for flag in flags if flag.startswith("--")]


def _parse(flags: Sequence[str]) -> dict[str, Any]:
    for name in _names(flags):
        if name not in known_options():
            advice = suggestion(name, known_options(), otherwise="See docs/runners.md.")
            raise UsageError(f"Beam has no option {name}. {advice}")
        if reason := _REFUSED.get(name.removeprefix("--")):
            raise UsageError(f"beamtok does not take {name}. {reason}")
    complaint = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaint):
            return dict(PipelineOptions(list(flags)).get_all_options(drop_default=True))
    except SystemExit:  # Beam's parser prints pages of usage, and then the cause.
        raise UsageError(
            f"In Beam's {complaint.getvalue().rpartition('error: ')[2].strip()}."
        ) from None


def _runner_named(name: str) -> str:
    for runner in _RUNNERS:
        if runner.lower() in (name.lower(), f"{name.lower()}runner"):
            # DirectRunner would try to download Prism, and open a port for it.
            return LOCAL if runner == "DirectRunner" else runner
    raise UsageError(f"There is no runner {name}. {suggestion(name, _RUNNERS)}")


def _check_dataflow(given: dict[str, Any]) -> None:
    """Left to itself, Beam would ask gcloud for a region and create a bucket."""
    needed = ("project", "region", "temp_location")
    if missing := [f"--{name}" for name in needed if not given.get(name)]:
        raise UsageError(f"DataflowRunner needs {' and '.join(missing)}.")
    if not re.fullmatch(r"gs://[^/]+/.+", given["temp_location"]):
        raise UsageError("--temp_location must be a folder such as gs://BUCKET/tmp.")
    try:
        importlib.import_module("apache_beam.runners.dataflow.internal.apiclient")
    except ImportError as error:
        raise UsageError("DataflowRunner needs beamtok's extra [dataflow]. Install it.") from error
