"""The list of incidents, the page of one, and the forms on it."""

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection

from collector.api.replies import status_for
from collector.api.state import CurrentApp, Person
from collector.app import App
from collector.operations.incidents import IncidentReader, OnCall
from collector.operations.registry import Id
from collector.web.drawings import Drawing, draw
from collector.web.forms import Sent
from collector.web.gate_runs import masked_runs, runs_of
from collector.web.incident_response import IncidentResponse
from collector.web.overrides import retirable, retirement
from collector.web.rendering import PAGE_SIZE, Before, Opened, redirect, render
from lineage.explore.graph import folded_graph
from lineage.graph.identity import canonical
from lineage.graph.lookup import is_known
from lineage.snapshot import Snapshot
from lineage.timestamps import format_timestamp
from lineage.trace.report import trace
from monitors.incidents.actions import (
    IncidentAnswer,
    ReviewVerdict,
    find_incident,
)
from monitors.incidents.records import Incident, incident_with_id, last_with_root
from monitors.repairs.records import latest_repair
from sql.errors import InputError

router = APIRouter()

MOST_LISTED = 50


@router.get("/incidents")
def incidents(
    request: Request,
    app: CurrentApp,
    show: str = "all",
    before: Before = None,
) -> Response:
    on_call = OnCall(app)
    found = on_call.incidents(resolved=show != "open", limit=PAGE_SIZE + 1, before=before).incidents
    older = found[PAGE_SIZE - 1].id if len(found) > PAGE_SIZE else None
    return render(
        request,
        "incidents",
        incidents=found[:PAGE_SIZE],
        older=older,
        only_open=show == "open",
        silences=on_call.silences().silences,
    )


@router.get("/incidents/{incident_id}")
def incident(request: Request, app: CurrentApp, incident_id: Id, opened: Opened) -> Response:
    return _page(request, app, incident_id, opened)


@router.post("/incidents/{incident_id}")
def respond(request: Request, app: CurrentApp, person: Person, incident_id: Id, sent: Sent) -> Response:
    try:
        acted_on = IncidentResponse(app, OnCall(app).incident(incident_id), person, sent).carry_out()
    except InputError as error:
        return _page(request, app, incident_id, [], status_for(error), problem=str(error), sent=sent)
    return redirect(request, f"incidents/{acted_on}")


def _page(
    request: Request,
    app: App,
    incident_id: int,
    opened: list[str],
    status: int = 200,
    problem: str | None = None,
    sent: dict[str, str] | None = None,
) -> Response:
    with app.snapshot(downstream=True) as snapshot:
        connection = snapshot.connection
        found = IncidentReader(connection, snapshot.now).detail_of(find_incident(connection, incident_id))
        # An incident outlives the tables, jobs and SLOs that it names.
        names = {*found.datasets[:MOST_LISTED], *found.recovered[:MOST_LISTED], *found.cause.path}
        record = incident_with_id(connection, found.id)
        repairing = {instance.namespace for instance in app.config.airflow if instance.repair}
        job, starts = found.cause.job, [interval.start for interval in found.cause.intervals]
        intervals = {"": "the whole cause"} | {
            start.isoformat(): f"only {format_timestamp(start)}" for start in starts
        }
        if chosen := (sent or {}).get("interval"):
            # Or a second press of Accept would take all the others.
            intervals.setdefault(chosen, f"only {chosen[:40]}, which is no longer open")
        return render(
            request,
            "incident",
            status=status,
            incident=found,
            drawing=None if found.resolved_at or found.gate_ids else _drawing(snapshot, found, opened),
            has_routes=bool(app.config.alerts.routes),
            gates=masked_runs(app, runs_of(connection, found.gate_ids)),
            verdicts=[(verdict, verdict.replace("_", " ")) for verdict in ReviewVerdict],
            intervals=list(intervals.items()),
            successor=None if not found.resolved_at else _successor(connection, record),
            retirable=retirable(snapshot, job) if job else [],
            retirement=retirement(snapshot, job) if job else None,
            most_listed=MOST_LISTED,
            repair=latest_repair(connection, found.id),
            can_repair=any(
                action.job.namespace in repairing for actions in record.report.actions for action in actions
            ),
            unknown={name for name in names if not is_known(snapshot, canonical(snapshot, name))},
            objectives={objective.key for objective in app.objectives},
            problem=problem,
            sent=sent or {},
        )


def _successor(connection: Connection, record: Incident) -> int | None:
    """The incident of the same cause that is open now."""
    last = last_with_root(connection, record.root)
    return last.id if last and last.id != record.id and not last.resolved_at else None


def _drawing(snapshot: Snapshot, found: IncidentAnswer, opened: list[str]) -> Drawing | None:
    """From the cause to a table whose SLO it affects, or else to the furthest that it reaches."""
    if not found.datasets or not is_known(snapshot, canonical(snapshot, found.datasets[-1])):
        return None
    with_slos = (
        dataset
        for slo in found.slos
        for dataset in found.datasets
        if dataset.name.lower().endswith(slo.dataset.lower())
    )
    end = canonical(snapshot, next(with_slos, found.datasets[-1]))
    ours = (found.cause.job, found.cause.check)
    causes = [cause for cause in trace(snapshot, end).causes if (cause.job, cause.check) == ours]
    return draw(folded_graph(snapshot, end, causes or [found.cause], opened))
