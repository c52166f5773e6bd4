"""Keeps every check result, and tells the tracer what they say."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, bindparam, func, insert, select

from lineage.ingest.changes import mark_dataset
from lineage.names import Name
from lineage.settings import CheckState
from lineage.snapshot import CLOCK_SKEW
from lineage.text import storable
from lineage.timestamps import EARLIEST, LATEST, TICK, format_timestamp
from monitors.checks.base import CheckStatus
from monitors.checks.masks_in_force import masked_late, masks_in_force, missed_by
from monitors.checks.memory import Memory, save_memory
from monitors.checks.monitor import EVENTS, Monitor
from monitors.checks.runner import Judged
from monitors.warehouses.outages import outage_at
from sql.bodies import to_json
from sql.schema import check_results
from sql.store import Store

# A result older than this many of its cadences, and this slack, no longer vouches for the table.
CADENCES_TRUSTED = 3
POLL_SLACK = timedelta(minutes=10)

logger = logging.getLogger(__name__)
logger.addHandler(logging.NullHandler())

_result = check_results.c
_UP_TO = (_result.check_key == bindparam("key")) & (_result.evaluated_at <= bindparam("at"))
_LATEST = (
    select(check_results).where(_UP_TO).order_by(_result.evaluated_at.desc(), _result.id.desc()).limit(1)
)
_LATEST_WITH_STATUS = _LATEST.where(_result.status == bindparam("status"))
_LATEST_WITH_ROWS = _LATEST_WITH_STATUS.where(
    _result.value.is_not(None) | _result.failing_rows.is_distinct_from(0)
)
_FIRST_FAILURE = select(func.min(_result.evaluated_at)).where(
    _UP_TO, _result.status == CheckStatus.FAIL.value, _result.evaluated_at > bindparam("after")
)


@dataclass(frozen=True)
class CheckResult:
    dataset: str
    check: str
    status: CheckStatus
    value: float | None
    message: str
    evaluated_at: datetime
    failing_rows: int | None = None
    sample: list[dict[str, Any]] | None = None
    warehouse: str | None = None
    type: str | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class CheckResults:
    results: list[CheckResult]


def as_answer(judged: Sequence[Judged]) -> CheckResults:
    return CheckResults(
        [
            CheckResult(
                each.monitor.table,
                each.monitor.name,
                warehouse=each.monitor.warehouse,
                type=each.monitor.check.type,
                evaluated_at=each.evaluated_at,
                **{name: value for name, value in vars(each.verdict).items() if name != "is_lowered"},
            )
            for each in judged
        ]
    )


def save_results(store: Store, judged: Sequence[Judged]) -> list[Judged]:
    """Returns them as they were stored, which is with any column masked that was classified meanwhile."""
    saved = []
    with store.write() as connection:
        masks = masks_in_force(connection)
        for result in judged:
            monitor = result.monitor
            verdict = masked_late(result.verdict, monitor, missed_by(monitor, masks))
            saved.append(replace(result, verdict=verdict))
            _save(connection, saved[-1])
            save_memory(connection, monitor, result.memory)
    return saved


def _save(connection: Connection, judged: Judged) -> None:
    monitor, verdict = judged.monitor, judged.verdict
    previous = latest_result(connection, monitor, judged.evaluated_at)
    has_changed = previous is None or not say_the_same(previous, verdict)
    row = {
        "check_key": monitor.key,
        "warehouse": monitor.warehouse,
        "dataset": monitor.table,
        "check_name": monitor.name,
        "check_type": monitor.check.type,
        "status": verdict.status.value,
        "value": verdict.value,
        "low": verdict.low,
        "high": verdict.high,
        "message": storable(verdict.message),
        "failing_rows": verdict.failing_rows,
        "sample": to_json(verdict.sample) if verdict.sample else None,
        "evaluated_at": judged.evaluated_at,
    }
    connection.execute(insert(check_results), row)
    if has_changed and verdict.status is CheckStatus.ERROR:
        fields = {"check": monitor.name, "dataset": monitor.table, "warehouse": monitor.warehouse}
        logger.warning(
            "The %s check on %s cannot measure: %r",
            monitor.name,
            monitor.table,
            verdict.message,
            extra=fields,
        )
    was_overdue = judged.evaluated_at + CLOCK_SKEW >= (_overdue_at(monitor, previous) or LATEST)
    if has_changed or was_overdue or verdict.status is CheckStatus.FAIL:
        mark_dataset(connection, monitor.dataset, judged.evaluated_at)
    if has_changed and monitor.warehouse == EVENTS:
        # The sweep looks for checks in error under the config's name, not the one that events gave.
        mark_dataset(connection, Name("", monitor.table), judged.evaluated_at)


def latest_result(connection: Connection, monitor: Monitor, at: datetime) -> Any:
    return connection.execute(_LATEST, {"key": monitor.key, "at": at}).first()


def with_last_sample(connection: Connection, monitor: Monitor, memory: Memory, at: datetime) -> Memory:
    latest = latest_result(connection, monitor, at)
    if latest is None:
        return memory
    return replace(memory, last_status=latest.status, last_sample=json.loads(latest.sample or "null"))


def had_no_rows(result: Any) -> bool:
    """Whether a verdict, or its stored row, came from `without_rows`."""
    return (result.status, result.value, result.failing_rows) == (CheckStatus.WARN, None, 0)


def say_the_same(one: Any, other: Any) -> bool:
    return (one.status, had_no_rows(one)) == (other.status, had_no_rows(other))


class StoredCheck:
    """A monitor's results, as `lineage.settings.CheckHistory`."""

    is_automatic = False

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.key = monitor.key
        self.name = monitor.name
        self.judges_content = monitor.check.judges_content

    def verdict(self, connection: Connection, at: datetime) -> CheckState | None:
        """Neither an error nor a lack of rows starts a failure, or ends one."""
        asked = {"key": self.key, "at": at}
        # A check that has been lowered to a warning is no cause, with rows or without.
        warned = _LATEST_WITH_STATUS if self.monitor.check.severity == "warn" else _LATEST_WITH_ROWS
        failed, *others = (
            connection.execute(query, asked | {"status": status.value}).first()
            for query, status in (
                (_LATEST_WITH_STATUS, CheckStatus.FAIL),
                (_LATEST_WITH_STATUS, CheckStatus.PASS),
                (warned, CheckStatus.WARN),
            )
        )
        fine = max(filter(None, others), key=lambda row: row.evaluated_at, default=None)
        fine_at = fine.evaluated_at if fine else EARLIEST
        if failed and failed.evaluated_at > fine_at:
            since = connection.scalar(_FIRST_FAILURE, asked | {"after": fine_at})
            return self._failure(failed, since)
        return CheckState(fine_at, None, fine.message) if fine else None

    def _failure(self, latest: Any, since: datetime) -> CheckState:
        check, zone = self.monitor.check, ZoneInfo(self.monitor.timezone)
        period = check.period(latest.evaluated_at, zone)
        # A masked age is not kept, but one that failed is at least the limit.
        is_masked = latest.value is None and (self.monitor.time_column or "").lower() in self.monitor.masked
        value = check.limit if is_masked else latest.value
        return CheckState(
            latest.evaluated_at,
            since,
            latest.message,
            period_end=period.end if period else None,
            excess=None not in (latest.value, latest.high) and latest.value > latest.high,
            lacking_since=check.lacking_since(value, latest.evaluated_at, zone),
        )

    def why_no_result(self, connection: Connection, at: datetime) -> str | None:
        latest = latest_result(connection, self.monitor, at)
        if reason := self._why_not_running(connection, latest, at):
            return reason
        if latest is None:
            return "it has not run yet"
        return str(latest.message) if latest.status == CheckStatus.LEARNING or had_no_rows(latest) else None

    def overdue_at(self, connection: Connection, at: datetime) -> datetime | None:
        return _overdue_at(self.monitor, latest_result(connection, self.monitor, at))

    def cannot_run(self, connection: Connection, at: datetime) -> bool:
        return bool(self._why_not_running(connection, latest_result(connection, self.monitor, at), at))

    def _why_not_running(self, connection: Connection, latest: Any, at: datetime) -> str | None:
        monitor = self.monitor
        if latest and latest.status == CheckStatus.ERROR:
            return str(latest.message)
        if outage := outage_at(connection, (monitor.warehouse, monitor.check.other_warehouse), at):
            return outage
        is_overdue = at >= (_overdue_at(monitor, latest) or LATEST)
        return f"it last ran at {format_timestamp(latest.evaluated_at)}" if is_overdue else None


def _overdue_at(monitor: Monitor, latest: Any) -> datetime | None:
    if latest is None or monitor.check.after_write:
        return None
    overdue_at: datetime = latest.evaluated_at + CADENCES_TRUSTED * monitor.every + POLL_SLACK + TICK
    return overdue_at
