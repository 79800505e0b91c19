import ipaddress
import json
import os
import socket
from pathlib import Path

import pytest

# httpcore2 2.19 overflows on a timeout of over 24 days, which some set to mean "wait for ever".
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT") or 0) > (_DAY := 86_400):
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(_DAY)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real corpora and conformance files. Tests that need it skip without it."""
    if not os.environ.get("BEAMTOK_DATA"):
        pytest.skip("BEAMTOK_DATA is not set")
    return Path(os.environ["BEAMTOK_DATA"])


@pytest.fixture(scope="session")
def sample():
    return Path(__file__).parent.parent / "examples" / "sample"


@pytest.fixture(scope="session")
def records(sample):
    return list(map(json.loads, (sample / "world.jsonl").read_text("utf-8").splitlines()))


@pytest.fixture(autouse=True)
def only_loopback(request, monkeypatch):
    """Refuse to reach other machines, unless a test is marked as downloading a model."""
    if request.node.get_closest_marker("hub"):
        return

    def guarded(original, host_of):
        def call(*arguments, **options):
            host = host_of(arguments)
            if not _is_loopback(host):
                pytest.fail(f"The test tried to reach {host}")
            return original(*arguments, **options)

        return call

    def peer(arguments):
        return arguments[1][0] if isinstance(arguments[1], tuple) else None

    monkeypatch.setattr(socket, "getaddrinfo", guarded(socket.getaddrinfo, lambda each: each[0]))
    for name in ("connect", "connect_ex"):
        monkeypatch.setattr(socket.socket, name, guarded(getattr(socket.socket, name), peer))


def _is_loopback(host):
    try:
        return host in (None, "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
