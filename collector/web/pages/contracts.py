"""The list of contracts, and the page of one."""

from collections import Counter
from dataclasses import dataclass
from typing import get_args
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import Connection

from collector import clock
from collector.api.guard import way_to_root
from collector.api.parameters import Offset, Required, Search
from collector.api.state import Site
from collector.contracting import Contracts
from collector.installation import Installation
from collector.web.editing.comparing import line_diff
from collector.web.gate_runs import MOST_GATES, GateRun, by_dag_run
from collector.web.parameters import PAGE_SIZE
from collector.web.rendering import render
from monitors.contracts.status import WORST_FIRST, ContractStatus, Standing
from monitors.gates.anomalies import Anomaly, list_anomalies, monitor_anomalies
from monitors.gates.history import list_gates
from monitors.gates.quarantine import count_rows

router = APIRouter()

ORDER: tuple[str, ...] = (*WORST_FIRST, *get_args(Standing))
# Enough for one run of a task that is mapped over a contract's rules.
GATES_PER_RUN = 100


@dataclass(frozen=True)
class Listed:
    status: ContractStatus
    anomalies: list[Anomaly]
    last_run: GateRun | None
    open_rows: int


@router.get("/contracts")
def contracts(request: Request, site: Site, q: Search = None, offset: Offset = 0) -> Response:
    answer, words = Contracts(site).list(), (q or "").lower().split()
    found = sorted(
        (each for each in answer.contracts if all(word in _words_of(each) for word in words)),
        key=lambda each: (ORDER.index(each.status), each.id),
    )
    with site.store.read() as connection:
        open_rows = _open_rows(connection)
        listed = [
            Listed(
                each,
                [anomaly for anomaly in _anomalies(connection, site, each.id) if anomaly.is_latest],
                next(iter(by_dag_run(list_gates(connection, each.id, limit=GATES_PER_RUN).gates)), None),
                open_rows[each.id],
            )
            for each in found[offset : offset + PAGE_SIZE]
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
def contract(request: Request, site: Site, id: Required) -> Response:
    known = Contracts(site)
    status = known.status(id)
    versions, in_force = known.versions(status.id).versions, site.catalog.entries[status.id].version
    shown = known.find(id) if id != status.id and "@" in id else in_force
    earlier = versions[versions.index(shown) + 1 :] if shown in versions else []
    with site.store.read() as connection:
        return render(
            request,
            "contract",
            contract=status,
            rules=sorted(status.rules, key=lambda each: ORDER.index(each.status)),
            written=known.lint(in_force.text).rules if in_force else [],
            shown=shown,
            is_in_force=shown == in_force,
            lines=line_diff(earlier[0].text, shown.text) if shown and earlier else [],
            versions=versions,
            gates=by_dag_run(list_gates(connection, status.id, limit=MOST_GATES).gates),
            anomalies=_anomalies(connection, site, status.id),
            open_rows=_open_rows(connection)[status.id],
        )


def _words_of(status: ContractStatus) -> str:
    names = status.id, status.name, status.owner, *(each.name for each in status.datasets)
    return " ".join(filter(None, names)).lower()


def _open_rows(connection: Connection) -> Counter[str | None]:
    counts: Counter[str | None] = Counter()
    for each in count_rows(connection):
        counts[each.contract] += each.open
    return counts


def _anomalies(connection: Connection, site: Installation, contract_id: str) -> list[Anomaly]:
    entry = site.catalog.entries.get(contract_id)
    monitors = entry.bound.monitors if entry and entry.bound else []
    found = list_anomalies(connection, contract_id) + monitor_anomalies(connection, monitors, clock.now())
    return sorted(found, key=lambda each: each.at, reverse=True)
