import multiprocessing
import os
import signal
import subprocess
import sys

import pytest

from collector.app import App, LiveApp
from collector.operations.gates import Gates
from collector.server.gate_worker import gate_supervisor
from collector.server.scheduler import monitor_supervisor
from monitors.config.sections import Config
from monitors.gates import queue
from monitors.gates.queue import find_gate
from monitors.gates.request import GateRequest
from tests.support.family import family_of, is_running, needs_proc, signal_all
from tests.support.ports import wait_for
from tests.support.warehouses import Warehouse

PARENT = """
import os, re, time
from collector.server.processes import child_process

def backtrack(pipe):
    pipe.send(os.getpid())
    re.match("(a+)+$", "a" * 60 + "b")

if __name__ == "__main__":
    with child_process(backtrack) as (_, pipe):
        print(pipe.recv(), flush=True)
        time.sleep(60)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs the parent-death signal")
def test_a_child_that_is_stuck_in_c_code_ends_with_its_parent(tmp_path):
    (tmp_path / "parent.py").write_text(PARENT)
    with subprocess.Popen([sys.executable, tmp_path / "parent.py"], stdout=subprocess.PIPE) as parent:
        child = int(parent.stdout.readline())
        parent.kill()
    try:
        wait_for(lambda: not is_running(child))
    except AssertionError:
        signal_all([child], 9)
        raise


@needs_proc
def test_the_monitor_process_ends_with_the_server(hopwatch):
    hopwatch.uses_real_processes = True
    hopwatch.serve()
    wait_for(lambda: "timestamp_seconds 0.0" not in hopwatch.http.get("/metrics").text)
    started = family_of(hopwatch)[1:]
    assert started
    hopwatch.kill()
    wait_for(lambda: not any(map(is_running, started)))


@pytest.fixture
def lite(tmp_path):
    warehouse = Warehouse(f"sqlite:///{tmp_path}/shop.db")
    warehouse.table("sku text, amount int", [("b", None)])
    return warehouse


@pytest.fixture
def start():
    started = []

    def start_supervisor(supervisor):
        started.append(supervisor)
        supervisor.start()

    yield start_supervisor
    for supervisor in started:
        supervisor.stop()
    assert multiprocessing.active_children() == []


def freeze_until_killed(monkeypatch):
    (frozen,) = multiprocessing.active_children()
    monkeypatch.setattr("collector.server.supervisor.RESTART_SECONDS", 0)
    os.kill(frozen.pid, signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr("collector.server.supervisor.HUNG_SECONDS", 0.5)
        wait_for(lambda: frozen.exitcode is not None)


def test_the_monitor_process_is_replaced_if_it_hangs_and_follows_the_config(
    deployment, receiver, lite, start, monkeypatch
):
    live, reports = LiveApp(App(deployment.store, Config())), []
    start(monitor_supervisor(live, reports.append, "host:1"))
    wait_for(lambda: reports)
    freeze_until_killed(monkeypatch)
    reports.clear()
    wait_for(lambda: any(report.kind == "sweep" and report.is_ok for report in reports))

    alerts = {"group_wait": "0s", "routes": [{"to": receiver.url}]}
    deployment.configure(
        sweep_every="1s", alerts=alerts, **lite.config({"type": "not_null", "column": "amount"})
    )
    live.reconfigure(deployment.config)
    assert "amount" in wait_for(lambda: receiver.taken("opened"))[0]["incident"]["title"]


def test_the_gate_process_starts_on_demand_follows_the_config_and_is_replaced_if_it_hangs(
    deployment, lite, start, monkeypatch
):
    def status_of_a_gate_on(column):
        deployment.configure(**lite.config({"type": "not_null", "column": column}))
        app = live.reconfigure(deployment.config)
        gate = Gates(app).submit(GateRequest(dataset="t"))

        def status():
            with app.store.read() as connection:
                return find_gate(connection, gate.id).status

        return wait_for(status)

    looks, has_work = [], queue.has_work
    monkeypatch.setattr(queue, "has_work", lambda *given: looks.append(1) or has_work(*given))
    monkeypatch.setattr("collector.server.supervisor.IDLE_SECONDS", 0.02)
    live = LiveApp(App(deployment.store, Config()))
    start(gate_supervisor(live, print))
    wait_for(lambda: len(looks) > 2)
    assert multiprocessing.active_children() == []

    assert status_of_a_gate_on("amount") == "fail"
    wait_for(lambda: status_of_a_gate_on("sku") == "pass")
    freeze_until_killed(monkeypatch)
    assert status_of_a_gate_on("amount") == "fail"
