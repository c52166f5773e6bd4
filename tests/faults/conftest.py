import tempfile
from pathlib import Path

import pytest

from tests.support.processes import Hopwatch


@pytest.fixture
def settings(receiver):
    return {
        "sweep_every": "1s",
        "alerts": {"group_wait": "0s", "catch_up": "1s", "routes": [{"to": receiver.url}]},
    }


@pytest.fixture
def serve(tmp_path_factory, settings):
    """Starts one more server on the given store."""
    servers, folder = [], tmp_path_factory.mktemp("servers")

    def start(store_url, *arguments, **sections):
        servers.append(server := Hopwatch(Path(tempfile.mkdtemp(dir=folder)), store_url))
        server.uses_real_processes = True
        server.configure(**settings | sections)
        return server.serve(*arguments)

    yield start
    for server in servers:
        server.kill()
