"""The list of datasets, the page of one, and its calendar, its forecast and all that is downstream."""

from datetime import timedelta
from itertools import islice

from fastapi import APIRouter, Request, Response

from collector.api.state import At, CurrentApp
from collector.app import App
from collector.operations.incidents import IncidentReader
from collector.operations.lineage import Explorer, Owner
from collector.operations.masks import masked_trace
from collector.operations.names import dataset_asked_about
from collector.operations.registry import Offset, Required, Search
from collector.operations.statuses import DatasetStatus
from collector.web.check_panels import all_schema_changes, catalog_columns, panel_of, stored_checks
from collector.web.drawings import draw
from collector.web.gate_runs import latest_runs, masked_runs
from collector.web.rendering import PAGE_SIZE, Opened, render
from collector.web.slo_problems import problems_of
from collector.web.timelines import axis_of, ready_times_of
from lineage.explore.calendar import calendar_of
from lineage.explore.columns import RUNS_COMPARED, ColumnGraph, column_graph, columns_of
from lineage.explore.graph import Direction, folded_graph, is_hub
from lineage.explore.impact import impact_of
from lineage.forecast.eta import Forecaster, deadlines_of
from lineage.graph.identity import shown, spellings
from lineage.names import Name
from lineage.snapshot import Snapshot, is_beyond_horizon
from lineage.status.owners import responsible_for
from lineage.trace.report import trace
from monitors.checks.trends import pass_rates
from monitors.gates.quarantine import count_rows
from monitors.slos.budgets import SloStatus, status_at
from monitors.slos.observations import datasets_of

router = APIRouter()

GATE_RUNS = 3
# The page of all that is downstream has no such limit.
MOST_DOWNSTREAM = 100
READY_TIMES_SHOWN, MOST_READY_TIMES = timedelta(days=90), 600


@router.get("/datasets")
def datasets(
    request: Request,
    app: CurrentApp,
    at: At,
    q: Search = None,
    namespace: str | None = None,
    owner: Owner = None,
    status: DatasetStatus | None = None,
    offset: Offset = 0,
) -> Response:
    found = Explorer(app).datasets(
        q=q, namespace=namespace, owner=owner, status=status, limit=PAGE_SIZE, offset=offset, at=at
    )
    return render(
        request, "datasets", at=at, found=found, status_wanted=status, offset=offset, size=PAGE_SIZE
    )


@router.get("/dataset")
def dataset(
    request: Request,
    app: CurrentApp,
    at: At,
    name: Required,
    opened: Opened,
    namespace: str | None = None,
    column: str | None = None,
    columns: bool = False,
) -> Response:
    with app.snapshot(at, downstream=True) as snapshot:
        connection, found = snapshot.connection, dataset_asked_about(snapshot, name, namespace or None)
        traced, checks = trace(snapshot, found, Name(namespace or "", name)), stored_checks(snapshot, found)
        keys, names = (
            {check.key for check in checks},
            {found, shown(snapshot, found), *spellings(snapshot, found)},
        )
        # Incidents, contracts and gates are not kept as of a past time.
        tables = set() if at else {monitor.table for monitor in app.monitors if monitor.key in keys}
        gate_runs = [run for table in tables for run in latest_runs(connection, GATE_RUNS, dataset=table)]
        incidents = IncidentReader(connection, snapshot.now).concerning(
            lambda incident: not (at or names.isdisjoint(incident.report.datasets))
        )
        is_pruned = is_beyond_horizon(snapshot)
        return render(
            request,
            "dataset",
            at=at,
            trace=masked_trace(app, traced),
            incidents=incidents,
            owner=responsible_for(snapshot, found),
            drawing=draw(folded_graph(snapshot, found, traced.causes, opened)),
            eta=Forecaster(snapshot, found).current() if deadlines_of(snapshot, found) else None,
            impact=None if is_pruned else impact_of(snapshot, found, most=MOST_DOWNSTREAM),
            most_downstream=MOST_DOWNSTREAM,
            slos=_slos(app, snapshot, found),
            column=column,
            columns=_columns(snapshot, found, column)
            if column or columns or not is_hub(snapshot, found)
            else None,
            catalog_columns={} if at else catalog_columns(app, snapshot, found),
            checks=[panel_of(app, snapshot, check) for check in checks],
            rates=pass_rates(connection, checks, snapshot.at),
            contracts=[
                entry.id
                for entry in app.catalog.entries.values()
                if entry.bound and tables and any(monitor.key in keys for monitor in entry.bound.monitors)
            ],
            gates=masked_runs(app, gate_runs)[:GATE_RUNS],
            quarantined=[count for count in count_rows(connection) if count.dataset in tables],
            schema_changes=all_schema_changes(snapshot, found),
            runs_compared=RUNS_COMPARED,
        )


@router.get("/calendar")
def calendar(
    request: Request, app: CurrentApp, at: At, name: Required, namespace: str | None = None
) -> Response:
    """It traces the dataset once for each day, so the dataset's page loads it afterwards."""
    with app.snapshot(at) as snapshot:
        found = dataset_asked_about(snapshot, name, namespace or None)
        return render(
            request, "calendar", at=at, dataset=shown(snapshot, found), calendar=calendar_of(snapshot, found)
        )


@router.get("/eta")
def eta(request: Request, app: CurrentApp, at: At, name: Required, namespace: str | None = None) -> Response:
    with app.snapshot(at) as snapshot:
        since = snapshot.now - READY_TIMES_SHOWN
        forecaster = Forecaster(snapshot, dataset_asked_about(snapshot, name, namespace or None), since)
        answer, times = forecaster.current(), list(islice(forecaster.ready_times(since), MOST_READY_TIMES))
    return render(request, "eta", at=at, eta=answer, axis=axis_of(answer), times=ready_times_of(times))


@router.get("/impact")
def impact(
    request: Request, app: CurrentApp, at: At, name: Required, namespace: str | None = None
) -> Response:
    found = Explorer(app).impact(name=name, namespace=namespace or None, at=at)
    return render(request, "impact", at=at, impact=found)


def _columns(snapshot: Snapshot, dataset: Name, column: str | None) -> ColumnGraph:
    """A column that only a catalog or a contract names has no lineage, which is no error."""
    if column and column.lower() not in map(str.lower, columns_of(snapshot, dataset)):
        return ColumnGraph(shown(snapshot, dataset), snapshot.now, [], [], [], [])
    return column_graph(snapshot, dataset, column or None, Direction.BOTH if column else Direction.UP)


def _slos(app: App, snapshot: Snapshot, dataset: Name) -> list[tuple[SloStatus, list[str]]]:
    """Each with why its checks cannot run."""
    return [
        (
            status_at(snapshot.connection, objective, snapshot.now, snapshot.settings.loaded_at),
            problems_of(snapshot, objective),
        )
        for objective in app.objectives
        if dataset in datasets_of(snapshot, objective)
    ]
