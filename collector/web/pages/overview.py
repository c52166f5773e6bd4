"""What needs attention now."""

from collections.abc import Mapping

from fastapi import APIRouter, Request, Response

from collector.api.state import Site
from collector.briefing import Briefer
from collector.web.rendering import redirect, render
from lineage.ingest import log
from lineage.schedules.learned import learnable_job_ids
from lineage.schedules.missed import is_overdue
from lineage.schedules.sources import scheduled_job_ids
from lineage.snapshot import Snapshot
from lineage.trace.missed import missed_among
from monitors.alerts.outbox import undelivered
from monitors.coverage import coverage, has_more_jobs_than
from monitors.incidents.listing import find_incident
from monitors.incidents.records import Incident, Severity, scheduled_job_of
from monitors.incidents.silence import reports_by_root
from monitors.slos.budgets import Level, SloStatus, status_at

router = APIRouter()

MOST_INCIDENTS, MOST_MISSED = 50, 20
LOW_BUDGET = 0.25
# Asking about every job on each refresh takes too long beyond this many, and the sweep has done it.
EXAMINED_UNASKED = 500


@router.get("/")
def overview(request: Request, site: Site) -> Response:
    if log.is_empty(site.store) and not (site.config.datasets or site.config.warehouses or site.config.jobs):
        return redirect(request, "setup")
    with site.snapshot(downstream=True) as snapshot:
        connection, briefer = snapshot.connection, Briefer(snapshot.connection, snapshot.now)
        # Sorted before the list is cut, or a flood of warnings would hide an older page.
        unresolved = sorted(
            (
                each
                for each in reversed(briefer.lasting.values())
                if not (each.resolved_at or each.merged_into)
            ),
            key=lambda each: (each.severity is not Severity.PAGE, each.acknowledged_at is not None),
        )
        first = [find_incident(connection, each.id) for each in unresolved[:MOST_INCIDENTS] if each.id]
        is_large = has_more_jobs_than(connection, EXAMINED_UNASKED)
        overdue = _with_incidents(briefer.lasting) if is_large else _overdue(snapshot)
        slos = [status_at(connection, each, snapshot.now) for each in site.objectives]
        return render(
            request,
            "overview",
            board=briefer.board(first, site.config.sweep_every),
            open_count=len(unresolved),
            missed=missed_among(snapshot, overdue[:MOST_MISSED]),
            more_missed=len(overdue[MOST_MISSED:]),
            is_large=is_large,
            slos=slos,
            at_risk=[each for each in slos if _is_at_risk(each)],
            coverage=coverage(connection, site.monitors, site.objectives),
            silences=briefer.silences,
            undelivered=len(undelivered(connection, snapshot.now).deliveries),
            routes=len(site.config.alerts.routes),
        )


def _overdue(snapshot: Snapshot) -> list[int]:
    """A miss has no incident until the next sweep, and none at all while the sweep is stalled."""
    expected = {*scheduled_job_ids(snapshot), *learnable_job_ids(snapshot, unless_on_time=True)}
    return [each for each in sorted(expected) if is_overdue(snapshot, each)]


def _with_incidents(lasting: Mapping[str, Incident]) -> list[int]:
    return [job for root in reports_by_root(lasting) if (job := scheduled_job_of(root))]


def _is_at_risk(slo: SloStatus) -> bool:
    return slo.level is not Level.OK or slo.spent or slo.budget_remaining < LOW_BUDGET * slo.budget_total
