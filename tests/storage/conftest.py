import json

import pytest

from beamtok.cli.main import invoke
from beamtok.storage import remote, web
from tests.storage.servers import Server, serving


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(web, "_FIRST_PAUSE", 0.001)
    remote._connect.cache_clear()
    with serving(Server()) as server:
        yield server


@pytest.fixture
def command(capsys):
    """Run a command, and return its summary or its error."""

    def run(*arguments):
        invoke([*map(str, arguments), "--json"])
        return json.loads(capsys.readouterr().out)

    return run
