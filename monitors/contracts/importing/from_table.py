"""Drafts a table from the warehouse's catalog, and from one look at its rows."""

import re
from contextlib import closing
from datetime import datetime

from monitors.checks.aliasing import source_sql
from monitors.contracts.importing.draft import TableDraft, types_of
from monitors.starter.inspection import suggest, time_columns
from monitors.warehouses.engine import UnreachableError, WarehouseError
from monitors.warehouses.registry import WarehouseConfig, table_parts
from monitors.warehouses.session import Session, Table
from sql.errors import InputError, StoreUnavailableError

# Engines limit the length of a select list.
COLUMNS_PER_QUERY = 400
# Any column of a small table may be unique by chance, so only these are asked.
_KEY_NAME = re.compile(r"(^|_)(id|key|uuid|guid|pk|sk)$", re.IGNORECASE)
_COMPARABLE = ("string", "integer", "number")


def draft_from_table(
    name: str, warehouse_name: str, warehouse: WarehouseConfig, now: datetime, *, scan: bool
) -> TableDraft:
    with closing(Session(warehouse_name, warehouse)) as session:
        try:
            table = session.table(name)
            draft = TableDraft({"name": table_parts(name)[-1], "physicalName": name})
            draft.entry["properties"] = [{"name": each.name} | types_of(each.type) for each in table.columns]
            if scan:
                _add_rules(draft, session, table)
                _add_latency(draft, session, table, now)
        except UnreachableError as error:
            raise StoreUnavailableError(f"Nothing was drafted: {error}") from None
        except WarehouseError as error:
            raise InputError(f"Nothing was drafted: {error}") from None
    return draft


def _add_rules(draft: TableDraft, session: Session, table: Table) -> None:
    total, columns = 0, draft.entry["properties"]
    for start in range(0, len(columns), COLUMNS_PER_QUERY):
        batch = columns[start : start + COLUMNS_PER_QUERY]
        asked = [(each, "required", f"count({session.quote(each['name'])})") for each in batch] + [
            (each, "unique", f"count(DISTINCT {session.quote(each['name'])})")
            for each in batch
            if _KEY_NAME.search(each["name"])
            and (each["logicalType"] in _COMPARABLE or str(each["physicalType"]).lower() == "uuid")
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
        "Keep those that are promised."
    )


def _add_latency(draft: TableDraft, session: Session, table: Table, now: datetime) -> None:
    if not (columns := time_columns(table.columns)):
        return
    found = suggest(session, table.name, columns, now)
    verb = "is a guess" if found.max_age_days else "is not stated"
    draft.notes.append(f"The latency of {table.name}, by {columns[0]}, {verb}. {found.evidence}")
    if found.max_age_days:
        element = f"{draft.name}.{columns[0]}"
        draft.slas.append(
            {"property": "latency", "value": found.max_age_days, "unit": "d", "element": element}
        )
