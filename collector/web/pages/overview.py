"""What needs attention now."""

from datetime import timedelta

from fastapi import APIRouter, Request, Response

from collector.api.state import Site
from collector.web.rendering import redirect, render
from lineage import log
from lineage.missed import missed_among
from lineage.tracing.overdue import scheduled_job_of
from monitors.alerts.silences import silences_at
from monitors.bookmarks import Bookmarks
from monitors.coverage import coverage
from monitors.incidents.listing import find_incident
from monitors.incidents.records import Severity, open_incidents
from monitors.incidents.silence import reports_by_root
from monitors.slos.budgets import Level, SloStatus, status_at

router = APIRouter()

MOST_INCIDENTS, MOST_MISSED = 50, 20
LOW_BUDGET = 0.25
SWEEP_SLACK = timedelta(minutes=1)


@router.get("/")
def overview(request: Request, site: Site) -> Response:
    if log.is_empty(site.store) and not (site.config.datasets or site.config.warehouses or site.config.jobs):
        return redirect(request, "setup")
    with site.view(downstream=True) as view:
        connection, swept_at = view.connection, Bookmarks(view.connection).get("swept")
        lasting = open_incidents(connection)
        separate = [each for each in reversed(lasting.values()) if each.merged_into is None]
        # Sorted before the list is cut, or a flood of warnings would hide an older page.
        unresolved = sorted(
            (each for each in separate if not each.resolved_at),
            key=lambda each: (each.severity is not Severity.PAGE, each.acknowledged_at is not None),
        )
        # Asking about every job takes seconds in a large estate, and the sweep has already done it.
        overdue = [job for root in reports_by_root(lasting) if (job := scheduled_job_of(root))]
        slos = [status_at(connection, each, view.now) for each in site.objectives]
        return render(
            request,
            "overview",
            incidents=[find_incident(connection, each.id) for each in unresolved[:MOST_INCIDENTS] if each.id],
            open_count=len(unresolved),
            dismissed=[each for each in separate if each.dismissed],
            missed=missed_among(view, overdue[:MOST_MISSED]),
            more_missed=len(overdue[MOST_MISSED:]),
            slos=slos,
            at_risk=[each for each in slos if _is_at_risk(each)],
            coverage=coverage(connection, site.monitors, site.objectives),
            silences=silences_at(connection, view.now),
            swept_at=swept_at,
            is_sweeping=swept_at and view.now - swept_at < 3 * site.config.sweep_every + SWEEP_SLACK,
            routes=len(site.config.alerts.routes),
        )


def _is_at_risk(slo: SloStatus) -> bool:
    return slo.level is not Level.OK or slo.spent or slo.budget_remaining < LOW_BUDGET * slo.budget_total
