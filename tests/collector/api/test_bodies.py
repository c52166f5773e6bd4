import asyncio

import pytest
from fastapi import Request

from collector.api import bodies
from collector.api.intake import Intake
from sql.errors import StoreUnavailableError


def test_a_large_body_that_stalls_gives_its_room_back(monkeypatch):
    monkeypatch.setattr(bodies, "STALL_SECONDS", 0.01)
    intake, chunks = Intake(), asyncio.Queue()
    chunks.put_nowait({"type": "http.request", "body": b"[" * 2**20, "more_body": True})
    request = Request({"type": "http", "headers": []}, chunks.get)
    with pytest.raises(StoreUnavailableError, match="No more of the body"), intake.request() as claim:
        asyncio.run(asyncio.wait_for(bodies.read_body(request, claim), 10))
    assert intake.held_bytes == 0
