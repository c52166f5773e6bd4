"""Four weeks of a table's stored results, thinned for drawing."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import BigInteger, Connection, case, func, select, type_coerce

from lineage.timestamps import DAY
from monitors.checks.base import CheckStatus
from monitors.checks.history import from_row
from monitors.checks.results import CheckResult
from sql.columns import EPOCH, MICROSECOND
from sql.schema import check_results

SPAN = 28 * DAY
POINTS = 140
# A rule on rows that is not listed is about validity.
DIMENSIONS = {
    "freshness": ("freshness", "age", "row_age"),
    "volume": ("volume", "row_count"),
    "completeness": ("completeness",),
    "consistency": ("consistency", "reconciliation", "references", "days_ago"),
    "schema": ("schema", "columns"),
    "distribution": ("null_rate", "categories", "hour_of_day", "timestamps", "zscore"),
}

_row = check_results.c
_MICROSECONDS = type_coerce(_row.evaluated_at, BigInteger)
_FAILED = _row.status == CheckStatus.FAIL.value
_JUDGED = _row.status.in_([each.value for each in (CheckStatus.PASS, CheckStatus.WARN, CheckStatus.FAIL)])


@dataclass(frozen=True)
class PassRate:
    day: datetime
    judged: int
    failed: int


def dimension_of(check_type: str | None) -> str:
    kind = (check_type or "").removeprefix("auto_")
    return next((name for name, kinds in DIMENSIONS.items() if kind in kinds), "validity")


def trend(connection: Connection, check_key: int, at: datetime) -> list[CheckResult]:
    """Oldest first, ending in the latest. Thinning keeps a failure before any other result."""
    of_check = (_row.check_key == check_key) & (_row.evaluated_at <= at)
    newest = select(check_results).where(of_check).order_by(_row.evaluated_at.desc(), _row.id.desc())
    latest = connection.execute(newest.limit(1)).first()
    if latest is None:
        return []
    recent = of_check & (_row.evaluated_at > at - SPAN)
    first = connection.scalar(select(func.min(_row.evaluated_at)).where(recent)) or at
    step = max((at - first) / POINTS // MICROSECOND, 1)
    slotted = select(_row.id, _row.status, (_MICROSECONDS // step).label("slot")).where(recent).subquery()
    failed = case((slotted.c.status == CheckStatus.FAIL.value, slotted.c.id))
    kept = select(func.coalesce(func.max(failed), func.max(slotted.c.id))).group_by(slotted.c.slot)
    query = select(check_results).where(_row.id.in_(kept), _row.id != latest.id).order_by(_row.evaluated_at)
    return [from_row(each) for each in (*connection.execute(query), latest)]


def pass_rates(connection: Connection, check_keys: Sequence[int], at: datetime) -> dict[str, list[PassRate]]:
    """For each dimension, every UTC day of the span. Errors and learning count neither way."""
    day = (_MICROSECONDS // (DAY // MICROSECOND)).label("day")
    rows = (
        select(_row.check_type, day, case((_FAILED, 1), else_=0).label("failed"))
        .where(_row.check_key.in_(check_keys), _JUDGED, _row.evaluated_at.between(at - SPAN, at))
        .subquery()
    )
    query = select(rows.c.check_type, rows.c.day, func.count(), func.sum(rows.c.failed))
    counts: dict[str, dict[int, tuple[int, int]]] = {}
    for kind, number, judged, failed in connection.execute(query.group_by(rows.c.check_type, rows.c.day)):
        days = counts.setdefault(dimension_of(kind), {})
        before = days.get(number, (0, 0))
        days[number] = before[0] + judged, before[1] + int(failed)
    today = (at - EPOCH) // DAY
    numbers = range(today - SPAN.days + 1, today + 1)
    return {
        name: [PassRate(EPOCH + number * DAY, *days.get(number, (0, 0))) for number in numbers]
        for name, days in sorted(counts.items())
    }
