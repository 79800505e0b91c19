"""DataflowRunner up to the service's door: a stand-in takes each job and runs the staged graph."""

import gzip
import json
import os
import re
import runpy
import threading
import time
import types
import zipfile
from io import BytesIO
from pathlib import Path

import apache_beam as beam
import pytest

from beamtok import storage
from beamtok.cli.main import invoke
from beamtok.runners.beam_options import beam_options
from beamtok.runners.cluster import Cluster, pinned_requirements
from tests.remote.folders import contents, upload

pytestmark = pytest.mark.skipif(
    "BEAMTOK_CLOUD" not in os.environ, reason="run by `make test-cloud`"
)
DEPLOY = Path(__file__).parents[2] / "deploy" / "dataflow"


class Service:
    def __init__(self):
        self.jobs, self.graphs, self.failure = [], [], None
        self.state = "JOB_STATE_DONE"

    def __call__(self, environ, start_response):
        from werkzeug import Request, Response

        request = Request(environ)
        if request.method == "POST":
            self.jobs.append(json.loads(request.data))
            self._run(self.jobs[-1]["environment"]["sdkPipelineOptions"]["options"]["pipelineUrl"])
        if request.method == "PUT":
            self.state = json.loads(request.data)["requestedState"]
        state = "JOB_STATE_FAILED" if self.failure else self.state
        answer = {"id": f"job-{len(self.jobs)}", "currentState": state}
        if request.method == "POST" and self.failure:
            answer["currentState"] = "JOB_STATE_RUNNING"
        if request.path.endswith("/messages"):
            message = {"messageText": self.failure, "messageImportance": "JOB_MESSAGE_ERROR"}
            answer = {"jobMessages": [message | {"time": "2000-01-01T00:00:00Z"}]}
        return Response(json.dumps(answer))(environ, start_response)

    def _run(self, url):
        from apache_beam.options.pipeline_options import PipelineOptions
        from apache_beam.portability import python_urns
        from apache_beam.portability.api import beam_runner_api_pb2
        from apache_beam.runners.portability.fn_api_runner import FnApiRunner

        self.graphs.append(storage.read(url))
        graph = beam_runner_api_pb2.Pipeline.FromString(self.graphs[-1])
        for environment in graph.components.environments.values():
            environment.urn, environment.payload = python_urns.EMBEDDED_PYTHON, b""
        try:
            FnApiRunner().run_via_runner_api(graph, PipelineOptions([]))
        except Exception as error:
            self.failure = f"Traceback (most recent call last):\n{error!r}"


@pytest.fixture
def service(serving, gs, monkeypatch):
    brisk = types.SimpleNamespace(time=time.time, sleep=lambda _: threading.Event().wait(0.01))
    monkeypatch.setattr("apache_beam.runners.dataflow.dataflow_runner.time", brisk)
    monkeypatch.setattr("beamtok.runners.cluster._TICK_SECONDS", 0.1)
    service = Service()
    with serving(service) as port:
        service.flags = [
            *("--runner=DataflowRunner", "--project=demo", "--region=europe-west4"),
            *(f"--temp_location={gs}/tmp", f"--dataflow_endpoint=http://localhost:{port}"),
        ]
        yield service


def cluster_of(flags):
    return Cluster(beam_options(flags, None, 1))


def some_pipeline(cluster):
    pipeline = cluster.new_pipeline("test")
    _ = pipeline | beam.Create([1])
    return pipeline


def staged(job):
    [pool] = job["environment"]["workerPools"]
    return {package["name"]: package["location"] for package in pool.get("packages", ())}


def test_project_region_and_temp_location_are_enough(service, gs, sample, tmp_path, caplog):
    inputs, settings = upload(sample, f"{gs}/sample"), ["--vocab-size=600", "--shard-mb=0.01"]
    assert invoke(["run", inputs, "-o", f"{gs}/out", *settings, *service.flags]) == 0
    assert invoke(["run", str(sample), "-o", str(tmp_path), *settings]) == 0
    assert contents(f"{gs}/out") == contents(tmp_path)
    assert "/dataflow/jobs/europe-west4/job-1?project=demo" in caplog.text
    [job], [graph] = service.jobs, service.graphs
    assert len(graph) < 200_000
    assert re.fullmatch(r"beamtok-run-[0-9a-f]{8}", job["name"])
    [location] = [place for name, place in staged(job).items() if name.endswith(".whl")]
    wheel = zipfile.ZipFile(BytesIO(storage.read(f"gs://{location.split('/', 1)[1]}")))
    [metadata] = [wheel.read(name).decode() for name in wheel.namelist() if "METADATA" in name]
    assert re.findall("Requires-Dist: (.*)", metadata) == pinned_requirements()


def test_an_image_of_ones_own_gets_no_wheel(service, gs, sample):
    flags = [*service.flags, "--sdk_container_image=images.test/beamtok:1", "--workers=7"]
    assert invoke(["prepare", upload(sample, f"{gs}/sample"), "-o", f"{gs}/out", *flags]) == 0
    assert staged(service.jobs[0]) == {}
    [pool] = service.jobs[0]["environment"]["workerPools"]
    assert pool["autoscalingSettings"]["maxNumWorkers"] == pool["numWorkers"] == 7


def test_a_template_is_written_and_not_run(service, gs):
    cluster = cluster_of([*service.flags, f"--template_location={gs}/template", "--job_name=mine"])
    assert cluster.is_template
    cluster.submit(some_pipeline(cluster))
    assert json.loads(storage.read(f"{gs}/template"))["name"] == "mine"
    assert service.jobs == []


def test_an_interrupted_wait_cancels_the_job(service):
    def interrupt():
        raise KeyboardInterrupt

    service.state = "JOB_STATE_RUNNING"
    cluster = cluster_of(service.flags)
    with pytest.raises(KeyboardInterrupt):
        cluster.wait(cluster.submit(some_pipeline(cluster)), interrupt)
    assert service.state in ("JOB_STATE_CANCELLED", 5)  # By name or number, as the client likes.


def test_a_workers_error_is_shown_as_it_was_raised(service, gs, capsys):
    lines = "".join(f"Line {number}.\n" for number in range(400_000))
    storage.write(f"{gs}/in.txt.gz", gzip.compress(lines.encode(), 1)[:-100])
    command = ["prepare", f"{gs}/in.txt.gz", "-o", f"{gs}/out", "--documents=line"]
    assert invoke([*command, *service.flags]) == 1
    assert service.failure
    assert f"Error: {gs}/in.txt.gz is truncated" in capsys.readouterr().err


def test_local_paths_are_refused_before_any_job(service, gs, sample, tmp_path, capsys):
    for inputs, output in (sample, f"{gs}/out"), (upload(sample, f"{gs}/in"), tmp_path):
        assert invoke(["prepare", str(inputs), "-o", str(output), *service.flags]) == 2
        assert "workers cannot reach /" in capsys.readouterr().err
    assert service.jobs == []


def test_the_flex_template_is_the_job_itself_and_needs_no_launcher(service, gs, sample, tmp_path):
    parameters = json.loads((DEPLOY / "metadata.json").read_text())["parameters"]
    settings = ["--vocab-size=600", "--shuffle=1"]
    given = {
        "command": f"run {upload(sample, f'{gs}/sample')} -o {gs}/out {' '.join(settings)}",
        "sdk_container_image": "images.test/beamtok:1",
    }
    assert [parameter["name"] for parameter in parameters] == list(given)
    given |= {"template_location": f"{gs}/template", "unknown_to_beam": "x"}
    template = runpy.run_path(str(DEPLOY / "template.py"))
    assert template["launch"]([*service.flags, *(f"--{n}={v}" for n, v in given.items())]) == 0
    assert service.jobs == []
    options = json.loads(storage.read(f"{gs}/template"))["environment"]["sdkPipelineOptions"][
        "options"
    ]
    assert options["sdk_container_image"] == given["sdk_container_image"]
    service._run(options["pipelineUrl"])
    assert not service.failure
    assert invoke(["run", str(sample), "-o", str(tmp_path), *settings]) == 0
    written = contents(f"{gs}/out")
    [summary] = [written.pop(name) for name in list(written) if name.startswith("_beamtok/")]
    assert json.loads(summary)["tokenize"]["published"]
    assert written == contents(tmp_path)
    assert invoke(["run", f"{gs}/sample", "-o", f"{gs}/out", *settings]) == 0  # The lock is free.
