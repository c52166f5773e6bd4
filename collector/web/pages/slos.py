"""The list of SLOs, and the page of one."""

from dataclasses import dataclass

from fastapi import APIRouter, Request, Response

from collector.api.state import At, CurrentApp
from collector.operations.incidents import IncidentReader
from collector.operations.registry import Required
from collector.web.charts import Chart, ChartPoint, chart
from collector.web.rendering import render
from collector.web.slo_problems import problems_of
from lineage.graph.identity import shown
from lineage.graph.lookup import is_known
from lineage.names import Name
from lineage.snapshot import OBSERVATIONS, Snapshot, require_history
from lineage.status.owners import responsible_for
from lineage.text import counted
from monitors.slos.budgets import Level, Remainder, SloStatus, burn_down, status_at
from monitors.slos.objectives import Objective
from monitors.slos.observations import datasets_of, failures_of
from monitors.slos.review import review
from sql.errors import NotFoundError

router = APIRouter()

MOST_FAILURES = 100


@dataclass(frozen=True)
class SloPanel:
    status: SloStatus
    objective: Objective
    # None if nothing names its table yet, and several if its name fits several.
    datasets: list[Name]
    chart: Chart | None
    # As of the observation that decided its level.
    burn_rates: dict[str, float | None]
    # Why its checks cannot run now.
    problems: list[str]


@router.get("/slos")
def slos(request: Request, app: CurrentApp, at: At) -> Response:
    objectives = {objective.key: objective for objective in app.objectives}
    with app.snapshot(at) as snapshot:
        answer = review(snapshot, app.objectives, app.monitors)
        panels = [
            _panel(snapshot, objectives[status.dataset, status.indicator], status) for status in answer.slos
        ]
    return render(request, "slos", at=at, panels=panels, flags=answer.flags)


@router.get("/slo")
def slo(request: Request, app: CurrentApp, at: At, dataset: Required, indicator: Required) -> Response:
    objective = next((known for known in app.objectives if known.key == (dataset, indicator)), None)
    if objective is None:
        raise NotFoundError(
            f"The config has no {indicator[:40]} SLO on {dataset[:200]}. It may have been removed."
        )
    with app.snapshot(at) as snapshot:
        require_history(snapshot, OBSERVATIONS)
        connection = snapshot.connection
        status = status_at(connection, objective, snapshot.now, snapshot.settings.loaded_at)
        return render(
            request,
            "slo",
            at=at,
            panel=_panel(snapshot, objective, status),
            owner=next(
                (responsible_for(snapshot, table) for table in datasets_of(snapshot, objective)), None
            ),
            failures=failures_of(connection, objective, snapshot.now, objective.slo.window, MOST_FAILURES),
            incidents=IncidentReader(connection, snapshot.now).concerning(
                lambda incident: (
                    not at
                    and objective.key in ((impact.dataset, impact.indicator) for impact in incident.slos)
                )
            ),
        )


def _panel(snapshot: Snapshot, objective: Objective, status: SloStatus) -> SloPanel:
    connection = snapshot.connection
    points = [_chart_point(point) for point in burn_down(connection, objective, status.target, snapshot.now)]
    decided = status
    if status.latest and status.level is not Level.NO_DATA:
        decided = status_at(connection, objective, status.latest.observed_at, snapshot.settings.loaded_at)
    return SloPanel(
        status=status,
        objective=objective,
        datasets=[
            shown(snapshot, name) for name in datasets_of(snapshot, objective) if is_known(snapshot, name)
        ],
        chart=chart(points, snapshot.now, label=lambda share: f"{share:.0f}%"),
        burn_rates=decided.burn_rates,
        problems=problems_of(snapshot, objective),
    )


def _chart_point(point: Remainder) -> ChartPoint:
    if point.remaining is None:
        return ChartPoint(point.at, None, "no_data", "Not observed.")
    status = "fail" if point.remaining < 0 else "pass"
    share = point.remaining / point.total if point.total else 1 if point.remaining == 0 else 0
    spent = f"{counted(point.total - point.remaining, 'failure')}, of {point.total:,} allowed."
    return ChartPoint(point.at, 100 * share, status, spent)
