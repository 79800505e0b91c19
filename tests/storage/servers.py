"""A web server on loopback, which also stands in for the parts of Hugging Face that beamtok uses."""

import contextlib
import gzip
import hashlib
import http.server
import json
import re
import threading
from urllib.parse import parse_qs, unquote, urlsplit


def digest(content):
    return hashlib.sha1(content).hexdigest()


class Server(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}  # By path, with or without a query.
        self.quirks = set()
        self.faults = []  # For the next requests: a status, or "break".
        self.requests, self.sent = [], 0
        self.commits, self.branches, self.token = {}, {}, None

    def commit(self, files, branch="main"):
        self.branches[branch] = name = digest(repr(files).encode())
        self.commits[name] = files
        return name

    def handle_error(self, *_):
        """Clients hang up on answers that they do not need."""


@contextlib.contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    with server:
        yield server
        server.shutdown()


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        server.requests.append((self.path, self.headers.get("Authorization")))
        self.fault = server.faults.pop(0) if server.faults else None
        if isinstance(self.fault, int):
            self.answer(self.fault)
        elif url.path.startswith("/moved/"):
            self.answer(302, Location=server.url + self.path.removeprefix("/moved"))
        elif url.path.startswith(("/api/datasets/", "/datasets/")):
            self.hub(url)
        else:
            self.send_file(server.files.get(self.path, server.files.get(url.path)))

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        if "no length" not in self.server.quirks:
            headers["Content-Length"] = len(body)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.server.sent += len(body)
        self.wfile.write(body[: len(body) // 2] if self.fault == "break" else body)

    def send_file(self, content):
        quirks = self.server.quirks
        if content is None:
            return self.answer(404)
        etag = '"same"' if "one etag" in quirks else f'"{digest(content)}"'
        headers = {} if "no etag" in quirks else {"ETag": etag}
        headers["Content_Type"] = "text/html"  # As a script's default may be.
        if "encodes" in quirks:
            content, headers["Content_Encoding"] = gzip.compress(content, mtime=0), "gzip"
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not wanted or quirks & {"no ranges", "no length"}:
            return self.answer(200, content, **headers)
        start, end = int(wanted[1]), min(int(wanted[2]) + 1, len(content))
        if start >= end:
            return self.answer(416)
        place = f"bytes {start}-{end - 1}/{len(content)}"
        return self.answer(206, content[start:end], Content_Range=place, **headers)

    def hub(self, url):
        server = self.server
        owner, name, verb, revision, *path = [
            *map(unquote, url.path.removeprefix("/api").split("/")[2:]), "", "",
        ]  # fmt: skip
        path, revision = "/".join(filter(None, path)), revision or "main"
        commit = server.branches.get(revision, revision)
        if (owner, name) != ("org", "books"):
            return self.answer(401, X_Error_Code="RepoNotFound")
        if (files := server.commits.get(commit)) is None:
            return self.answer(404, X_Error_Code="RevisionNotFound")
        if verb == "resolve":
            if server.token and self.headers.get("Authorization") != f"Bearer {server.token}":
                return self.answer(403, X_Error_Code="GatedRepo")
            server.files[blob := f"/blobs/{digest(files[path])}"] = files[path]
            return self.answer(302, Location=f"{blob}?Signature=SECRET")
        if verb != "tree":
            return self.answer(200, json.dumps({"id": "org/books", "sha": commit}).encode())
        prefix = f"{path}/" if path else ""
        inside = (each.removeprefix(prefix) for each in files if each.startswith(prefix))
        entries = [
            {"type": "file", "path": each, "size": len(files[each]), "oid": digest(files[each])}
            if each in files
            else {"type": "directory", "path": each, "oid": commit}
            for each in sorted({prefix + each.partition("/")[0] for each in inside})
        ]
        start = int(parse_qs(url.query).get("cursor", [0])[0])
        more = {"Link": f'<{server.url}{url.path}?cursor={start + 2}>; rel="next"'}
        page = json.dumps(entries[start : start + 2]).encode()
        return self.answer(200, page, **(more if entries[start + 2 :] else {}))
