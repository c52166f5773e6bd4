"""Runs gates on an estate, in process, at whatever time a test names."""

from unittest.mock import patch

from collector import clock
from collector.gating import Gating
from collector.installation import Installation
from monitors.gates.quarantine import RowFilter, list_rows
from monitors.gates.request import GateRequest
from monitors.incidents.listing import list_incidents
from tests.support.events import at


def task(run="r1", **more):
    return {"namespace": "n", "dag_id": "d", "run_id": run, "task_id": "gate"} | more


def gate(estate, time, **asked):
    named = {} if {"contract", "contract_text"} & asked.keys() else {"dataset": "t"}
    request = GateRequest.model_validate(named | {"lineage_wait": 0} | asked)
    with patch.object(clock, "now", lambda: at(time)):
        return Gating(Installation(estate.store, estate.config)).run(request)


def quarantined(estate, **wanted):
    with estate.store.read() as connection:
        return list_rows(connection, RowFilter(**wanted))


def open_incidents(estate):
    with estate.store.read() as connection:
        return list_incidents(connection, include_resolved=False, limit=100).incidents
