import asyncio
import json
import multiprocessing
import os
import signal
import threading
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import count

import pytest

from collector.server import group_commit, ingest_process
from collector.server.decoding import decode_part
from collector.server.group_commit import GroupCommit
from collector.server.health import Readiness
from lineage.ingest import log
from lineage.ingest.parse import Entry, entry_from_bytes
from lineage.producers.event import BadEventError
from sql.errors import StoreUnavailableError
from sql.store import open_store
from tests.support.events import at, run


def entry(number, padding=0):
    return entry_from_bytes(json.dumps(run(1, f"job{number}")[0] | {"x": " " * padding}).encode(), at(1))


@pytest.mark.parametrize(("limit", "value"), [("MOST_QUEUED_EVENTS", 3), ("MOST_QUEUED_BYTES", 35_000)])
def test_a_full_queue_refuses_more_and_loses_nothing_that_it_took(deployment, monkeypatch, limit, value):
    monkeypatch.setattr(group_commit, limit, value)

    async def send():
        writer = GroupCommit(deployment.store)
        sends = [writer.append([entry(number, 10_000)]) for number in range(5)]
        answers = await asyncio.gather(*sends, return_exceptions=True)
        await writer.append([entry(9)])
        await writer.close()
        return [type(answer) for answer in answers], writer.queued_events, writer.queued_bytes

    assert asyncio.run(send()) == ([type(None)] * 3 + [StoreUnavailableError] * 2, 0, 0)
    assert log.count_events(deployment.store) == 4


def test_a_large_event_is_given_longer_to_be_stored(deployment, monkeypatch):
    monkeypatch.setattr(group_commit, "WAIT_SECONDS", 0)
    monkeypatch.setattr(group_commit, "SECONDS_PER_EVENT", 0)
    monkeypatch.setattr(group_commit, "SECONDS_PER_MEGABYTE", 30)
    asyncio.run(GroupCommit(deployment.store).append([entry(1, 2**21)]))
    assert log.count_events(deployment.store) == 1


def test_the_same_events_in_opposite_orders_do_not_deadlock(store):
    entries, added = [entry(number) for number in range(600)], []
    writers = [
        threading.Thread(target=lambda order=order: added.append(log.append(store, order)))
        for order in (entries, entries[::-1])
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, writers))
    assert sorted(added) == [0, 600]


def test_a_server_whose_events_wait_on_a_lock_is_not_ready_and_says_why(postgres, monkeypatch, caplog):
    monkeypatch.setattr(group_commit, "WAIT_SECONDS", 0.1)

    async def send(store):
        writer = GroupCommit(store)
        readiness = Readiness(store, writer)
        with store.write() as rebuild:
            log.hold(rebuild, alone=True)
            with pytest.raises(StoreUnavailableError):
                await writer.append([entry(1)])
            await asyncio.sleep(0.2)
            assert await readiness.problem() and writer.is_refusing
        await writer.close()
        assert await readiness.problem() is None

    with closing(open_store(postgres.new_database())) as store:
        asyncio.run(send(store))
        assert log.count_events(store) == 1
    assert "locked by something such as a rebuild. Senders get 503" in caplog.text


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.slow
def test_a_busy_server_commits_in_a_child_and_loses_nothing_with_it(store, monkeypatch, stop):
    monkeypatch.setattr(ingest_process, "BUSY_EVENTS", 3)
    monkeypatch.setattr(ingest_process, "SILENT_SECONDS", 1)
    others, numbers = set(multiprocessing.active_children()), count()

    async def send():
        writer = GroupCommit(store)
        while not writer.process.is_running:
            await writer.append([entry(next(numbers))])
            await asyncio.sleep(0.05)
        await writer.append([entry(next(numbers))])
        (child,) = set(multiprocessing.active_children()) - others
        os.kill(child.pid, stop)
        with suppress(StoreUnavailableError):
            await writer.append([entry(next(numbers)) for _ in range(100)])
        await writer.close()
        assert not child.is_alive()

    asyncio.run(asyncio.wait_for(send(), 60))
    assert log.count_events(store) == next(numbers)


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_batch_is_decoded_alike_with_the_child(store, monkeypatch, is_killed):
    monkeypatch.setattr(ingest_process, "BUSY_EVENTS", 1)
    others, decode = set(multiprocessing.active_children()), partial(entry_from_bytes, arrived_at=at(1))
    part = [b"[]" if number % 70 == 3 else entry(number).body for number in range(300)]

    async def decode_twice():
        writer = GroupCommit(store)
        await writer.append([entry(0)])
        while not writer.process.is_running:
            await asyncio.sleep(0.05)
        if is_killed:
            (child,) = set(multiprocessing.active_children()) - others
            os.kill(child.pid, signal.SIGKILL)
        both = [await decode_part(decode, part, process) for process in (writer.process, None)]
        await writer.close()
        return both

    shared, alone = asyncio.run(asyncio.wait_for(decode_twice(), 60))
    assert [place for place, found in enumerate(shared) if isinstance(found, BadEventError)] == [
        3,
        73,
        143,
        213,
        283,
    ]
    shared, alone = ([found for found in results if isinstance(found, Entry)] for results in (shared, alone))
    assert [replace(found, facts=None) for found in shared] == [replace(found, facts=None) for found in alone]
    assert all(found.facts for found in shared) == is_killed


@pytest.mark.slow
def test_the_child_ends_when_it_is_no_longer_needed(store, monkeypatch, caplog):
    monkeypatch.setattr(ingest_process, "BUSY_EVENTS", 1)
    monkeypatch.setattr(ingest_process, "SILENT_SECONDS", 0.3)
    others = set(multiprocessing.active_children())

    async def send():
        writer = GroupCommit(store)
        await writer.append([entry(0)])
        while not writer.process.is_running:
            await asyncio.sleep(0.01)
        while set(multiprocessing.active_children()) - others:
            await asyncio.sleep(0.05)
        await writer.append([entry(1)])
        await writer.close()

    asyncio.run(asyncio.wait_for(send(), 60))
    assert (log.count_events(store), caplog.text) == (2, "")


def test_a_batch_does_not_wait_behind_a_commit_that_is_stuck(deployment, monkeypatch):
    monkeypatch.setattr(ingest_process, "BUSY_EVENTS", 1)
    decode, other = partial(entry_from_bytes, arrived_at=at(1)), entry(2)

    async def send():
        writer = GroupCommit(deployment.store)
        await writer.append([entry(0)])
        while not writer.process.is_running:
            await asyncio.sleep(0.05)
        with deployment.store.write():
            stuck = asyncio.create_task(writer.append([entry(1)]))
            await asyncio.sleep(0.05)
            assert await decode_part(decode, [other.body], writer.process) == [other]
        await stuck
        await writer.close()

    asyncio.run(asyncio.wait_for(send(), 20))
