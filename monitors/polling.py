"""Runs checks when they fall due, whether or not any event arrives."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from itertools import groupby

from lineage.identity import declared_dataset
from lineage.settings import Settings
from lineage.tracing.writers import latest_build
from lineage.view import View, open_view
from monitors.checks.base import CheckStatus
from monitors.checks.monitor import Monitor
from monitors.checks.results import latest_result, save_results
from monitors.checks.runner import run_checks
from monitors.warehouses.registry import WarehouseConfig
from sql.store import Store


def poll(
    store: Store,
    settings: Settings,
    warehouses: Mapping[str, WarehouseConfig],
    monitors: Sequence[Monitor],
    clock: Callable[[], datetime],
) -> None:
    """Due times come from the stored results, so a restart neither skips nor repeats a check."""
    with open_view(store, settings, clock()) as view:
        due = [monitor for monitor in monitors if _is_due(view, monitor)]
    for _, on_one_table in groupby(due, key=lambda monitor: monitor.table):
        save_results(store, run_checks(warehouses, list(on_one_table), clock()))


def _is_due(view: View, monitor: Monitor) -> bool:
    latest = latest_result(view.connection, monitor, view.at)
    if latest is None or view.now >= latest.evaluated_at + monitor.every:
        return True
    if latest.status != CheckStatus.FAIL:
        return False
    # Whoever has just repaired a table should not wait a whole cadence to hear that it worked.
    build = latest_build(view, declared_dataset(view, monitor.dataset), view.at)
    return build is not None and latest.evaluated_at < build.ended_at <= view.now
