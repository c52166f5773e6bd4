"""The list of datasets, and the page of one."""

from dataclasses import dataclass

from fastapi import APIRouter, Request, Response

from collector.api.state import At, CurrentApp
from collector.operations.lineage import Explorer
from collector.operations.names import dataset_asked_about
from collector.operations.registry import Offset, Required, Search
from collector.operations.statuses import DatasetStatus
from collector.web.figures import Chart, ChartPoint, chart, draw
from collector.web.gate_runs import by_dag_run, latest_runs
from collector.web.rendering import PAGE_SIZE, Opened, render
from lineage.explore.columns import RUNS_COMPARED, column_graph, schema_changes
from lineage.explore.graph import Direction, folded_graph, is_hub
from lineage.graph.identity import canonical, declarations_for
from lineage.names import Name
from lineage.settings import CheckHistory
from lineage.snapshot import Snapshot
from lineage.status.owners import responsible_for
from lineage.trace.report import trace
from monitors.checks.history import CheckResult, dimension_of, pass_rates, status_changes, trend
from monitors.gates.quarantine import count_rows
from monitors.incidents.records import open_reports

router = APIRouter()

GATE_RUNS = 3


@dataclass(frozen=True)
class CheckPanel:
    name: str
    results: list[CheckResult]
    changes: list[CheckResult]
    chart: Chart | None
    # Why the latest result says nothing of the table now, if that is so.
    why_no_result: str | None


@router.get("/datasets")
def datasets(
    request: Request,
    app: CurrentApp,
    at: At,
    q: Search = None,
    namespace: str | None = None,
    status: DatasetStatus | None = None,
    offset: Offset = 0,
) -> Response:
    found = Explorer(app).datasets(
        q=q, namespace=namespace, status=status, limit=PAGE_SIZE, offset=offset, at=at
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
        found = dataset_asked_about(snapshot, name, namespace or None)
        traced = trace(snapshot, found, Name(namespace or "", name))
        checks = [check for declared in declarations_for(snapshot, found) for check in declared.checks]
        keys = {check.key for check in checks}
        # Contracts and gates are not kept as of a past time.
        tables = set() if at else {monitor.table for monitor in app.monitors if monitor.key in keys}
        gate_runs = [
            run for table in tables for run in latest_runs(snapshot.connection, GATE_RUNS, dataset=table)
        ]
        return render(
            request,
            "dataset",
            at=at,
            trace=traced,
            # A trace knows nothing of what people have seen.
            reports=[
                incident
                for incident in ([] if at else open_reports(snapshot.connection))
                if found in (canonical(snapshot, name) for name in incident.report.datasets)
            ],
            owner=responsible_for(snapshot, found),
            drawing=draw(folded_graph(snapshot, found, traced.causes, opened)),
            column=column,
            columns=column_graph(snapshot, found, column or None, Direction.BOTH if column else Direction.UP)
            if column or columns or not is_hub(snapshot, found)
            else None,
            checks=[_panel(snapshot, check) for check in checks],
            rates=pass_rates(snapshot.connection, [check.key for check in checks], snapshot.at),
            contracts=[
                entry.id
                for entry in app.catalog.entries.values()
                if entry.bound and tables and any(monitor.key in keys for monitor in entry.bound.monitors)
            ],
            gates=by_dag_run([gate for run in gate_runs for gate in run.gates])[:GATE_RUNS],
            quarantined=[count for count in count_rows(snapshot.connection) if count.dataset in tables],
            schema_changes=schema_changes(snapshot, found),
            runs_compared=RUNS_COMPARED,
        )


def _panel(snapshot: Snapshot, check: CheckHistory) -> CheckPanel:
    results = trend(snapshot.connection, check.key, snapshot.at)
    points = [
        ChartPoint(result.evaluated_at, result.value, result.status, result.message, result.low, result.high)
        for result in results
    ]
    is_charted = bool(results) and dimension_of(results[-1].type) in ("freshness", "volume")
    drawn = chart(points, max(snapshot.now, results[-1].evaluated_at)) if is_charted else None
    return CheckPanel(
        check.name,
        results,
        status_changes(snapshot.connection, check.key, snapshot.at),
        drawn,
        check.why_no_result(snapshot.connection, snapshot.at),
    )
