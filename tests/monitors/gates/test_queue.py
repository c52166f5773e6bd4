import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from collector import clock
from collector.app import App
from collector.operations.gates import Gates
from collector.server.gate_worker import MOST_CLAIMS, GateWorker
from monitors.gates import queue
from monitors.gates.queue import find_gate
from monitors.gates.request import GateRequest
from monitors.sweep import sweep
from sql.errors import InputError
from tests.support.deployment import Deployment
from tests.support.gates import open_incidents, task
from tests.support.ports import wait_for


@pytest.fixture
def site(store, lite):
    deployment = Deployment(store)
    lite.table("id int", [None])
    deployment.configure(
        **lite.config(*({"type": "not_null", "column": "id", "name": f"c{n}"} for n in range(6)))
    )
    return App(store, deployment.config)


def swept_incidents(site):
    sweep(site.store, site.config, site.settings, clock.now())
    return open_incidents(site)


def stored(site, gate):
    with site.store.read() as connection:
        return find_gate(connection, gate.id)


def test_a_lease_that_runs_out_passes_the_gate_on_and_voids_the_first_worker(site):
    gating, request = Gates(site), GateRequest(dataset="t", request_id="once")
    gate = gating.submit(request)
    assert gating.submit(request).id == gate.id
    with pytest.raises(InputError, match="another gate"):
        gating.submit(GateRequest(dataset="t", request_id="once", mode="warn"))
    now = clock.now()
    first = queue.claim_next(site.store, now)
    queue.renew(site.store, [first], now + queue.LEASE / 2)
    assert queue.claim_next(site.store, now + queue.LEASE) is None
    second = queue.claim_next(site.store, now + 2 * queue.LEASE)
    gating.work_on(first)
    assert stored(site, gate).state == "running"
    gating.work_on(second)
    assert stored(site, gate).stop
    assert queue.claim_next(site.store, now + 9 * queue.LEASE) is None


def test_workers_side_by_side_take_each_gate_once_and_open_one_incident(site):
    gating = Gates(site)
    for n in range(6):
        gating.submit(GateRequest(dataset="t", checks=[f"c{n}"], run=task(map_index=n)))

    def work(_):
        claim = wait_for(lambda: queue.claim_next(site.store, clock.now()))
        gating.work_on(claim)
        return claim.gate.id

    with ThreadPoolExecutor(6) as pool:
        taken = set(pool.map(work, range(6)))
    (incident,) = swept_incidents(site)
    assert len(taken) == 6
    assert set(incident.gate_ids) == taken


def test_a_gate_that_keeps_being_cut_off_ends_as_an_error_which_a_retry_resolves(site, lite, monkeypatch):
    gate = Gates(site).submit(GateRequest(dataset="t", run=task()))
    with monkeypatch.context() as patch:
        patch.setattr(queue, "LEASE", 0 * queue.LEASE)
        for _ in range(MOST_CLAIMS):
            queue.claim_next(site.store, clock.now())
    GateWorker(site.store, lambda: site).tick()
    assert wait_for(lambda: stored(site, gate).status) == "error"
    assert len(swept_incidents(site)) == 1
    lite.execute("UPDATE t SET id = 1")
    Gates(site).run(GateRequest(dataset="t", run=task(try_number=2)))
    assert swept_incidents(site) == []


def test_a_worker_that_stops_hands_its_gates_on_at_once(site):
    Gates(site).submit(GateRequest(dataset="t"))
    may_go_on = threading.Event()
    worker = GateWorker(site.store, lambda: may_go_on.wait(30) and site)
    worker.tick()
    assert queue.claim_next(site.store, clock.now()) is None
    worker.stop()
    assert queue.claim_next(site.store, clock.now()).count == 1
    may_go_on.set()
    for thread in worker._working:
        thread.join()
