"""Submitting jobs to Flink, Dataflow or another service, and making sense of their failures."""

import atexit
import copy
import functools
import logging
import re
import tempfile
import uuid
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options import pipeline_options as groups
from apache_beam.runners.portability import flink_runner, job_server

from beamtok.errors import BeamtokError, UsageError
from beamtok.runners.context import marked_error
from beamtok.runners.options import DATAFLOW, FLINK, runner_of
from beamtok.runners.shipping import build_wheel

_log = logging.getLogger("beamtok")
_EXCEPTION_LINE = re.compile(r"^(?:Caused by: )?[\w.$]*(?:Error|Exception)\b: .+", re.MULTILINE)


class Cluster:
    """Runs one command's jobs, which share a wheel and a job server."""

    def __init__(self, options: groups.PipelineOptions) -> None:
        self._options, self._kind = options, runner_of(options)
        self._flink = _FlinkRunner() if self._kind == FLINK else None

    def new_pipeline(self, stage: str) -> beam.Pipeline:
        options = copy.deepcopy(self._options)
        naming = options.view_as(groups.GoogleCloudOptions)
        words = [naming.job_name or "beamtok", *stage.lower().split(), uuid.uuid4().hex[:8]]
        naming.job_name = "-".join(words)
        if self._workers_lack_beamtok():
            setup = options.view_as(groups.SetupOptions)
            setup.extra_packages = [*(setup.extra_packages or ()), str(self._wheel)]
        try:
            return beam.Pipeline(self._flink, options)
        except ValueError as error:
            raise UsageError(str(error)) from error

    def submit(self, pipeline: beam.Pipeline) -> Any:
        try:
            job = pipeline.run()
        except Exception as error:
            raise BeamtokError(
                f"{self._kind} did not take the job: {_cause(error)}\n"
                "Check its options. BEAMTOK_DEBUG=1 shows Beam's log."
            ) from error
        _log.info("Started %s", self._describe(job, pipeline))
        return job

    def cancel(self, job: Any) -> None:
        try:
            job.cancel()
        except Exception:
            _log.warning("The job may still be running. Cancel it in the runner's own interface.")

    @staticmethod
    def explained(error: Exception) -> BeamtokError:
        """Find the cause in the pages of Java and Python traces that a runner reports."""
        return marked_error(str(error)) or BeamtokError(
            f"The job failed: {_cause(error)}\nFinished work is kept, so run the same command again."
        )

    def _describe(self, job: Any, pipeline: beam.Pipeline) -> str:
        settings = pipeline.options.view_as(groups.GoogleCloudOptions)
        if self._kind == DATAFLOW:
            place = f"{settings.region}/{job.job_id()}?project={settings.project}"
            return f"{settings.job_name}: https://console.cloud.google.com/dataflow/jobs/{place}"
        return str(settings.job_name)

    def _workers_lack_beamtok(self) -> bool:
        """Tell whether they start from Beam's stock image, and the user ships nothing instead."""
        given = self._options.get_all_options()
        own = ("sdk_container_image", "environment_config", "environment_options", "setup_file")
        embedded = self._kind == FLINK and given["flink_master"] in flink_runner.MAGIC_HOST_NAMES
        environment = given["environment_type"] or ("LOOPBACK" if embedded else "DOCKER")
        return environment == "DOCKER" and not any(given[name] for name in own)

    @functools.cached_property
    def _wheel(self) -> Path:
        self._wheel_folder = tempfile.TemporaryDirectory(prefix="beamtok-")
        return build_wheel(Path(self._wheel_folder.name))


def _cause(error: Exception) -> str:
    text = str(error).strip() or type(error).__name__
    return str((_EXCEPTION_LINE.findall(text) or [text])[-1][:2000])


class _FlinkRunner(flink_runner.FlinkRunner):  # type: ignore[misc]
    """Beam's would start a job server for every job, and stop none until the program ends."""

    _server: Any = None

    def default_job_server(self, options: groups.PipelineOptions) -> Any:
        server = super().default_job_server(options)  # This also completes the options.
        if isinstance(server, job_server.StopOnExitJobServer):
            self._server = self._server or _KeptServer(flink_runner.FlinkJarJobServer(options))
            return self._server
        return server


class _KeptServer:
    """Unlike Beam's wrapper, it leaves Ctrl-C alone, and so can be started from any thread."""

    def __init__(self, server: Any) -> None:
        self._server = server

    @functools.cached_property
    def _service(self) -> Any:
        service = self._server.start()
        atexit.register(self._server.stop)
        return service

    def start(self) -> Any:
        return self._service
