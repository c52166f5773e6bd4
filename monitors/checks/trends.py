"""A check's last four weeks: thinned for a chart, and in full for every figure."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import BigInteger, Connection, case, func, select, type_coerce

from lineage.timestamps import DAY
from monitors.checks.base import CheckStatus
from monitors.checks.history import MEASURED, CheckResult, StoredCheck, from_row, latest_result
from monitors.checks.monitor import Monitor
from sql.columns import EPOCH, MICROSECOND
from sql.schema import check_results

TREND_SPAN = 28 * DAY
TREND_POINTS = 140
# A rule on rows that is not listed is about validity.
DIMENSIONS = {
    "freshness": ("freshness", "age", "row_age"),
    "volume": ("volume", "row_count"),
    "completeness": ("completeness",),
    "consistency": ("consistency", "reconciliation", "references", "days_ago"),
    "schema": ("schema", "columns"),
    "distribution": ("null_rate", "categories", "hour_of_day", "timestamps", "zscore"),
}

_result = check_results.c
_MICROSECONDS = type_coerce(_result.evaluated_at, BigInteger)

# The number of a UTC day since 1970, the status of the results, and how many there were.
_Counts = Iterator[tuple[int, str, int]]


@dataclass(frozen=True)
class PassRate:
    day: datetime
    passed: int
    warned: int
    failed: int

    @property
    def measured(self) -> int:
        return self.passed + self.warned + self.failed


def dimension_of(check_type: str | None) -> str:
    kind = (check_type or "").removeprefix("auto_")
    return next((name for name, kinds in DIMENSIONS.items() if kind in kinds), "validity")


def trend(connection: Connection, monitor: Monitor, at: datetime) -> list[CheckResult]:
    """Oldest first, ending in the latest. Thinning keeps a failure before any other result."""
    of_check = (_result.check_key == monitor.key) & (_result.evaluated_at <= at)
    latest = latest_result(connection, monitor, at)
    if latest is None:
        return []
    recent = of_check & (_result.evaluated_at > at - TREND_SPAN)
    first = connection.scalar(select(func.min(_result.evaluated_at)).where(recent)) or at
    step = max((at - first) / TREND_POINTS // MICROSECOND, 1)
    binned = select(_result.id, _result.status, (_MICROSECONDS // step).label("bin")).where(recent).subquery()
    failed = case((binned.c.status == CheckStatus.FAIL.value, binned.c.id))
    kept = select(func.coalesce(func.max(failed), func.max(binned.c.id))).group_by(binned.c.bin)
    query = (
        select(check_results)
        .where(_result.id.in_(kept), _result.id != latest.id)
        .order_by(_result.evaluated_at)
    )
    return [from_row(row) for row in (*connection.execute(query), latest)]


def status_changes(connection: Connection, monitor: Monitor, at: datetime) -> list[CheckResult]:
    """The results of the trend's span whose status differs from the one before, oldest first."""
    before = func.lag(_result.status).over(order_by=(_result.evaluated_at, _result.id))
    recent = (
        select(_result.id, _result.status, before.label("before"))
        .where(_result.check_key == monitor.key, _result.evaluated_at.between(at - TREND_SPAN, at))
        .subquery()
    )
    changed = select(recent.c.id).where(recent.c.status.is_distinct_from(recent.c.before))
    query = select(check_results).where(_result.id.in_(changed)).order_by(_result.evaluated_at, _result.id)
    return [from_row(row) for row in connection.execute(query)]


def findings(connection: Connection, monitor: Monitor, at: datetime) -> dict[str, datetime]:
    """Each different message with which it has warned or failed, and when it first did."""
    query = select(_result.message, func.min(_result.evaluated_at)).where(
        _result.check_key == monitor.key,
        _result.evaluated_at <= at,
        _result.status.in_([CheckStatus.WARN.value, CheckStatus.FAIL.value]),
    )
    return {row[0]: row[1] for row in connection.execute(query.group_by(_result.message))}


def pass_rates(
    connection: Connection, checks: Sequence[StoredCheck], at: datetime
) -> dict[str, list[PassRate]]:
    """For each dimension, every UTC day of the span. Errors and learning count neither way."""
    counts: dict[str, Counter[tuple[int, str]]] = defaultdict(Counter)
    for check in checks:
        for day, status, count in (_polls if check.is_automatic else _results)(connection, check, at):
            counts[dimension_of(check.monitor.check.type)][day, status] += count
    today = (at - EPOCH) // DAY
    return {
        name: [
            PassRate(
                EPOCH + day * DAY,
                days[day, CheckStatus.PASS],
                days[day, CheckStatus.WARN],
                days[day, CheckStatus.FAIL],
            )
            for day in range(today - TREND_SPAN.days + 1, today + 1)
        ]
        for name, days in sorted(counts.items())
    }


def _results(connection: Connection, check: StoredCheck, at: datetime) -> _Counts:
    rows = (
        select((_MICROSECONDS // (DAY // MICROSECOND)).label("day"), _result.status)
        .where(_result.check_key == check.key, MEASURED, _result.evaluated_at.between(at - TREND_SPAN, at))
        .subquery()
    )
    query = select(rows.c.day, rows.c.status, func.count()).group_by(rows.c.day, rows.c.status)
    yield from connection.execute(query)


def _polls(connection: Connection, check: StoredCheck, at: datetime) -> _Counts:
    """An automatic monitor stores only changes, so each result stands for all polls until the next."""
    query = select(_result.evaluated_at, _result.status).where(
        _result.check_key == check.key, _result.evaluated_at <= at
    )
    rows = connection.execute(query.order_by(_result.evaluated_at, _result.id)).all()
    every, last_poll = check.monitor.every, check.checked_at(connection, at) or at
    ends = [*(row.evaluated_at for row in rows[1:]), last_poll + every]
    for row, end in zip(rows, ends, strict=False):
        start, status = row.evaluated_at, row.status
        if status in (CheckStatus.PASS, CheckStatus.WARN, CheckStatus.FAIL):
            first, last = ((time - EPOCH) // every for time in (max(start, at - TREND_SPAN), end))
            days = Counter(poll * every // DAY for poll in range(first, last))
            yield from ((day, status, count) for day, count in days.items())
