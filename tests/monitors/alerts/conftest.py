import ssl
import subprocess
from datetime import timedelta

import pytest

from monitors.alerts.channels.registry import CHANNELS
from tests.monitors.alerts.services import Service


@pytest.fixture
def start(monkeypatch):
    """Starts a service. Nothing is paced, to keep the tests quick."""
    for channel in CHANNELS.values():
        monkeypatch.setattr(type(channel), "pace", timedelta())
    started = []

    def create(kind=Service):
        started.append(kind())
        return started[-1]

    yield create
    for server in started:
        server.gate.set()
        server.shutdown()
        server.server_close()


@pytest.fixture
def tls(tmp_path, monkeypatch):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert"
    names = ["-subj", "/CN=mail", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command.split(), *names], cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    return context
