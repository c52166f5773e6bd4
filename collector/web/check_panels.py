"""What a dataset's page shows of its checks and its columns."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from collector.app import App
from collector.operations.masks import masked
from collector.web.charts import Chart, ChartPoint, chart
from lineage.explore.columns import SchemaChange, schema_changes
from lineage.graph.identity import declared_dataset
from lineage.names import Name, leaf_key
from lineage.snapshot import Snapshot
from lineage.status.check_faults import checks_of
from lineage.timestamps import LATEST, format_duration
from monitors.anomaly.automatic import watched_columns, watched_warehouses
from monitors.checks.history import CheckResult, StoredCheck
from monitors.checks.trends import dimension_of, findings, status_changes, trend
from monitors.warehouses.outages import last_poll
from sql.schema import watched_tables


@dataclass(frozen=True)
class CheckPanel:
    name: str
    # Thinned for the chart, and ending in the latest.
    results: list[CheckResult]
    changes: list[CheckResult]
    chart: Chart | None
    checked_at: datetime | None
    # Why the latest result says nothing of the table now, if that is so.
    why_no_result: str | None
    is_running: bool


def stored_checks(snapshot: Snapshot, dataset: Name) -> list[StoredCheck]:
    return [check for check in checks_of(snapshot, dataset) if isinstance(check, StoredCheck)]


def panel_of(app: App, snapshot: Snapshot, check: StoredCheck) -> CheckPanel:
    connection, at = snapshot.connection, snapshot.at
    results = masked(app, trend(connection, check.monitor, at))
    return CheckPanel(
        name=check.name,
        results=results,
        changes=masked(app, status_changes(connection, check.monitor, at)),
        chart=_chart(check, results, snapshot.now) if results else None,
        checked_at=check.checked_at(connection, at),
        why_no_result=check.why_no_result(connection, at),
        is_running=is_running(snapshot, check),
    )


def is_running(snapshot: Snapshot, check: StoredCheck) -> bool:
    """`why_no_result` does not tell, since only one of a table's automatic monitors gives the reason."""
    connection, at = snapshot.connection, snapshot.at
    if check.cannot_run(connection, at) or at >= (check.overdue_at(connection, at) or LATEST):
        return False
    poll = last_poll(connection, check.monitor.warehouse) if check.is_automatic else None
    return not (poll and poll.error and poll.tried_at <= at)


def all_schema_changes(snapshot: Snapshot, dataset: Name) -> list[SchemaChange]:
    """Those that runs reported, and those that checks saw in the warehouse. Newest first."""
    seen = [
        SchemaChange(since, message)
        for check in stored_checks(snapshot, dataset)
        if dimension_of(check.monitor.check.type) == "schema"
        for message, since in findings(snapshot.connection, check.monitor, snapshot.at).items()
    ]
    return sorted([*schema_changes(snapshot, dataset), *seen], key=lambda change: change.at, reverse=True)


def catalog_columns(app: App, snapshot: Snapshot, dataset: Name) -> dict[str, str | None]:
    warehouses = watched_warehouses(app.config.warehouses, ())
    namesakes = watched_columns(
        warehouses, snapshot.connection, watched_tables.c.leaf_key == leaf_key(dataset.name)
    )
    return next(
        (columns for name, columns in namesakes.items() if declared_dataset(snapshot, name) == dataset), {}
    )


def _chart(check: StoredCheck, results: list[CheckResult], now: datetime) -> Chart | None:
    kind, end = check.monitor.check.type, max(now, results[-1].evaluated_at)
    points = [
        ChartPoint(result.evaluated_at, result.value, result.status, result.message, result.low, result.high)
        for result in results
    ]
    if kind in ("freshness", "auto_freshness"):
        return chart(
            points,
            end,
            check.monitor.check.limit,
            lambda minutes: format_duration(timedelta(minutes=minutes)),
        )
    return chart(points, end) if dimension_of(kind) in ("freshness", "volume") else None
