"""The dates that a run's SQL reads of each table, and those that it writes. Where in doubt, none."""

import re
from calendar import monthrange
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from lineage.facts import DataInterval
from lineage.graph.sql_conditions import conditions_of, parts_of, simplify
from lineage.graph.sql_inputs import dotted, statements_in, tables_in
from lineage.timestamps import EARLIEST, LATEST, TICK

# Each runs from its start to just before its end.
Spans = list[DataInterval]

ALWAYS = DataInterval(EARLIEST, LATEST)
# A bound further from the logical date than this is a constant, such as the end of time.
FURTHEST = timedelta(days=100)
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
MIRRORED = {"eq": "eq", "gt": "lt", "gte": "lte", "lt": "gt", "lte": "gte"}

_DATE = re.compile(r"(?:19|20)\d\d(?:-\d\d(?:-\d\d(?:[T ]\d\d:\d\d.*)?)?|[01]\d[0-3]\d)")
_AMOUNT = re.compile(r"(-?\d{1,6}) ?([a-z]*)")


@dataclass
class Dates:
    """Tables go by their dotted names. No spans means that the dates are not known."""

    read: dict[str, Spans] = field(default_factory=dict)
    deleted: dict[str, Spans] = field(default_factory=dict)
    # The dates of the rows that it makes: those that it puts on them, or else those that they had.
    written: Spans = field(default_factory=list)


class Moment(NamedTuple):
    """A time, and the unit that it stands for: a date stands for its whole day."""

    at: datetime
    unit: str | None

    @property
    def span(self) -> DataInterval:
        return DataInterval(self.at, _moved(self.at, 1, self.unit) if self.unit else self.at + TICK)


class Filter(NamedTuple):
    """One of the conditions that a query's rows all meet, and the name that it has for the table."""

    condition: Any
    alias: str


@lru_cache(maxsize=2048)
def dates_in(text: str, dialect: str, logical_date: datetime) -> Dates:
    dates = Dates()
    try:
        for statement in statements_in(text, dialect):
            simplify(statement, _moment)
            read: Spans = []
            for table in tables_in(statement):
                if table.parent_select:
                    spans = list(_read(table, [], logical_date, ()))
                    dates.read.setdefault(dotted(table), []).extend(spans)
                    read += spans
                elif statement.key == "delete" and table is statement.this:
                    spans = _allowed(_filters(statement, table), logical_date)
                    dates.deleted.setdefault(dotted(table), []).extend(spans)
            dates.written += _written_by(statement, read, logical_date)
    except (ValueError, OverflowError, RecursionError, AttributeError):
        # The parser lets some calls pass without their arguments.
        return Dates()
    return dates


def _read(
    source: Any, filters: list[Filter], near: datetime, path: tuple[int, ...]
) -> Iterator[DataInterval]:
    """Follows a table out through subqueries and CTEs, for as long as their filters narrow what it gives."""
    from sqlglot import exp

    select = source.parent_select
    filters = [*filters, *_filters(select, source)]
    spans = _allowed(filters, near)
    is_summed = any(column.find(exp.AggFunc) for column in select.expressions)
    # A sum by date keeps each date apart.
    dated = {bound[0].name.lower() for condition, _ in filters if (bound := _bound(condition))}
    is_by_date = any(column.key == "column" and column.name.lower() in dated for column in select.expressions)
    is_final = (spans and (select.find(exp.Window) or (is_summed and not is_by_date))) or id(select) in path
    readers = [] if is_final else _readers(select)
    for reader in readers:
        yield from _read(reader, filters, near, (*path, id(select)))
    if not readers:
        yield from spans


def _readers(select: Any) -> list[Any]:
    """Where the query stands in the FROM of another."""
    from sqlglot import exp

    outer = select.parent
    while isinstance(outer, exp.SetOperation):
        outer = outer.parent
    found: list[Any] = [outer] if isinstance(outer, exp.Subquery) else []
    if isinstance(outer, exp.CTE):
        found = [table for table in tables_in(select.root()) if dotted(table).lower() == outer.alias.lower()]
    return [node for node in found if isinstance(node.parent, exp.From | exp.Join) and node.parent_select]


def _filters(query: Any, source: Any) -> list[Filter]:
    return [Filter(condition, source.alias_or_name.lower()) for condition in conditions_of(query)]


def _allowed(filters: list[Filter], near: datetime) -> Spans:
    """Of the column that is most likely the table's date: one with two bounds, and then with the latest."""
    from sqlglot import exp

    by_column: dict[tuple[str, str], Spans] = {}
    unread = []
    for condition, alias in filters:
        if bound := _bound(condition):
            key = _key(bound[0], alias)
            by_column[key] = _common(by_column.get(key, [ALWAYS]), bound[1])
        else:
            unread.append(Filter(condition, alias))
    for condition, alias in unread:
        if condition.key == "eq" and condition.this.key == condition.expression.key == "column":
            keys = _key(condition.this, alias), _key(condition.expression, alias)
            by_column |= dict.fromkeys(keys, _common(*(by_column.get(key, [ALWAYS]) for key in keys)))
    # A condition that was not understood may hold the other bound.
    doubted = {
        _key(column, alias)
        for condition, alias in unread
        if condition.key not in ("not", "is")
        for column in condition.find_all(exp.Column)
    }
    has_other_dates = any(_has_date(condition) for condition, _ in unread)
    # One that equals a date in some unknown way is more likely to be the table's date than any range.
    equated = {
        key
        for condition, alias in unread
        if condition.key == "eq" and (_moment(condition.this) or _moment(condition.expression))
        for column in condition.find_all(exp.Column)
        if not (key := _key(column, alias))[0]
    }
    ranked = []
    for key, spans in by_column.items():
        if key[0] or not spans or (equated and key not in equated):
            continue
        start, end = min(span.start for span in spans), max(span.end for span in spans)
        has_end = end < near + FURTHEST
        is_closed = has_end and start > EARLIEST
        is_near = abs((end if has_end else start) - near) < FURTHEST
        if is_closed or (is_near and key not in doubted and not has_other_dates):
            ranked.append((is_closed, start, spans))
    return max(ranked)[2] if ranked else []


def _key(column: Any, alias: str) -> tuple[str, str]:
    """Its table, which is empty for the one in question, and its name."""
    table = column.table.lower()
    return "" if table == alias else table, column.name.lower()


def _bound(condition: Any) -> tuple[Any, Spans] | None:
    """The column that the condition holds to some dates, and those dates."""
    kind, side = condition.key, condition.this
    if kind == "or":
        bounds = [bound for part in parts_of(condition, "or") if (bound := _bound(part))]
        is_whole = len(bounds) == len(parts_of(condition, "or")) and len({bound[0] for bound in bounds}) == 1
        return (bounds[0][0], [span for _, spans in bounds for span in spans]) if is_whole else None
    if kind == "and":
        bounds = [bound for part in parts_of(condition, "and") if (bound := _bound(part))]
        is_pair = len(bounds) == 2 and bounds[0][0] == bounds[1][0]
        return (bounds[0][0], _common(bounds[0][1], bounds[1][1])) if is_pair else None
    if kind == "between":
        values = [condition.args["low"], condition.args["high"]]
    elif kind == "in":
        values = condition.expressions
    elif kind in MIRRORED and _moment(side):
        kind, side, values = MIRRORED[kind], condition.expression, [side]
    elif kind in MIRRORED:
        values = [condition.expression]
    else:
        return None
    moments = [moment for value in values if (moment := _moment(value))]
    solved = _solved(side, moments) if moments and len(moments) == len(values) else None
    if solved is None:
        return None
    side, spans = solved
    first, last = spans[0], spans[-1]
    ranges = {
        "between": DataInterval(first.start, last.end),
        "gte": DataInterval(first.start, LATEST),
        "gt": DataInterval(first.end, LATEST),
        "lte": DataInterval(EARLIEST, first.end),
        "lt": DataInterval(EARLIEST, first.start),
    }
    return side, [ranges[kind]] if kind in ranges else spans


def _solved(side: Any, moments: list[Moment]) -> tuple[Any, Spans] | None:
    """The column in an expression, and its dates for each of the expression's values."""
    unit = None
    while side.key in CONVERSIONS | TRUNCATIONS | ADDITIONS | SUBTRACTIONS | {"attimezone"}:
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


def _common(these: Spans, those: Spans) -> Spans:
    shared = (DataInterval(max(a.start, b.start), min(a.end, b.end)) for a in these for b in those)
    return [span for span in shared if span.start < span.end]


def _written_by(statement: Any, read: Spans, near: datetime) -> Spans:
    from sqlglot import exp

    values = [column for select in statement.find_all(exp.Select) for column in select.expressions]
    values += [pair for part in statement.find_all(exp.Partition) for pair in part.expressions]
    # Of several dates on a row, such as its month and its day, an upsert goes by those in its key.
    values = [value for value in _key_values(statement) if _moment(value)] or values
    moments = (_moment(value.expression if value.key == "eq" else value) for value in values)
    if stamps := [moment.span for moment in moments if moment and abs(moment.at - near) < FURTHEST]:
        return stamps
    if any(_has_date(value) or value.find(exp.Max, exp.Min) for value in values):
        # It may date its rows by that.
        return []
    outermost = statement.find(exp.Select)
    source = outermost and outermost.args.get("from_")
    return (_allowed(_filters(outermost, source.this), near) if source else []) or read


def _key_values(statement: Any) -> list[Any]:
    from sqlglot import exp

    conflict = statement.args.get("conflict")
    keys = conflict.args.get("conflict_keys") if conflict else [statement.args.get("on")]
    names = {name.name.lower() for key in keys or () if key for name in key.find_all(exp.Identifier)}
    select = statement.find(exp.Select)
    values = select.expressions if select else []
    listed = statement.this.expressions if isinstance(statement.this, exp.Schema) else values
    return [value for name, value in zip(listed, values, strict=False) if name.alias_or_name.lower() in names]


def _has_date(value: Any) -> bool:
    return any(node.key == "literal" and _DATE.fullmatch(node.name) for node in value.walk())


def _moment(value: Any) -> Moment | None:
    """The value of an expression that is made of a date and constants."""
    if value.key == "literal":
        return _literal(value.name) if _DATE.fullmatch(value.name) else None
    if value.key == "dpipe" and value.this.key == value.expression.key == "literal":
        text = value.this.name + value.expression.name
        return _literal(text) if _DATE.fullmatch(text) else None
    is_known = value.key in CONVERSIONS | TRUNCATIONS | ADDITIONS | SUBTRACTIONS
    inner = _moment(value.this) if is_known and value.this else None
    if inner is None:
        return None
    if value.key in CONVERSIONS:
        is_date = value.key in ("date", "tsordstodate") or (value.key == "cast" and value.to.is_type("date"))
        return _truncated(inner.at, "day") if is_date else inner
    if value.key in TRUNCATIONS:
        return _truncated(inner.at, _unit(value))
    step = _step(value)
    return _stepped(inner, *step) if step else None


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
