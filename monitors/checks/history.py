"""Reads stored check results: for a dataset's status, and as a paged list."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection, bindparam, desc, func, select

from lineage.facts import DataInterval
from lineage.settings import CheckState
from lineage.text import storable
from lineage.timestamps import EARLIEST, LATEST, TICK, format_timestamp
from monitors.checks.base import (
    AUTO_FRESHNESS,
    AUTO_SCHEMA,
    AutomaticCheck,
    CheckStatus,
    InvalidRule,
    Unmeasured,
)
from monitors.checks.monitor import Monitor
from monitors.checks.open_buckets import Backlog, backlog_of
from monitors.validation import Timestamp
from monitors.warehouses.outages import last_poll, outage_at
from sql.schema import check_results

# A result older than this many of its cadences, and this slack, no longer vouches for the table.
CADENCES_TRUSTED = 3
POLL_SLACK = timedelta(minutes=10)

_result = check_results.c
_UP_TO = (_result.check_key == bindparam("key")) & (_result.evaluated_at <= bindparam("at"))
_LATEST = (
    select(check_results).where(_UP_TO).order_by(_result.evaluated_at.desc(), _result.id.desc()).limit(1)
)
_LATEST_WITH_STATUS = _LATEST.where(_result.status == bindparam("status"))
_LATEST_WITH_ROWS = _LATEST_WITH_STATUS.where(_result.unmeasured.is_distinct_from(Unmeasured.NO_ROWS.value))
_FAILED = _result.status == CheckStatus.FAIL.value
MEASURED = _result.status.in_(
    [status.value for status in (CheckStatus.PASS, CheckStatus.WARN, CheckStatus.FAIL)]
)
_BACKLOGS = (
    select(_result.anomaly, func.max(_result.evaluated_at).label("last_at"))
    .where(_UP_TO, _FAILED, _result.anomaly.is_not(None), _result.gate_id.is_(None))
    .group_by(_result.anomaly)
    .order_by(desc("last_at"))
)
_NEXT = select(func.min(_result.evaluated_at)).where(_UP_TO, _result.evaluated_at > bindparam("after"))
_FIRST_FAILURE, _NEXT_MEASURED = _NEXT.where(_FAILED), _NEXT.where(MEASURED)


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


def latest_result(connection: Connection, monitor: Monitor, at: datetime) -> Any:
    return connection.execute(_LATEST, {"key": monitor.key, "at": at}).first()


def had_no_rows(result: Any) -> bool:
    """Takes a result or its stored row."""
    return bool(result.unmeasured == Unmeasured.NO_ROWS)


def say_the_same(one: Any, other: Any) -> bool:
    return (one.status, had_no_rows(one)) == (other.status, had_no_rows(other))


def overdue_after(monitor: Monitor, ran_at: datetime | None) -> datetime | None:
    if ran_at is None or monitor.check.after_write:
        return None
    return ran_at + CADENCES_TRUSTED * monitor.every + POLL_SLACK + TICK


class StoredCheck:
    """A monitor's results, as `lineage.settings.CheckHistory`."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.key = monitor.key
        self.name = monitor.name
        self.is_about_content = monitor.check.is_about_content
        self.is_automatic = isinstance(monitor.check, AutomaticCheck)

    def state(self, connection: Connection, at: datetime) -> CheckState | None:
        """Neither an error nor a lack of rows starts a failure, or ends one."""
        asked, latest = {"key": self.key, "at": at}, latest_result(connection, self.monitor, at)
        # An automatic monitor repeats a failure that still stands, so any other result ends it.
        if (
            latest is None
            or latest.status == CheckStatus.PASS
            or (self.is_automatic and latest.status != CheckStatus.FAIL)
        ):
            return self._success(connection, latest, at)
        # A check that has been lowered to a warning is no cause, with rows or without.
        warned = _LATEST_WITH_STATUS if self.monitor.check.severity == "warn" else _LATEST_WITH_ROWS
        queries = dict.fromkeys((CheckStatus.FAIL, CheckStatus.PASS), _LATEST_WITH_STATUS) | {
            CheckStatus.WARN: warned
        }
        if self.is_automatic:
            queries[CheckStatus.LEARNING] = _LATEST_WITH_STATUS
        failed, *others = (
            connection.execute(query, asked | {"status": status.value}).first()
            for status, query in queries.items()
        )
        fine = max(filter(None, others), key=_order, default=None)
        if failed is None or (fine and _order(fine) > _order(failed)):
            return self._success(connection, fine, at)
        since = connection.scalar(_FIRST_FAILURE, asked | {"after": fine.evaluated_at if fine else EARLIEST})
        return self._failure(failed, since or failed.evaluated_at, self._confirmed_at(connection, failed, at))

    def has_recovered_since(self, connection: Connection, since: datetime, at: datetime) -> bool:
        latest = latest_result(connection, self.monitor, at)
        if latest is None or latest.status != CheckStatus.PASS:
            return False
        then, later = self.state(connection, since), {"key": self.key, "at": at, "after": since}
        return bool((then and then.failing_since) or connection.scalar(_FIRST_FAILURE, later))

    def wrong_buckets(self, connection: Connection, at: datetime) -> dict[DataInterval, datetime]:
        asked, zone = {"key": self.key, "at": at}, ZoneInfo(self.monitor.timezone)
        found: dict[DataInterval, datetime] = {}
        longest: dict[datetime, int] = {}
        for row in () if self.is_automatic else connection.execute(_BACKLOGS, asked).all():
            # In a long outage, each result repeats the one before.
            stretches = (backlog_of(row) or Backlog()).stretches
            if new := tuple(span for span in stretches if span.count > longest.get(span.start, 0)):
                longest |= {span.start: span.count for span in new}
                closed_at = connection.scalar(_NEXT_MEASURED, asked | {"after": row.last_at}) or LATEST
                for bucket in Backlog(new).buckets(zone):
                    found.setdefault(DataInterval(bucket.start, bucket.end), closed_at)
        return found

    def why_no_result(self, connection: Connection, at: datetime) -> str | None:
        # One automatic monitor speaks for all three, or a trace would list each gap three times.
        if self.is_automatic and self.name != (
            AUTO_SCHEMA if self._outage(connection, at) else AUTO_FRESHNESS
        ):
            return None
        latest = latest_result(connection, self.monitor, at)
        if reason := self._why_not_running(connection, latest, at):
            return reason
        if latest is None:
            return None if self.is_automatic else "it has not run yet"
        is_unsure = had_no_rows(latest) or (self.is_automatic and latest.status == CheckStatus.WARN)
        return str(latest.message) if is_unsure or latest.status == CheckStatus.LEARNING else None

    def is_learning(self, connection: Connection, at: datetime) -> bool:
        latest = latest_result(connection, self.monitor, at)
        return latest is not None and bool(latest.status == CheckStatus.LEARNING)

    def checked_at(self, connection: Connection, at: datetime) -> datetime | None:
        latest = latest_result(connection, self.monitor, at)
        return self._confirmed_at(connection, latest, at) if latest else None

    def overdue_at(self, connection: Connection, at: datetime) -> datetime | None:
        if self.is_automatic:
            return overdue_after(self.monitor, last_poll(connection, self.monitor.warehouse).read_at)
        latest = latest_result(connection, self.monitor, at)
        return overdue_after(self.monitor, latest and latest.evaluated_at)

    def cannot_run(self, connection: Connection, at: datetime) -> bool:
        if self.is_automatic:
            return self._outage(connection, at) is not None
        return bool(self._why_not_running(connection, latest_result(connection, self.monitor, at), at))

    def _success(self, connection: Connection, row: Any, at: datetime) -> CheckState | None:
        # Unchanged columns, or an unchanged size, are no reason to call a table healthy.
        if row is None or (
            self.is_automatic and (self.name, row.status) != (AUTO_FRESHNESS, CheckStatus.PASS)
        ):
            return None
        return CheckState(self._confirmed_at(connection, row, at), None, row.message)

    def _failure(self, row: Any, since: datetime, confirmed_at: datetime) -> CheckState:
        check, zone = self.monitor.check, ZoneInfo(self.monitor.timezone)
        period, backlog = check.period(row.evaluated_at, zone), backlog_of(row)
        # A masked age is not kept, but one that failed is at least the limit.
        is_masked = row.value is None and (self.monitor.time_column or "").lower() in self.monitor.masked
        return CheckState(
            confirmed_at,
            since,
            row.message,
            period_end=period.end if period else None,
            excess=None not in (row.value, row.high) and row.value > row.high,
            lacking_since=check.lacking_since(
                check.limit if is_masked else row.value, row.evaluated_at, zone
            ),
            open_buckets=backlog.buckets(zone) if backlog else (),
        )

    def _confirmed_at(self, connection: Connection, row: Any, at: datetime) -> datetime:
        """Each poll of the catalog confirms an automatic result that it did not replace."""
        read_at = last_poll(connection, self.monitor.warehouse).read_at if self.is_automatic else None
        confirmed_at: datetime = read_at if read_at and read_at <= at else row.evaluated_at
        return confirmed_at

    def _outage(self, connection: Connection, at: datetime) -> str | None:
        return outage_at(connection, (self.monitor.warehouse, self.monitor.check.other_warehouse), at)

    def _why_not_running(self, connection: Connection, latest: Any, at: datetime) -> str | None:
        if isinstance(self.monitor.check, InvalidRule):
            return self.monitor.check.message
        if latest and latest.status == CheckStatus.ERROR:
            return str(latest.message)
        if (outage := self._outage(connection, at)) or latest is None:
            return outage
        poll = last_poll(connection, self.monitor.warehouse) if self.is_automatic else None
        if poll and poll.error and poll.tried_at <= at:
            return str(poll.error)
        ran_at = poll.read_at if poll else latest.evaluated_at
        is_overdue = at >= (overdue_after(self.monitor, ran_at) or LATEST)
        return f"it last ran at {format_timestamp(ran_at)}" if is_overdue else None


class ResultFilter(BaseModel):
    # A misspelt filter would otherwise answer with everything.
    model_config = ConfigDict(extra="forbid")

    warehouse: str | None = None
    dataset: str | None = Field(None, description="The table as the config names it.")
    check: str | None = None
    type: str | None = None
    status: CheckStatus | None = None
    since: Timestamp | None = None
    until: Timestamp | None = None
    limit: int = Field(100, ge=1, le=1000)
    before: int | None = Field(None, ge=0, lt=2**63, description="The previous page's `next_before`.")


@dataclass(frozen=True)
class ResultPage:
    results: list[CheckResult]
    next_before: int | None


def stored_results(connection: Connection, wanted: ResultFilter) -> ResultPage:
    """Paged by id, so that results which arrive meanwhile shift nothing."""
    equal = {
        _result.warehouse: wanted.warehouse,
        _result.dataset: wanted.dataset,
        _result.check_name: wanted.check,
        _result.check_type: wanted.type,
        _result.status: wanted.status,
    }
    conditions = [column == storable(str(value)) for column, value in equal.items() if value is not None]
    conditions.append(_result.gate_id.is_(None))
    conditions += [_result.evaluated_at >= wanted.since] if wanted.since else []
    conditions += [_result.evaluated_at <= wanted.until] if wanted.until else []
    conditions += [_result.id < wanted.before] if wanted.before is not None else []
    rows = connection.execute(
        select(check_results).where(*conditions).order_by(_result.id.desc()).limit(wanted.limit + 1)
    ).all()
    page = rows[: wanted.limit]
    return ResultPage([from_row(found) for found in page], page[-1].id if len(rows) > len(page) else None)


def from_row(row: Any) -> CheckResult:
    return CheckResult(
        row.dataset,
        row.check_name,
        CheckStatus(row.status),
        row.value,
        row.message,
        row.evaluated_at,
        row.failing_rows,
        json.loads(row.sample or "null"),
        row.warehouse,
        row.check_type,
        row.low,
        row.high,
    )


def _order(row: Any) -> tuple[datetime, int]:
    return row.evaluated_at, row.id
