"""Submitting a job, with a wheel for its workers, to Flink or Dataflow, and seeing it through."""

import base64
import contextlib
import copy
import hashlib
import json
import logging
import re
import tempfile
import threading
import time
import uuid
import zipfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import apache_beam as beam
from apache_beam.options import pipeline_options as groups
from apache_beam.runners.portability.flink_runner import MAGIC_HOST_NAMES, FlinkRunner
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import beamtok
from beamtok.errors import BeamtokError, UsageError
from beamtok.runners.beam_options import DATAFLOW, FLINK, runner_of
from beamtok.runners.context import marked_error

_log = logging.getLogger("beamtok")
_EXCEPTION_LINE = re.compile(r"^(?:Caused by: )?[\w.$]*(?:Error|Exception)\b: .+", re.MULTILINE)
_POLL_SECONDS, _TICK_SECONDS, _PATIENCE_SECONDS = 2.0, 5.0, 600.0
_ENDS = ("DONE", "FINISHED", "FAILED", "CANCELLED", "CANCELED", "UPDATED", "DRAINED")
_WORKER_EXTRAS = ("", "hf", "s3", "gcs")
_WHEEL = "Wheel-Version: 1.0\nGenerator: beamtok\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


class LostContact(BeamtokError):
    """The runner has stopped answering, so the job's fate is unknown."""


class Cluster:
    """Runs a command's job.

    A Flink cluster is asked directly. Beam's job server leaves a Flink job running when told to
    cancel it, and reports it as failed when it merely cannot reach the cluster.
    """

    def __init__(self, options: groups.PipelineOptions) -> None:
        self._options, self._kind, given = options, runner_of(options), options.get_all_options()
        self.is_template = bool(given["template_location"])
        self._master = FlinkRunner.add_http_scheme(given["flink_master"]).rstrip("/")
        embedded = self._kind == FLINK and self._master in MAGIC_HOST_NAMES
        environment = given["environment_type"] or ("LOOPBACK" if embedded else "DOCKER")
        own = ("sdk_container_image", "environment_config", "environment_options", "setup_file")
        self._has_stock_image = environment == "DOCKER" and not any(given[name] for name in own)

    def new_pipeline(self, name: str) -> beam.Pipeline:
        options = copy.deepcopy(self._options)
        naming, setup = map(options.view_as, (groups.GoogleCloudOptions, groups.SetupOptions))
        words = ["beamtok", *name.lower().split(), uuid.uuid4().hex[:8]]
        naming.job_name = naming.job_name or "-".join(words)
        if self._has_stock_image:
            self._folder = tempfile.TemporaryDirectory(prefix="beamtok-")
            wheel = build_wheel(Path(self._folder.name))
            setup.extra_packages = [*(setup.extra_packages or ()), str(wheel)]
        try:
            return beam.Pipeline(options=options)
        except ValueError as error:
            raise UsageError(str(error)) from error

    def submit(self, pipeline: beam.Pipeline) -> Any:
        """Start the job, or only write it if it is a template."""
        given = pipeline.options.view_as(groups.GoogleCloudOptions)
        self._name = self._place = given.job_name
        self._older_jobs: set[str] | None = None  # Stays so if there is no Flink to ask.
        if self._master not in MAGIC_HOST_NAMES:
            with contextlib.suppress(Exception):
                self._older_jobs = {job["jid"] for job in self._ask_flink("overview")["jobs"]}
            self._place += f": {self._master}"
        try:
            job = pipeline.run()
        except Exception as error:
            advice = "Check its options. BEAMTOK_DEBUG=1 shows Beam's log."
            message = f"{self._kind} did not take the job: {_cause(error)}\n{advice}"
            raise BeamtokError(message) from error
        if self._kind == DATAFLOW and not self.is_template:
            path = f"{given.region}/{job.job_id()}?project={given.project}"
            self._place += f": https://console.cloud.google.com/dataflow/jobs/{path}"
        _log.info("Wrote the template of %s" if self.is_template else "Started %s", self._place)
        return job

    def wait(self, job: Any, tick: Callable[[], None]) -> None:
        """Return once the job is done. If interrupted, or if `tick` raises, cancel it."""
        over, heard, failure = threading.Event(), time.monotonic(), None

        def follow() -> None:  # In a thread, since Beam's calls can hang for hours.
            nonlocal heard, failure
            while not over.is_set():
                with contextlib.suppress(Exception):  # Each runner's client has errors of its own.
                    on_flink = self._flink_job()
                    if (state := on_flink["state"] if on_flink else job.state) in _ENDS:
                        failure = self._failure(job, on_flink, state)
                        over.set()
                    heard = time.monotonic()
                over.wait(_POLL_SECONDS)

        try:
            threading.Thread(target=follow, daemon=True).start()
            while not over.wait(_TICK_SECONDS) and time.monotonic() - heard < _PATIENCE_SECONDS:
                tick()
            has_ended = over.is_set()
        except BaseException:
            self._cancel(job)
            raise
        finally:
            over.set()
        if not has_ended:
            raise LostContact(
                f"Lost contact with {self._kind}. The job may still be running. Before you run "
                f"the command again, look in the runner's own interface for {self._place}"
            )
        if failure:
            raise failure

    @staticmethod
    def explained(error: Exception) -> BeamtokError:
        """Find the cause in the pages of Java and Python traces that a runner reports."""
        return marked_error(str(error)) or BeamtokError(
            f"The job failed: {_cause(error)}\nFinished work is kept, so run the same command again."
        )

    def _failure(self, job: Any, on_flink: Any, state: str) -> BeamtokError | None:
        if state in ("DONE", "FINISHED"):
            return None
        if state == "FAILED" and on_flink:
            result = self._ask_flink(f"{on_flink['jid']}/execution-result")["job-execution-result"]
            return self.explained(RuntimeError(result["failure-cause"]["stack-trace"]))
        if state == "FAILED":
            if self._kind == DATAFLOW:  # Beam reads no messages of a job that has already ended.
                job._runner.poll_for_job_completion(job._runner, job, None)
            try:
                job.wait_until_finish()
            except Exception as error:
                return self.explained(error)
        return BeamtokError(f"The job ended as {state}. Run it again to go on.")

    def _cancel(self, job: Any) -> None:
        _log.warning("Cancelling %s", self._place)
        try:
            if self._older_jobs is not None and not self._flink_job():
                time.sleep(_TICK_SECONDS)  # It may be on its way from the job server.
            if on_flink := self._flink_job():
                self._ask_flink(f"{on_flink['jid']}?mode=cancel", "PATCH")
            else:
                job.cancel()
        except Exception:
            _log.warning("The runner did not confirm it. Check in its own interface.")

    def _flink_job(self) -> Any:
        """Beam does not tell Flink's id for the job, so take the first new one of its name."""
        if (older := self._older_jobs) is None:
            return None
        jobs = self._ask_flink("overview")["jobs"]
        ours = [job for job in jobs if job["name"] == self._name and job["jid"] not in older]
        return min(ours, key=lambda job: job["start-time"], default=None)

    def _ask_flink(self, path: str, method: str = "GET") -> Any:
        request = Request(f"{self._master}/jobs/{path}", method=method)
        # Flink's own client, which submits the job, ignores the environment's proxies too.
        with build_opener(ProxyHandler({})).open(request, timeout=10) as answer:
            return json.load(answer)


def _cause(error: Exception) -> str:
    text = str(error).strip() or type(error).__name__
    return str((_EXCEPTION_LINE.findall(text) or [text])[-1][:2000])


def build_wheel(folder: Path) -> Path:
    """Write a wheel of the code that is running, which requires this machine's very versions."""
    package, name = Path(beamtok.__file__).parent, f"beamtok-{beamtok.__version__}"
    files = {
        path.relative_to(package.parent).as_posix(): path.read_bytes()
        for path in sorted(package.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    headers = ["Metadata-Version: 2.1", "Name: beamtok", f"Version: {beamtok.__version__}"]
    headers += [f"Requires-Dist: {pin}" for pin in pinned_requirements()]
    files[f"{name}.dist-info/METADATA"] = "".join(f"{line}\n" for line in headers).encode()
    files[f"{name}.dist-info/WHEEL"] = _WHEEL.encode()
    record = f"{name}.dist-info/RECORD"
    files[record] = "".join(
        [*map(_record_line, files, files.values(), strict=True), f"{record},,\n"]
    ).encode()
    wheel = folder / f"{name}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, content in files.items():
            archive.writestr(zipfile.ZipInfo(path), content, zipfile.ZIP_DEFLATED)
    return wheel


def pinned_requirements() -> list[str]:
    """Pin beamtok's dependencies, and those of the extras that are installed."""
    installed = {canonicalize_name(each.name or "") for each in metadata.distributions()}
    needed = {
        canonicalize_name(requirement.name)
        for requirement in map(Requirement, metadata.requires("beamtok") or ())
        for extra in _WORKER_EXTRAS
        if not requirement.marker or requirement.marker.evaluate({"extra": extra})
    }
    return [f"{name}=={metadata.version(name)}" for name in sorted(needed & installed)]


def _record_line(path: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{path},sha256={digest},{len(content)}\n"
