"""Evaluates the SQL expressions that are made of a date and constants."""

import re
from calendar import monthrange
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from lineage.facts import DataInterval
from lineage.timestamps import TICK

# The parser calls a week that starts on Sunday by that day.
SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800, "sunday": 604_800}
MONTHS = {"month": 1, "quarter": 3, "year": 12}

# Kinds of expression, by sqlglot's keys.
CONVERSIONS = {
    *("paren", "alias", "cast", "trycast", "date", "datetime", "timestamp", "strtodate", "strtotime"),
    *("tsordstodate", "tsordstotimestamp", "datestrtodate", "timestrtotime", "fromiso8601timestamp"),
}
ADDITIONS = {"add", "dateadd", "datetimeadd", "timestampadd", "tsordsadd", "addmonths"}
SUBTRACTIONS = {"sub", "datesub", "datetimesub", "timestampsub"}
TRUNCATIONS = {"datetrunc", "datetimetrunc", "timestamptrunc", "timetostr", "tochar"}
# The units that Spark's TRUNC and the letters of a date format stand for.
UNITS = {
    **dict.fromkeys(("mm", "mon", "ym", "yyyymm"), "month"),
    **dict.fromkeys(("ymd", "yyyymmdd"), "day"),
    "yyyy": "year",
}
OPERATIONS = CONVERSIONS | TRUNCATIONS | ADDITIONS | SUBTRACTIONS

_DATE = re.compile(r"(?:19|20)\d\d(?:-\d\d(?:-\d\d(?:[T ]\d\d:\d\d.*)?)?|[01]\d[0-3]\d)")
_AMOUNT = re.compile(r"(-?\d{1,6}) ?([a-z]*)")


class Moment(NamedTuple):
    """A time, and the unit that it stands for: a date stands for its whole day."""

    at: datetime
    unit: str | None

    @property
    def span(self) -> DataInterval:
        return DataInterval(self.at, _moved(self.at, 1, self.unit) if self.unit else self.at + TICK)


def has_date(value: Any) -> bool:
    return any(node.key == "literal" and _DATE.fullmatch(node.name) for node in value.walk())


def moment_of(value: Any) -> Moment | None:
    """The value of an expression that is made of a date and constants."""
    if value.key == "literal":
        return _literal(value.name) if _DATE.fullmatch(value.name) else None
    if value.key == "dpipe" and value.this.key == value.expression.key == "literal":
        text = value.this.name + value.expression.name
        return _literal(text) if _DATE.fullmatch(text) else None
    inner = moment_of(value.this) if value.key in OPERATIONS and value.this else None
    if inner is None:
        return None
    if value.key in CONVERSIONS:
        is_date = value.key in ("date", "tsordstodate") or (value.key == "cast" and value.to.is_type("date"))
        return _truncated(inner.at, "day") if is_date else inner
    if value.key in TRUNCATIONS:
        return _truncated(inner.at, _unit(value))
    step = _step(value)
    return _stepped(inner, *step) if step else None


def solved(side: Any, moments: list[Moment]) -> tuple[Any, list[DataInterval]] | None:
    """The column in an expression, and its dates for each of the expression's values."""
    unit = None
    while side.key in OPERATIONS or side.key == "attimezone":
        if side.key in TRUNCATIONS:
            unit = unit or _unit(side)
            if unit not in SECONDS | MONTHS:
                return None
        elif side.key in ADDITIONS | SUBTRACTIONS:
            step = None if unit else _step(side)
            # Hours would spread one day over two.
            if step is None or step[1] not in ("day", "week", *MONTHS):
                return None
            moments = [_stepped(moment, -step[0], step[1]) for moment in moments]
        side = side.this
    spans = [Moment(moment.at, unit or moment.unit).span for moment in moments]
    return (side, spans) if side.key == "column" else None


def _step(value: Any) -> tuple[int, str] | None:
    """How many of which unit an addition or a subtraction adds."""
    amount = _amount(value.expression)
    if amount is None:
        return None
    unit = amount[1] or _unit(value) or ("month" if value.key == "addmonths" else "day")
    return (amount[0] * (-1 if value.key in SUBTRACTIONS else 1), unit) if unit in SECONDS | MONTHS else None


def _amount(value: Any) -> tuple[int, str] | None:
    """Of a whole number or an interval, and its unit if it names one."""
    if value.key in ("paren", "cast", "interval"):
        inner = _amount(value.this)
        return (inner[0], inner[1] or _unit(value)) if inner else None
    if value.key in ("mul", "add", "sub"):
        one, two = _amount(value.this), _amount(value.expression)
        if one and two and value.key == "mul":
            return one[0] * two[0], one[1] or two[1]
        sign = -1 if value.key == "sub" else 1
        return (one[0] + sign * two[0], one[1]) if one and two and one[1] == two[1] else None
    parts = _AMOUNT.fullmatch(value.sql().lower().strip("'"))
    return (int(parts[1]), parts[2].removesuffix("s")) if parts else None


def _stepped(moment: Moment, count: int, unit: str) -> Moment:
    at = _moved(moment.at, count, unit)
    return Moment(at, "day" if moment.unit and at == _midnight(at) else None)


def _literal(text: str) -> Moment | None:
    unit = {7: "month", 8: "day", 10: "day"}.get(len(text))
    try:
        at = datetime.fromisoformat(f"{text}-01" if unit == "month" else text)
    except ValueError:
        return None
    return Moment(at if at.tzinfo else at.replace(tzinfo=UTC), unit)


def _unit(value: Any) -> str:
    if value.key in ("timetostr", "tochar"):
        letters = re.sub("strict|[-/%]", "", value.text("format").lower())
        return UNITS[letters] if letters.startswith("y") and letters in UNITS else "text"
    unit = value.args.get("unit")
    name = str(unit.name).lower().removesuffix("s") if unit else ""
    return "week" if name in ("isoweek", "monday") else UNITS.get(name, name)


def _truncated(at: datetime, unit: str) -> Moment | None:
    if unit in MONTHS:
        return Moment(_midnight(at).replace(month=at.month - (at.month - 1) % MONTHS[unit], day=1), unit)
    starts = {
        "hour": at.replace(minute=0, second=0, microsecond=0),
        "day": _midnight(at),
        "week": _midnight(at) - timedelta(days=at.weekday()),
        "sunday": _midnight(at) - timedelta(days=at.isoweekday() % 7),
    }
    return Moment(starts[unit], unit) if unit in starts else None


def _moved(at: datetime, count: int, unit: str) -> datetime:
    if unit in SECONDS:
        return at + timedelta(seconds=count * SECONDS[unit])
    if unit not in MONTHS:
        raise ValueError(unit)
    year, month = divmod(at.year * 12 + at.month - 1 + count * MONTHS[unit], 12)
    return at.replace(year=year, month=month + 1, day=min(at.day, monthrange(year, month + 1)[1]))


def _midnight(at: datetime) -> datetime:
    return at.replace(hour=0, minute=0, second=0, microsecond=0)
