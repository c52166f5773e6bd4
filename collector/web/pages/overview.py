"""The pages about the whole deployment: what needs attention, the set-up, doctor and the API."""

from fastapi import APIRouter, Request, Response

from collector.api.state import CurrentApp, state_of
from collector.operations.incidents import IncidentReader
from collector.operations.lineage import Explorer
from collector.web.rendering import redirect, render
from collector.web.slo_problems import problems_of
from collector.web.timelines import WEEK, week_of
from lineage.explore.listing import count_datasets, count_jobs
from lineage.forecast.eta import Forecaster, Readiness, coming_deadlines
from lineage.graph.identity import canonical
from lineage.ingest import log
from lineage.status.faults import Status
from lineage.status.root_causes import status_of
from lineage.trace.missed import missed_among, overdue_job_ids
from monitors.alerts.messages import Severity
from monitors.alerts.outbox import undelivered
from monitors.coverage import coverage, last_arrival
from monitors.incidents.actions import find_incident
from monitors.incidents.records import incidents_since
from monitors.slos.budgets import Level, SloStatus, status_at

router = APIRouter()

MOST_INCIDENTS, MOST_MISSED, MOST_DEADLINES = 50, 20, 8
LOW_BUDGET = 0.25


@router.get("/")
def overview(request: Request, app: CurrentApp) -> Response:
    if log.is_empty(app.store) and not (app.config.datasets or app.config.warehouses or app.config.jobs):
        return redirect(request, "setup")
    with app.snapshot(downstream=True) as snapshot:
        connection, reader = snapshot.connection, IncidentReader(snapshot.connection, snapshot.now)
        # Sorted before the list is cut, or a flood of warnings would hide an older page.
        unresolved = sorted(
            (
                incident
                for incident in reversed(reader.lasting.values())
                if not (incident.resolved_at or incident.merged_into)
            ),
            key=lambda incident: (
                reader.is_silenced(incident),
                incident.severity is not Severity.PAGE,
                incident.acknowledged_at is not None,
            ),
        )
        first = [
            find_incident(connection, incident.id) for incident in unresolved[:MOST_INCIDENTS] if incident.id
        ]
        overdue = overdue_job_ids(snapshot)
        # An incident that was resolved by hand has made no table ready.
        is_late = {
            canonical(snapshot, risk.dataset): risk.is_late
            for incident in reader.lasting.values()
            for risk in ([] if incident.clear_since else incident.deadlines)
        }
        due = sorted(
            coming_deadlines(snapshot), key=lambda table: (not is_late.get(table), table not in is_late)
        )
        etas = {table: Forecaster(snapshot, table).current() for table in due[:MOST_DEADLINES]}
        is_late |= {table: True for table, eta in etas.items() if eta.status is Readiness.LATE}
        late = [table for table in due if is_late.get(table)]
        slos = [status_at(connection, objective, snapshot.now) for objective in app.objectives]
        return render(
            request,
            "overview",
            board=reader.board(first, app.config.sweep_every),
            open_count=len(unresolved),
            silenced_count=sum(map(reader.is_silenced, unresolved)),
            dataset_counts=count_datasets(snapshot),
            job_counts=count_jobs(snapshot),
            week=week_of(incidents_since(connection, snapshot.now - WEEK), snapshot.now),
            missed=missed_among(snapshot, overdue[:MOST_MISSED]),
            more_missed=len(overdue[MOST_MISSED:]),
            etas=list(etas.values()),
            late_count=len(late),
            healthy_but_late=sum(status_of(snapshot, table) is Status.HEALTHY for table in late),
            more_deadlines=len(due[MOST_DEADLINES:]),
            slo_count=len(slos),
            unmeasured_count=sum(bool(problems_of(snapshot, objective)) for objective in app.objectives),
            at_risk=[slo for slo in slos if _is_at_risk(slo)],
            coverage=coverage(connection, app.monitors, app.objectives),
            silences=reader.silences,
            undelivered=len(undelivered(connection, snapshot.now).deliveries),
            routes=len(app.config.alerts.routes),
        )


@router.get("/setup")
def setup(request: Request, app: CurrentApp) -> Response:
    with app.store.read() as connection:
        heard_at = last_arrival(connection)
    return render(
        request,
        "setup",
        address=(app.config.public_url or str(request.base_url)).rstrip("/"),
        has_token=state_of(request).access.needs_token,
        heard_at=heard_at,
    )


@router.get("/doctor")
def doctor(request: Request, app: CurrentApp) -> Response:
    """A page of its own, which the set-up page loads into itself."""
    return render(request, "doctor", findings=Explorer(app).doctor(at=None).findings)


@router.get("/api-docs")
def api_docs(request: Request) -> Response:
    return render(request, "api_docs", api=request.app.openapi())


def _is_at_risk(slo: SloStatus) -> bool:
    return slo.level is not Level.OK or slo.spent or slo.budget_remaining < LOW_BUDGET * slo.budget_total
