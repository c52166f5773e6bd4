"""The list of datasets, and the page of one."""

from dataclasses import dataclass

from fastapi import APIRouter, Request, Response

from collector.api.parameters import At, Offset, Required, Search
from collector.api.state import Site
from collector.exploring import Explorer
from collector.naming import dataset_asked_about
from collector.statuses import DatasetStatus
from collector.web.charts import Chart, Reading, chart
from collector.web.gate_runs import by_dag_run
from collector.web.layout import draw
from collector.web.parameters import PAGE_SIZE, Opened
from collector.web.rendering import render
from lineage.explore.columns import column_graph, schema_changes
from lineage.explore.folding import folded_graph, is_hub
from lineage.explore.graph import Direction
from lineage.graph.identity import canonical, declarations_for
from lineage.names import Name
from lineage.settings import CheckHistory
from lineage.snapshot import Snapshot
from lineage.status.owners import responsible_for
from lineage.trace.report import trace
from monitors.checks.results import CheckResult
from monitors.checks.trends import dimension_of, pass_rates, trend
from monitors.gates.history import list_gates
from monitors.gates.quarantine import count_rows
from monitors.incidents.records import open_reports

router = APIRouter()


@dataclass(frozen=True)
class CheckPanel:
    name: str
    results: list[CheckResult]
    chart: Chart | None
    # Why the latest result does not vouch for the table, if it does not.
    why_no_result: str | None


@router.get("/datasets")
def datasets(
    request: Request,
    site: Site,
    at: At,
    q: Search = None,
    namespace: str | None = None,
    status: DatasetStatus | None = None,
    offset: Offset = 0,
) -> Response:
    found = Explorer(site).datasets(
        q=q, namespace=namespace, status=status, limit=PAGE_SIZE, offset=offset, at=at
    )
    return render(
        request, "datasets", at=at, found=found, status_wanted=status, offset=offset, size=PAGE_SIZE
    )


@router.get("/dataset")
def dataset(
    request: Request,
    site: Site,
    at: At,
    name: Required,
    opened: Opened,
    namespace: str | None = None,
    column: str | None = None,
    columns: bool = False,
) -> Response:
    with site.snapshot(at, downstream=True) as snapshot:
        found = dataset_asked_about(snapshot, name, namespace or None)
        verdict = trace(snapshot, found, Name(namespace or "", name))
        checks = [check for each in declarations_for(snapshot, found) for check in each.checks]
        keys = {each.key for each in checks}
        # Contracts and gates are not kept as of an instant.
        tables = set() if at else {each.table for each in site.monitors if each.key in keys}
        return render(
            request,
            "dataset",
            at=at,
            trace=verdict,
            # A verdict knows nothing of what people have seen.
            reports=[
                each
                for each in ([] if at else open_reports(snapshot.connection))
                if found in (canonical(snapshot, name) for name in each.report.datasets)
            ],
            owner=responsible_for(snapshot, found),
            drawing=draw(folded_graph(snapshot, found, verdict.causes, opened)),
            column=column,
            columns=column_graph(snapshot, found, column or None, Direction.BOTH if column else Direction.UP)
            if column or columns or not is_hub(snapshot, found)
            else None,
            checks=[_panel(snapshot, each) for each in checks],
            rates=pass_rates(snapshot.connection, [each.key for each in checks], snapshot.at),
            contracts=[
                each.id
                for each in site.catalog.entries.values()
                if each.bound and tables and any(monitor.key in keys for monitor in each.bound.monitors)
            ],
            gates=by_dag_run(
                [gate for each in tables for gate in list_gates(snapshot.connection, dataset=each).gates]
            ),
            quarantined=[each for each in count_rows(snapshot.connection) if each.dataset in tables],
            schema_changes=schema_changes(snapshot, found),
        )


def _panel(snapshot: Snapshot, check: CheckHistory) -> CheckPanel:
    results = trend(snapshot.connection, check.key, snapshot.at)
    readings = [
        Reading(each.evaluated_at, each.value, each.status, each.message, each.low, each.high)
        for each in results
    ]
    is_charted = bool(results) and dimension_of(results[-1].type) in ("freshness", "volume")
    drawn = chart(readings, max(snapshot.now, results[-1].evaluated_at)) if is_charted else None
    return CheckPanel(check.name, results, drawn, check.why_no_result(snapshot.connection, snapshot.at))
