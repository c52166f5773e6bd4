"""The list of contracts, and the page of one."""

from collections import Counter
from dataclasses import dataclass
from typing import get_args
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import Connection

from collector import clock
from collector.api.state import CurrentApp, way_to_root
from collector.app import App
from collector.operations.contracts import Contracts
from collector.operations.incidents import IncidentReader
from collector.operations.registry import Offset, Required, Search
from collector.web.editor.review import line_diff
from collector.web.gate_runs import GateRun, latest_runs, masked_runs
from collector.web.rendering import PAGE_SIZE, render
from monitors.contracts.status import WORST_FIRST, ContractStatus, Standing
from monitors.gates.anomalies import Anomaly, list_anomalies, monitor_anomalies
from monitors.gates.quarantine import count_rows

router = APIRouter()

ORDER: tuple[str, ...] = (*WORST_FIRST, *get_args(Standing))
# One more than the page shows, to know whether to link to the rest.
GATE_RUNS = 6


@dataclass(frozen=True)
class Listed:
    status: ContractStatus
    anomalies: list[Anomaly]
    last_run: GateRun | None
    open_rows: int


@router.get("/contracts")
def contracts(request: Request, app: CurrentApp, q: Search = None, offset: Offset = 0) -> Response:
    answer, words = Contracts(app).list(), (q or "").lower().split()
    found = sorted(
        (status for status in answer.contracts if all(word in _words_of(status) for word in words)),
        key=lambda status: (ORDER.index(status.status), status.id),
    )
    with app.store.read() as connection:
        open_rows = _open_rows(connection)
        listed = [
            Listed(
                status,
                [anomaly for anomaly in _anomalies(connection, app, status.id) if anomaly.is_latest],
                next(iter(latest_runs(connection, 1, status.id)), None),
                open_rows[status.id],
            )
            for status in found[offset : offset + PAGE_SIZE]
        ]
    return render(
        request,
        "contracts",
        listed=listed,
        problems=answer.other_problems,
        open_rows=open_rows.total(),
        offset=offset,
        size=PAGE_SIZE,
        next_offset=offset + PAGE_SIZE if found[offset + PAGE_SIZE :] else None,
    )


@router.get("/contracts/{ref:path}")
def contract_by_path(request: Request, ref: str) -> Response:
    root = way_to_root("/contracts/" + request.scope["raw_path"].decode().partition("/contracts/")[2])
    return RedirectResponse(f"{root}contract?{urlencode({'id': ref})}", 303)


@router.get("/contract")
def contract(request: Request, app: CurrentApp, id: Required) -> Response:
    known = Contracts(app)
    status = known.status(id)
    versions, in_force = known.versions(status.id).versions, app.catalog.entries[status.id].version
    shown = known.find(id) if id != status.id and "@" in id else in_force
    earlier = versions[versions.index(shown) + 1 :] if shown in versions else []
    with app.store.read() as connection:
        return render(
            request,
            "contract",
            contract=status,
            rules=sorted(status.rules, key=lambda rule: ORDER.index(rule.status)),
            written=known.lint(in_force.text).rules if in_force else [],
            shown=shown,
            is_in_force=shown == in_force,
            lines=line_diff(earlier[0].text, shown.text) if shown and earlier else [],
            versions=versions,
            gates=masked_runs(app, latest_runs(connection, GATE_RUNS, status.id)),
            anomalies=_anomalies(connection, app, status.id),
            open_rows=_open_rows(connection)[status.id],
            incidents=IncidentReader(connection, clock.now()).concerning(
                lambda incident: incident.report.cause.dataset in status.datasets
            ),
        )


def _words_of(status: ContractStatus) -> str:
    names = status.id, status.name, status.owner, *(dataset.name for dataset in status.datasets)
    return " ".join(filter(None, names)).lower()


def _open_rows(connection: Connection) -> Counter[str | None]:
    counts: Counter[str | None] = Counter()
    for count in count_rows(connection):
        counts[count.contract] += count.open
    return counts


def _anomalies(connection: Connection, app: App, contract_id: str) -> list[Anomaly]:
    entry = app.catalog.entries.get(contract_id)
    monitors = entry.bound.monitors if entry and entry.bound else []
    found = list_anomalies(connection, contract_id) + monitor_anomalies(connection, monitors, clock.now())
    return sorted(found, key=lambda anomaly: anomaly.at, reverse=True)
