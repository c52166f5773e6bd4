"""Drafts a table from the warehouse's catalog and its rows: its columns, its keys and how often it loads."""

import re
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

from lineage.timestamps import DAY, as_datetime
from monitors.checks.periods import TimeColumn
from monitors.checks.templates import source_sql
from monitors.contracts.importers.draft import TableDraft, types_of
from monitors.warehouses.engine import TableColumn, TimeKind, UnreachableError, WarehouseError
from monitors.warehouses.registry import WarehouseConfig, table_parts
from monitors.warehouses.session import Session, Table
from sql.errors import InputError, StoreUnavailableError

# Engines limit the length of a select list.
COLUMNS_PER_QUERY = 400
# Any column of a small table may be unique by chance, so only these are asked.
_KEY_NAME = re.compile(r"(^|_)(id|key|uuid|guid|pk|sk)$", re.IGNORECASE)
_COMPARABLE = ("string", "integer", "number")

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


def draft_from_table(
    name: str, warehouse_name: str, warehouse: WarehouseConfig, now: datetime, *, scan: bool
) -> TableDraft:
    with closing(Session(warehouse_name, warehouse)) as session:
        try:
            table = session.table(name)
            draft = TableDraft({"name": table_parts(name)[-1], "physicalName": name})
            draft.entry["properties"] = [
                {"name": column.name} | types_of(column.type) for column in table.columns
            ]
            if scan:
                _add_rules(draft, session, table)
                _add_latency(draft, session, table, now)
        except UnreachableError as error:
            raise StoreUnavailableError(f"Nothing was drafted: {error}") from None
        except WarehouseError as error:
            raise InputError(f"Nothing was drafted: {error}") from None
    return draft


def time_columns(columns: list[TableColumn]) -> list[str]:
    # SQLite keeps times as text, so there the name has to tell.
    names = [
        column.name
        for column in columns
        if _TIME_TYPE.match(column.type)
        or (column.type in ("TEXT", "") and _TIME_NAME.search(column.name.lower()))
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
        return Suggestion(table, columns, None, f"{evidence}, too few to set a limit by.")
    longest, lag = max((later - day).days for day, later in pairwise(days)), (now.date() - days[-1]).days
    if lag > longest + 2:
        return Suggestion(table, columns, None, f"{evidence}, but none since {days[-1]}. Is it stale?")
    # One look cannot tell the hour of the load, only that the newest day was there by the end of today.
    weekdays = {day.weekday() for day in days}
    settle = 1 + sum((days[-1] + timedelta(days=n)).weekday() in weekdays for n in range(1, lag))
    # A date counts to the end of its day, but a batch may stamp its rows with the start.
    max_age = longest + settle + (kind is not TimeKind.DATE and lag > 0)
    return Suggestion(table, columns, max_age, f"{evidence}, at most {longest}d apart.", settle)


def _add_rules(draft: TableDraft, session: Session, table: Table) -> None:
    total, columns = 0, draft.entry["properties"]
    for start in range(0, len(columns), COLUMNS_PER_QUERY):
        batch = columns[start : start + COLUMNS_PER_QUERY]
        asked = [(column, "required", f"count({session.quote(column['name'])})") for column in batch] + [
            (column, "unique", f"count(DISTINCT {session.quote(column['name'])})")
            for column in batch
            if _KEY_NAME.search(column["name"])
            and (column["logicalType"] in _COMPARABLE or str(column["physicalType"]).lower() == "uuid")
        ]
        ((total, *counts),) = session.rows(
            f"SELECT count(*), {', '.join(sql for _, _, sql in asked)} FROM {source_sql(session, table)}"
        )
        for (column, flag, _), count in zip(asked, counts, strict=True):
            if count == total > (flag == "unique"):
                column[flag] = True
    if not total:
        draft.notes.append(f"{table.name} is empty, so only its columns are stated.")
        return
    draft.entry["quality"] = [{"type": "library", "metric": "rowCount", "mustBeGreaterThan": 0}]
    draft.notes.append(
        f"`required` and `unique` are what the {total:,} rows of {table.name} happen to meet. "
        "Keep those that must always hold."
    )


def _add_latency(draft: TableDraft, session: Session, table: Table, now: datetime) -> None:
    if not (columns := time_columns(table.columns)):
        return
    found = suggest(session, table.name, columns, now)
    verb = "is an estimate" if found.max_age_days else "is not stated"
    draft.notes.append(f"The latency of {table.name}, by {columns[0]}, {verb}. {found.evidence}")
    if found.max_age_days:
        draft.add_latency(found.max_age_days, "d", columns[0])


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
