"""Runs gates on a deployment, in process, at whatever time a test names."""

from unittest.mock import patch

from collector import clock
from collector.app import App
from collector.operations.gates import Gates
from monitors.gates.quarantine import RowFilter, list_rows
from monitors.gates.request import GateRequest
from monitors.incidents.actions import list_incidents
from tests.support.events import at


def task(run="r1", **more):
    return {"namespace": "n", "dag_id": "d", "run_id": run, "task_id": "gate"} | more


def gate(deployment, time, **asked):
    named = {} if {"contract", "contract_text"} & asked.keys() else {"dataset": "t"}
    request = GateRequest.model_validate(named | {"lineage_wait": 0} | asked)
    with patch.object(clock, "now", lambda: at(time)):
        return Gates(App(deployment.store, deployment.config)).run(request)


def quarantined(deployment, **wanted):
    with deployment.store.read() as connection:
        return list_rows(connection, RowFilter(**wanted))


def open_incidents(deployment):
    with deployment.store.read() as connection:
        return list_incidents(connection, include_resolved=False, limit=100).incidents
