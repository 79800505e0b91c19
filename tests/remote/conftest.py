"""Servers on loopback. The tests here run under `make test-cloud` and `make test-flink`."""

import contextlib
import logging
import os
import socket
import threading
import uuid

import pytest


@pytest.fixture(autouse=True)
def no_wait_for_rivals(monkeypatch):
    monkeypatch.setattr("beamtok.dataset.lock._SETTLE_SECONDS", 0)


@contextlib.contextmanager
def _serving(application):
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, application, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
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
        body = f"<Error><Code>BadRecord{fault}</Code><Message>No luck</Message></Error>"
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


@pytest.fixture(scope="session")
def gcs_server():
    from gcp_storage_emulator.server import create_server

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = create_server("127.0.0.1", port, in_memory=True)
    server.start()
    os.environ["STORAGE_EMULATOR_HOST"] = f"http://127.0.0.1:{port}"
    yield
    server.stop()


@pytest.fixture
def gs(gcs_server):
    """The URL of a new bucket."""
    from google.cloud.storage import Client

    return f"gs://{Client('test').create_bucket(f'b{uuid.uuid4().hex}').name}"
