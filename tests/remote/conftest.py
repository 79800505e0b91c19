"""Servers on loopback. The tests here run under `make test-cloud` and `make test-flink`."""

import contextlib
import logging
import os
import socket
import subprocess
import sys
import threading
import time
import types
import uuid
from http import HTTPStatus
from pathlib import Path

import pytest


@pytest.fixture
def brisk(monkeypatch):
    """Make leases and retries 100 times as quick, so that a minute lasts for 0.6 s."""
    from beamtok.storage import gcs

    monkeypatch.setattr("beamtok.dataset.lock._BEAT_SECONDS", 0.05)
    monkeypatch.setattr("beamtok.storage.s3.LONGEST_PAUSE", 0.05)
    monkeypatch.setattr(gcs, "_RETRY", gcs._RETRY.with_delay(initial=0.01, maximum=0.05))
    monkeypatch.setattr("botocore.endpoint.time", types.SimpleNamespace(sleep=_short_sleep))


def _short_sleep(seconds):
    time.sleep(min(seconds, 0.05))


@contextlib.contextmanager
def _serving(application):
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, application, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    yield server.port
    server.shutdown()


@pytest.fixture(scope="session")
def serving():
    """Serves a WSGI application for the length of a `with` block, and gives its port."""
    return _serving


class S3Server:
    """moto's S3, which logs its requests and fails those that `fault` picks."""

    def __init__(self):
        from moto.server import create_backend_app

        self._moto, self._one_at_a_time = create_backend_app("s3"), threading.Lock()
        self.requests, self.fault = [], lambda method, path: None

    def __call__(self, environ, start_response):
        from werkzeug import Response

        method, path = environ["REQUEST_METHOD"], environ["PATH_INFO"]
        self.requests.append((method, path, environ.get("HTTP_RANGE")))
        if not (fault := self.fault(method, path)):
            return self._store(environ, start_response)
        if fault == "cut short":
            return [b"".join(self._store(environ, start_response))[:-1]]
        if fault == "answer lost":
            list(self._store(environ, lambda *_: None))
            fault = 500
        body = f"<Error><Code>Fault{fault}</Code><Message>No luck</Message></Error>"
        return Response(body, fault)(environ, start_response)

    def _store(self, environ, start_response):
        with self._one_at_a_time:  # moto's buckets are not thread-safe.
            return self._moto(environ, start_response)


@pytest.fixture(scope="session")
def s3_server():
    server = S3Server()
    with _serving(server) as port:
        server.endpoint = os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{port}"
        yield server


@pytest.fixture
def s3(s3_server):
    """The URL of a new bucket."""
    import boto3

    name = uuid.uuid4().hex
    boto3.client("s3", endpoint_url=s3_server.endpoint).create_bucket(Bucket=name)
    s3_server.requests.clear()
    yield f"s3://{name}"
    s3_server.fault = lambda method, path: None


@pytest.fixture
def gateway(s3_server, monkeypatch):
    """Puts a function before S3 that may edit a request's WSGI environment, or refuse it.

    It refuses by returning a status and an error code.
    """
    from werkzeug import Response

    from beamtok.storage.remote import _connect

    def install(screen):
        def application(environ, start_response):
            if not (refusal := screen(environ)):
                return s3_server(environ, start_response)
            body = f"<Error><Code>{refusal[1]}</Code><Message>Refused</Message></Error>"
            return Response(body, refusal[0])(environ, start_response)

        port = servers.enter_context(_serving(application))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        _connect.cache_clear()

    with contextlib.ExitStack() as servers:
        yield install
    _connect.cache_clear()


@pytest.fixture
def command():
    """Starts the installed `beamtok`."""
    with contextlib.ExitStack() as running:

        def start(*arguments):
            script = Path(sys.executable).with_name("beamtok")
            process = subprocess.Popen([script, *arguments], stderr=subprocess.PIPE, text=True)
            running.enter_context(process)
            running.callback(process.kill)
            return process

        yield start


def _with_generations(handler, server):
    """The emulator neither heeds ifGenerationMatch nor tells the generation of a download."""
    from gcp_storage_emulator.exceptions import NotFound

    def handle(request, response, storage):
        name, generation = request.params.get("object_id"), "0"
        if request.query.get("uploadType") == ["multipart"]:
            name = request.data["meta"]["name"]
        with contextlib.suppress(NotFound):
            generation = storage.get_file_obj(request.params.get("bucket_name"), name)["generation"]
        response["X-Goog-Generation"] = generation
        is_stale = request.query.get("ifGenerationMatch", [generation]) != [generation]
        if status := server.fault(request.method, name or request.path) or (is_stale and 412):
            response.status = HTTPStatus(status)
            response.json({"error": {"message": response.status.phrase}})
        else:
            handler(request, response, storage)

    return handle


@pytest.fixture(scope="session")
def gcs_server():
    from gcp_storage_emulator.server import HANDLERS, create_server

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = create_server("127.0.0.1", port, in_memory=True)
    server.fault = lambda method, path: None
    for _, handlers in HANDLERS:
        handlers.update({verb: _with_generations(each, server) for verb, each in handlers.items()})
    server.start()
    os.environ["STORAGE_EMULATOR_HOST"] = f"http://127.0.0.1:{port}"
    yield server
    server.stop()


@pytest.fixture
def gs(gcs_server):
    """The URL of a new bucket."""
    from google.cloud.storage import Client

    yield f"gs://{Client('test').create_bucket(f'b{uuid.uuid4().hex}').name}"
    gcs_server.fault = lambda method, path: None


@pytest.fixture(params=["s3", "gs"])
def bucket(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def server(bucket, request):
    """The server of `bucket`."""
    return request.getfixturevalue("s3_server" if bucket.startswith("s3") else "gcs_server")
