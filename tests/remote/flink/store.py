"""moto's S3 for a cluster: it keeps accounts, tells a test of each request, and takes large files."""

import collections
import io
import logging
import socket
import threading
from typing import NamedTuple

import boto3
from moto.server import create_backend_app
from werkzeug import Request, Response
from werkzeug.serving import make_server

_LARGE = 1 << 20


class Call(NamedTuple):
    client: str
    method: str  # HTTP's, or LIST or COPY.
    path: str


class Store:
    """Listens on loopback for this process, and at `address`, the test's own bridge, for the rest."""

    def __init__(self, folder, address):
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._folder, self._moto, self._lock = folder, create_backend_app("s3"), threading.Lock()
        self.before = lambda call: None
        self.accounts = collections.defaultdict(collections.Counter)
        self._servers, endpoints = [], []
        for host in ("127.0.0.1", address):
            with socket.create_server((host, 0)) as listener:
                endpoints.append(f"http://{host}:{listener.getsockname()[1]}")
                server = make_server("localhost", 0, self._serve, True, fd=listener.fileno())
            self._servers.append(server)
        self.client, self.endpoint = boto3.client("s3", endpoint_url=endpoints[0]), endpoints[1]

    def __enter__(self):
        for server in self._servers:
            threading.Thread(target=server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.shutdown()

    def upload(self, folder, url):
        bucket, prefix = url.removeprefix("s3://").split("/", 1)
        for path in filter(lambda path: path.is_file(), folder.rglob("*")):
            self.client.upload_file(str(path), bucket, f"{prefix}/{path.relative_to(folder)}")
        return url

    def download(self, url, folder):
        bucket, prefix = url.removeprefix("s3://").split("/", 1)
        listing = self.client.get_paginator("list_objects_v2")
        for key in listing.paginate(Bucket=bucket, Prefix=f"{prefix}/").search("Contents[].Key"):
            path = folder / key.removeprefix(f"{prefix}/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.client.get_object(Bucket=bucket, Key=key)["Body"].read())
        return folder

    @Request.application
    def _serve(self, request):
        call, body = (
            _describe(request),
            request.get_data(),
        )  # Read here, or a dead client holds the lock.
        self.before(call)
        environ = request.environ | {"wsgi.input": io.BytesIO(body)}
        with self._lock:  # moto's buckets are not thread-safe.
            answer = self._large_range(request) or self._ask(environ)
            sent = 0 if call.method == "HEAD" else len(answer.get_data())
            self.accounts[call].update(requests=1, read=sent, written=len(body))
        return answer

    def _ask(self, environ):
        return Response.from_app(self._moto, environ, buffered=True)

    def _large_range(self, request):
        """moto reads a whole object for every range, so large ones are served from a copy."""
        if request.method != "GET" or not request.range:
            return None
        whole = {name: value for name, value in request.environ.items() if name != "HTTP_RANGE"}
        head = self._ask(whole | {"REQUEST_METHOD": "HEAD"})
        size = head.content_length if head.status_code == 200 else 0
        if size < _LARGE or not (span := request.range.range_for_length(size)):
            return None
        if not (copy := self._folder / head.get_etag()[0]).exists():
            copy.write_bytes(self._ask(whole).get_data())
        with copy.open("rb") as file:
            file.seek(span[0])
            answer = Response(file.read(span[1] - span[0]), 206)
        answer.headers.update({name: head.headers[name] for name in ("ETag", "Last-Modified")})
        answer.content_range = request.range.to_content_range_header(size)
        return answer


def _describe(request):
    method, path = request.method, request.path
    if "list-type" in request.args:
        method, path = "LIST", f"{path.rstrip('/')}/{request.args.get('prefix', '')}"
    elif "x-amz-copy-source" in request.headers:
        method = "COPY"
    return Call(request.remote_addr, method, path)
