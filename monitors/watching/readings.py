"""Tells the tracer which tables are watched, and what their results say."""

from collections.abc import Mapping
from datetime import datetime

from sqlalchemy import Connection, func, select

from lineage.settings import CheckState, DeclaredDataset
from lineage.timestamps import EARLIEST, LATEST, TICK, format_timestamp
from monitors.checks.base import CheckStatus
from monitors.checks.monitor import Monitor
from monitors.checks.results import CADENCES_TRUSTED, POLL_SLACK, latest_result
from monitors.warehouses.outages import outage_at
from monitors.watching.judging import FRESHNESS, SCHEMA
from monitors.watching.records import Watched, last_poll, watched_by_leaf
from monitors.watching.scope import Scope
from sql.schema import check_results

_result = check_results.c


def running_monitors(scope: Scope, table: Watched) -> list[Monitor]:
    """The config has the last word: it may have changed since the last poll."""
    checks = table.learned().stored if scope.warehouse.watch.allows(table.parts) else ()
    return [scope.monitor(table.parts, each) for each in checks if not scope.is_promoted(table.parts, each)]


def watched_datasets(
    scopes: Mapping[str, Scope], connection: Connection, leaf: int | None
) -> list[DeclaredDataset]:
    found = []
    for table in watched_by_leaf(connection, leaf):
        if (scope := scopes.get(table.warehouse)) and (monitors := running_monitors(scope, table)):
            name = monitors[0].dataset
            found.append(DeclaredDataset(name.name, name, checks=[GuessedCheck(each) for each in monitors]))
    return found


class GuessedCheck:
    """An automatic monitor's results, as `lineage.settings.CheckHistory`. Each holds until the next."""

    is_automatic = True
    judges_content = False

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.key = monitor.key
        self.name = monitor.name

    def verdict(self, connection: Connection, at: datetime) -> CheckState | None:
        latest = latest_result(connection, self.monitor, at)
        if latest is None:
            return None
        read_at = last_poll(connection, self.monitor.warehouse).read_at
        confirmed_at = read_at if read_at <= at else latest.evaluated_at
        if latest.status == CheckStatus.FAIL:
            return CheckState(confirmed_at, self._failing_since(connection, at), latest.message)
        # Unchanged columns, or an unchanged size, are no reason to call a table healthy.
        vouches = self.name == FRESHNESS and latest.status == CheckStatus.PASS
        return CheckState(confirmed_at, None, latest.message) if vouches else None

    def why_no_result(self, connection: Connection, at: datetime) -> str | None:
        """One monitor speaks for all three, or a trace would list each gap three times."""
        if outage := outage_at(connection, [self.monitor.warehouse], at):
            return outage if self.name == SCHEMA else None
        latest = latest_result(connection, self.monitor, at) if self.name == FRESHNESS else None
        if latest is None:
            return None
        poll = last_poll(connection, self.monitor.warehouse)
        if poll.error and poll.tried_at <= at:
            return str(poll.error)
        if at >= (self.overdue_at(connection, at) or LATEST):
            return f"it last ran at {format_timestamp(poll.read_at)}"
        return str(latest.message) if latest.status in (CheckStatus.LEARNING, CheckStatus.WARN) else None

    def overdue_at(self, connection: Connection, at: datetime) -> datetime | None:
        read_at: datetime | None = last_poll(connection, self.monitor.warehouse).read_at
        return read_at and read_at + CADENCES_TRUSTED * self.monitor.every + POLL_SLACK + TICK

    def cannot_run(self, connection: Connection, at: datetime) -> bool:
        return outage_at(connection, [self.monitor.warehouse], at) is not None

    def _failing_since(self, connection: Connection, at: datetime) -> datetime | None:
        so_far = (_result.check_key == self.key) & (_result.evaluated_at <= at)
        has_failed = _result.status == CheckStatus.FAIL.value
        fine_at = connection.scalar(select(func.max(_result.evaluated_at)).where(so_far, ~has_failed))
        since: datetime | None = connection.scalar(
            select(func.min(_result.evaluated_at)).where(
                so_far, has_failed, _result.evaluated_at >= (fine_at or EARLIEST)
            )
        )
        return since
