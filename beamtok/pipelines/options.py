"""Beam's own options, and the ones that beamtok sets for each runner."""

import argparse
import functools
from collections.abc import Sequence

from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions

from beamtok.errors import UsageError, suggestion

_LOCAL = "FnApiRunner"  # DirectRunner would try to download Prism, and open a port for it.
_RUNNERS = ("Direct", "FnApi", "Flink", "Dataflow", "Portable", "Prism", "Spark")


@functools.cache
def known_options() -> dict[str, argparse.Action]:
    parser = argparse.ArgumentParser(add_help=False, conflict_handler="resolve")
    parser.add_value_provider_argument = parser.add_argument  # type: ignore[attr-defined]
    for group in PipelineOptions.__subclasses__():
        group._add_argparse_args(parser)
    return {name: action for action in parser._actions for name in action.option_strings}


def beam_options(flags: Sequence[str], workers: int, workers_given: bool) -> PipelineOptions:
    given = PipelineOptions(list(flags)).get_all_options(drop_default=True)
    name = given.get("runner", "DirectRunner")
    runner = next(
        (each for each in _RUNNERS if name.lower() in (each.lower(), f"{each}Runner".lower())), None
    )
    if not runner:
        raise UsageError(
            f"There is no runner {name}. {suggestion(name, [f'{each}Runner' for each in _RUNNERS])}"
        )
    # Our own transforms are checked by tests, and checking their hints slows every start.
    defaults: dict[str, object] = {"pipeline_type_check": False, "save_main_session": False}
    if runner in ("Direct", "FnApi"):
        defaults |= {"direct_num_workers": workers}
        given["runner"] = _LOCAL
    elif workers_given:
        defaults |= {"max_num_workers" if runner == "Dataflow" else "parallelism": workers}
    return PipelineOptions(
        [*flags, *(["--runner", _LOCAL] if given.get("runner") == _LOCAL else [])],
        **{key: value for key, value in defaults.items() if key not in given},
    )


def is_local(options: PipelineOptions) -> bool:
    return bool(options.view_as(StandardOptions).runner == _LOCAL)
