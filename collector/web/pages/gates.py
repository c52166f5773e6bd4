"""The latest gate runs, and the page of one."""

from fastapi import APIRouter, Request, Response

from collector.api.parameters import Required
from collector.api.state import Site
from collector.web.gate_runs import MOST_GATES, GateRun, by_dag_run
from collector.web.parameters import PAGE_SIZE
from collector.web.rendering import render
from monitors.contracts.versions import split_pin
from monitors.gates.history import find_gate, list_gates
from monitors.gates.quarantine import count_rows

router = APIRouter()


@router.get("/gates")
def gates(request: Request, site: Site, contract: str | None = None) -> Response:
    with site.store.read() as connection:
        found = by_dag_run(list_gates(connection, contract, limit=MOST_GATES).gates)[:PAGE_SIZE]
        open_rows = sum(each.open for each in count_rows(connection))
    return render(request, "gates", gates=found, contract=contract, open_rows=open_rows)


@router.get("/gate")
def gate(request: Request, site: Site, id: Required) -> Response:
    with site.store.read() as connection:
        found = find_gate(connection, id)
        recent = by_dag_run(list_gates(connection, dataset=found.dataset, limit=MOST_GATES).gates)
    whole = next((each for each in recent if found in each.gates), GateRun([found]))
    # A gate may be given a contract's text, which is then kept nowhere.
    is_kept = split_pin(found.contract or "")[0] in site.catalog.entries
    return render(request, "gate", gate=found, whole=whole, is_kept=is_kept)
