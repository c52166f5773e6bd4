import asyncio
from types import SimpleNamespace

import pytest

from collector.server import priority
from collector.server.priority import IngestPriority
from lineage.ingest.log import count_events


def pauses_during(work, store, monkeypatch, *, queued_events):
    pauses, caught_up = [], priority._caught_up

    async def note():
        pauses.append(await caught_up())

    monkeypatch.setattr(priority, "SLICE_SECONDS", 0)
    monkeypatch.setattr(priority, "_caught_up", note)
    app = IngestPriority(work, store, SimpleNamespace(queued_events=queued_events))
    asyncio.run(app({"type": "http"}, None, None))
    return len(pauses)


@pytest.mark.parametrize("queued_events", [0, 1])
def test_a_page_pauses_only_while_events_wait(store, monkeypatch, queued_events):
    async def page(*_):
        assert await asyncio.to_thread(count_events, store) == 0

    assert bool(pauses_during(page, store, monkeypatch, queued_events=queued_events)) == bool(queued_events)


def test_neither_the_loop_nor_a_commit_waits_for_the_loop(deployment, monkeypatch):
    async def page(*_):
        count_events(deployment.store)
        await asyncio.get_running_loop().run_in_executor(None, count_events, deployment.store)

    assert pauses_during(page, deployment.store, monkeypatch, queued_events=1) == 0
