"""Finds the tables worth checking, each one's time column, and how often it gets rows."""

import re
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

from pydantic import SecretStr, ValidationError

from lineage.timestamps import DAY, as_datetime
from monitors.checks.aliasing import source_sql
from monitors.checks.time_column import TimeColumn
from monitors.validation.wording import reason_of
from monitors.warehouses.engine import CatalogEntry, Column, TimeKind, WarehouseError
from monitors.warehouses.registry import WarehouseConfig
from monitors.warehouses.session import Session
from monitors.watching.scope import table_name
from sql.errors import InputError

TIMEOUT = timedelta(seconds=20)
DAYS_READ, DAYS_NEEDED = 35, 10

_TIME_TYPE = re.compile(r"(date|timestamp)(?!.*(range|\[))", re.IGNORECASE)
_TIME_NAME = re.compile(r"(_at|_on|(^|_)(ts|dt|date|day|time|timestamp))$")
# Such times say nothing of when a row arrived, or lie in the future.
_UNFIT = re.compile(
    r"birth|dob|expir|delet|cancel|refund|(^|_)(due|until|to|end|ends|next|valid)(_|$)|schedul"
)
# Business time is best. A load time hides a stale source, and an update time moves rows between days.
_RANKS = (
    (re.compile(r"updat|modif|chang|last"), 4),
    (re.compile(r"^_|load|ingest|sync|etl|insert|extract"), 3),
    (re.compile(r"event|occur|order|transact|^(ts|timestamp|date|day)$"), 0),
    (re.compile(r"creat"), 1),
)


@dataclass(frozen=True)
class Suggestion:
    table: str
    # The best first.
    time_columns: list[str]
    # None where its rows give no ground for a check.
    max_age_days: int | None
    evidence: str
    settle_days: int = 1


@dataclass(frozen=True)
class Inspection:
    tables: list[CatalogEntry]
    suggestions: list[Suggestion]


def warehouse_at(url: str) -> WarehouseConfig:
    try:
        return WarehouseConfig(url=SecretStr(url), timeout=TIMEOUT)
    except ValidationError as error:
        raise InputError(reason_of(error.errors()[0])) from None


def inspect(warehouse: WarehouseConfig, limit: int, now: datetime) -> Inspection:
    with closing(Session("given", warehouse)) as session:
        try:
            tables = session.catalog()
        except WarehouseError as error:
            raise InputError(f"Nothing was written: {error}") from None
        largest = sorted(tables, key=lambda each: (-(each.row_count or 0), each.parts))
        dated = [(each, columns) for each in largest if (columns := time_columns(each.columns))][:limit]
        suggestions = [
            suggest(session, table_name(warehouse, each.parts), columns, now) for each, columns in dated
        ]
    return Inspection(tables, suggestions)


def time_columns(columns: list[Column]) -> list[str]:
    # SQLite keeps times as text, so there the name has to tell.
    names = [
        each.name
        for each in columns
        if _TIME_TYPE.match(each.type) or (each.type in ("TEXT", "") and _TIME_NAME.search(each.name.lower()))
    ]
    return sorted(
        (name for name in names if not _UNFIT.search(name.lower())),
        key=lambda name: next((rank for pattern, rank in _RANKS if pattern.search(name.lower())), 2),
    )


def suggest(session: Session, table: str, columns: list[str], now: datetime) -> Suggestion:
    try:
        kind, days = _days_with_rows(session, table, columns[0], now)
    except WarehouseError as error:
        return Suggestion(table, columns, None, f"It could not be read: {error}")
    evidence = f"It has rows for {len(days)} of the last {DAYS_READ} days"
    if len(days) < DAYS_NEEDED:
        return Suggestion(table, columns, None, f"{evidence}, too few to judge it by.")
    longest, lag = max((later - day).days for day, later in pairwise(days)), (now.date() - days[-1]).days
    if lag > longest + 2:
        return Suggestion(table, columns, None, f"{evidence}, but none since {days[-1]}. Is it stale?")
    # One look cannot tell the hour of the load, only that the newest day was there by the end of today.
    weekdays = {day.weekday() for day in days}
    settle = 1 + sum((days[-1] + timedelta(days=n)).weekday() in weekdays for n in range(1, lag))
    # A date counts to the end of its day, but a batch may stamp its rows with the start.
    max_age = longest + settle + (kind is not TimeKind.DATE and lag > 0)
    return Suggestion(table, columns, max_age, f"{evidence}, at most {longest}d apart.", settle)


def _days_with_rows(
    session: Session, name: str, column_name: str, now: datetime
) -> tuple[TimeKind, list[date]]:
    table = session.table(name)
    column = TimeColumn.of(session, table, column_name, ZoneInfo("UTC"), binds=False)
    end = datetime.combine(now.date(), time(), UTC) + DAY
    rows = session.rows(
        f"SELECT DISTINCT {column.truncated('day')} FROM {source_sql(session, table)} "
        f"WHERE {column.within(end - DAYS_READ * DAY, end)}"
    )
    return column.kind, sorted(as_datetime(value).date() for (value,) in rows)
