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
    for each in started:
        each.gate.set()
        each.shutdown()
        each.server_close()
