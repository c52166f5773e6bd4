"""A limit that is a date, a timestamp or a time of day, as SQL on the column's own clock."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from monitors.checks.target import Target
from monitors.warehouses.engine import TableColumn, TimeKind, WarehouseError, family_of

_TIME = re.compile(
    r"(?P<time>(?P<day>\d{4}-\d\d-\d\d)?[T ]?(\d\d:[\d:.]+)?)"
    r" ?(?P<offset>Z|[+-][\d:]+)?(?P<zone>[A-Z][\w/+-]+)?"
)
# A date is its first moment, so a limit within a day lies after that date.
_WITHIN_A_DAY = {"<": "<=", ">=": ">"}


def time_in(limit: object) -> datetime | time | None:
    """None for a limit that is not written as ISO 8601, with an offset or a zone's name if it has one."""
    if found := _TIME.fullmatch(str(limit).strip()):
        with suppress(ValueError, OSError, ZoneInfoNotFoundError):
            parse = datetime.fromisoformat if found["day"] else time.fromisoformat
            moment = parse(found["time"].strip() + (found["offset"] or ""))
            return moment.replace(tzinfo=ZoneInfo(found["zone"])) if found["zone"] else moment
    return None


def beyond_time_limit(target: Target, name: str, sign: str, limit: object, zone: ZoneInfo) -> str | None:
    """True where `column sign limit`. None unless both are times. What has no zone is read in `zone`."""
    column, moment, engine = target.table.column(name), time_in(limit), target.session.engine
    family, sql = family_of(column.type), target.column(name)
    has_no_times = engine.stand_ins.get("time") == "text"
    if moment is None and family == "time" and has_no_times and isinstance(limit, str):
        raise WarehouseError(f"{limit!r} is no time; write it as 2026-03-01, 2026-03-01T10:30:00Z or 10:30")
    if moment is None:
        return None
    if isinstance(moment, time):
        today = target.at.astimezone(zone).date()
        local = datetime.combine(today, moment, moment.tzinfo or zone).astimezone(zone)
        return engine.compare_time_of_day(sql, column, sign, local)
    local = _in_zone(moment if moment.tzinfo else moment.replace(tzinfo=zone), zone)
    if family == "text" or has_no_times:
        return engine.compare_time_in_text(sql, sign, local, _in_zone(local, UTC))
    return _compare_time(target, column, sign, local) if family == "time" else None


def _compare_time(target: Target, column: TableColumn, sign: str, local: datetime) -> str:
    kind = target.session.time_kind(target.table, column)
    value: date = _in_zone(local, UTC) if kind is TimeKind.AWARE else local.replace(tzinfo=None)
    if kind is TimeKind.DATE:
        value, sign = local.date(), sign if local.time() == time() else _WITHIN_A_DAY.get(sign, sign)
    return f"{target.column(column.name)} {sign} {target.session.engine.time_literal(value, kind)}"


def _in_zone(moment: datetime, zone: tzinfo) -> datetime:
    try:
        return moment.astimezone(zone)
    except OverflowError:
        # The first and the last day of the calendar stand for no limit.
        return moment.replace(tzinfo=zone)
