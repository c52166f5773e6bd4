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
from lineage.columns.changes import schema_changes
from lineage.columns.graph import column_graph
from lineage.exploring.folding import folded_graph, is_hub
from lineage.exploring.neighbourhood import Direction
from lineage.identity import canonical, declarations_for
from lineage.names import Name
from lineage.owners import responsible_for
from lineage.settings import CheckHistory
from lineage.tracing.trace import trace
from lineage.view import View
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
    blind_spot: str | None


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
    with site.view(at, downstream=True) as view:
        found = dataset_asked_about(view, name, namespace or None)
        verdict = trace(view, found, Name(namespace or "", name))
        checks = [check for each in declarations_for(view, found) for check in each.checks]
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
                for each in ([] if at else open_reports(view.connection))
                if found in (canonical(view, name) for name in each.report.datasets)
            ],
            owner=responsible_for(view, found),
            drawing=draw(folded_graph(view, found, verdict.causes, opened)),
            column=column,
            columns=column_graph(view, found, column or None, Direction.BOTH if column else Direction.UP)
            if column or columns or not is_hub(view, found)
            else None,
            checks=[_panel(view, each) for each in checks],
            rates=pass_rates(view.connection, [each.key for each in checks], view.at),
            contracts=[
                each.id
                for each in site.catalog.entries.values()
                if each.bound and tables and any(monitor.key in keys for monitor in each.bound.monitors)
            ],
            gates=by_dag_run(
                [gate for each in tables for gate in list_gates(view.connection, dataset=each).gates]
            ),
            quarantined=[each for each in count_rows(view.connection) if each.dataset in tables],
            schema_changes=schema_changes(view, found),
        )


def _panel(view: View, check: CheckHistory) -> CheckPanel:
    results = trend(view.connection, check.key, view.at)
    readings = [
        Reading(each.evaluated_at, each.value, each.status, each.message, each.low, each.high)
        for each in results
    ]
    is_charted = bool(results) and dimension_of(results[-1].type) in ("freshness", "volume")
    drawn = chart(readings, max(view.now, results[-1].evaluated_at)) if is_charted else None
    return CheckPanel(check.name, results, drawn, check.blind_spot(view.connection, view.at))
