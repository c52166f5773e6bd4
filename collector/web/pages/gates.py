"""The latest gate runs, the page of one, and the triage of the rows that gates have quarantined."""

from contextlib import suppress
from itertools import groupby
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Form, Query, Request, Response

from collector.api.state import CurrentApp, Person
from collector.app import App
from collector.operations.gates import Gates
from collector.operations.incidents import IncidentReader
from collector.operations.masks import masked
from collector.operations.registry import Id, Required
from collector.web.gate_runs import GateRun, latest_runs, masked_runs, whole_run
from collector.web.rendering import PAGE_SIZE, Before, Text, redirect, render
from lineage.graph.identity import declared_dataset, shown
from lineage.graph.lookup import find_dataset, job_name
from lineage.names import Name
from lineage.snapshot import Snapshot
from monitors.contracts.registry import split_pin
from monitors.gates.quarantine import (
    QuarantinedRow,
    Resolution,
    RowFilter,
    RowNumber,
    RowPage,
    count_rows,
)
from monitors.gates.queue import find_gate
from sql.errors import InputError, NotFoundError

router = APIRouter()


Filter = Annotated[str, Query(max_length=1000)]
Action = Literal["resolve", "reopen", "resolve-all"]


@router.get("/gates")
def gates(request: Request, app: CurrentApp, contract: str | None = None) -> Response:
    with app.store.read() as connection:
        found = latest_runs(connection, PAGE_SIZE, contract)
        open_rows = sum(count.open for count in count_rows(connection))
    return render(request, "gates", gates=masked_runs(app, found), contract=contract, open_rows=open_rows)


@router.get("/gate")
def gate(request: Request, app: CurrentApp, id: Required) -> Response:
    with app.store.read() as connection:
        found = find_gate(connection, id)
        whole = whole_run(connection, found)
    # A gate may be given a contract's text, which is then kept nowhere.
    is_kept = split_pin(found.contract or "")[0] in app.catalog.entries
    with app.snapshot() as snapshot:
        job = found.run.job if found.run and job_name(snapshot, found.run.job.key) else None
        incidents = IncidentReader(snapshot.connection, snapshot.now).concerning(
            lambda incident: any(
                report.gate and any(gate.id in report.gate.gate_ids for gate in whole.gates)
                for report in (incident.report, *incident.gates.values())
            )
        )
        table = _guarded(app, snapshot, found.dataset)
    (found,), whole = masked(app, [found]), GateRun(masked(app, whole.gates))
    return render(
        request,
        "gate",
        gate=found,
        gate_run=whole,
        is_kept=is_kept,
        job=job,
        incidents=incidents,
        table=table,
    )


def _guarded(app: App, snapshot: Snapshot, table: str) -> Name | None:
    """A draft contract's table may be unknown, and a short name may fit several."""
    for monitor in app.monitors:
        if monitor.table == table:
            return shown(snapshot, declared_dataset(snapshot, monitor.dataset))
    with suppress(NotFoundError):
        return shown(snapshot, find_dataset(snapshot, table))
    return None


def _wanted(
    dataset: Filter = "",
    check: Filter = "",
    contract: Filter = "",
    state: Literal["open", "resolved", "all", ""] = "",
    before: Before = None,
) -> RowFilter:
    names = {"dataset": dataset, "check": check, "contract": contract, "state": state}
    return RowFilter.model_validate({key: value or None for key, value in names.items()} | {"before": before})


Wanted = Annotated[RowFilter, Depends(_wanted)]


@router.get("/quarantine")
def quarantine(
    request: Request,
    app: CurrentApp,
    wanted: Wanted,
    resolved: int | None = None,
    reopened: int | None = None,
) -> Response:
    return _listing(request, app, wanted, resolved=resolved, reopened=reopened)


@router.post("/quarantine")
def triage(
    request: Request,
    app: CurrentApp,
    person: Person,
    wanted: Wanted,
    action: Annotated[Action, Form()],
    ids: Annotated[list[RowNumber], Form(default_factory=list)],
    note: Text = "",
    seen: Text = "",
) -> Response:
    try:
        asked = _resolution(app, wanted, action, ids, seen).model_copy(
            update={"by": person, "note": note.strip() or None}
        )
        done = (
            {"reopened": Gates(app).reopen(asked).reopened}
            if action == "reopen"
            else {"resolved": Gates(app).resolve(asked).resolved}
        )
    except InputError as error:
        return _listing(request, app, wanted, problem=str(error), note=note, chosen=ids)
    kept = wanted.model_dump(exclude_defaults=True, exclude={"before"})
    return redirect(request, f"quarantine?{urlencode(kept | done)}")


@router.get("/quarantine/{row_id}")
def quarantined_row(request: Request, app: CurrentApp, row_id: Id) -> Response:
    found = Gates(app).rows(RowFilter(state="all", limit=1, before=min(row_id + 1, 2**63 - 1))).rows
    if not found or found[0].id != row_id:
        raise NotFoundError(
            f"There is no quarantined row {row_id}. A retry of its gate may have replaced it."
        )
    return render(request, "quarantined_row", row=found[0], tables=_tables_of(app, found))


def _resolution(app: App, wanted: RowFilter, action: Action, ids: list[int], seen: str) -> Resolution:
    if action != "resolve-all":
        if not ids:
            raise InputError(f"Tick the rows to {action} first.")
        return Resolution(ids=ids)
    if not (wanted.dataset or wanted.contract):
        raise InputError("To resolve all rows at once, choose a dataset first.")
    if _extent(Gates(app).rows(wanted)) != seen:
        raise InputError("These rows changed after the page was shown, so none was resolved. Look again.")
    return Resolution(dataset=wanted.dataset, check=wanted.check, contract=wanted.contract)


def _tables_of(app: App, rows: list[QuarantinedRow]) -> dict[str, Name | None]:
    with app.snapshot() as snapshot:
        return {table: _guarded(app, snapshot, table) for table in {row.dataset for row in rows}}


def _extent(found: RowPage) -> str:
    """Differs once a gate has added rows, which nobody should resolve unseen."""
    return f"{found.total}:{found.rows[0].id if found.rows else ''}"


def _listing(request: Request, app: App, wanted: RowFilter, **outcome: object) -> Response:
    found = Gates(app).rows(wanted)
    with app.store.read() as connection:
        counts = count_rows(connection)
    groups = groupby(found.rows, lambda row: (row.gate_id, row.dataset, row.check))
    defaults = {"note": "", "chosen": (), "resolved": None, "reopened": None}
    return render(
        request,
        "quarantine",
        status=400 if "problem" in outcome else 200,
        at=None,
        wanted=wanted,
        found=found,
        groups=[list(rows) for _, rows in groups],
        counts=counts,
        tables=_tables_of(app, found.rows),
        seen=_extent(found),
        **(defaults | outcome),
    )
