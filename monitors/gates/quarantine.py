"""Copies of failing rows, which stay open until a person resolves them."""

import json
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator
from sqlalchemy import ColumnElement, Connection, delete, func, select, update

from lineage.text import storable
from monitors.gates.answers import Gate
from monitors.gates.queue import find_gate
from monitors.gates.request import Asked, Word
from sql.errors import AmbiguousError, NotFoundError
from sql.schema.gates import quarantined_rows
from sql.upserts import insert_new

RowNumber = Annotated[int, Field(ge=0, lt=2**63)]

_row = quarantined_rows.c
_IS_OPEN = _row.resolved_at.is_(None)


class Selection(Asked):
    # The published table, or the last steps of its name.
    dataset: Word | None = None
    check: Word | None = None
    contract: Word | None = None


class RowFilter(Selection):
    state: Literal["open", "resolved", "all"] = "open"
    limit: Annotated[int, Field(ge=1, le=1000)] = 100
    before: RowNumber | None = None


class Resolution(Selection):
    ids: Annotated[list[RowNumber], Field(max_length=10_000)] = []
    by: Word | None = None
    note: Annotated[str, Field(max_length=10_000)] | None = None

    @model_validator(mode="after")
    def _names_rows(self) -> Self:
        if not (self.ids or self.dataset or self.contract):
            raise ValueError("say which rows: give their ids, a dataset or a contract")
        return self


@dataclass(frozen=True)
class QuarantinedRow:
    id: int
    dataset: str
    table: str | None
    contract: str | None
    check: str
    row: dict[str, Any]
    state: Literal["open", "resolved"]
    quarantined_at: datetime
    gate_id: str
    dag_id: str | None
    run_id: str | None
    task_id: str | None
    log_url: str | None
    resolved_at: datetime | None
    resolved_by: str | None
    note: str | None


@dataclass(frozen=True)
class RowPage:
    rows: list[QuarantinedRow]
    total: int
    # The `before` of the next page.
    next: int | None


@dataclass(frozen=True)
class RowCount:
    dataset: str
    check: str
    contract: str | None
    open: int
    resolved: int


@dataclass(frozen=True)
class Resolved:
    resolved: int


@dataclass(frozen=True)
class Reopened:
    reopened: int


def replace_copies(
    connection: Connection, result_id: int, rows: list[dict[str, Any]], origin: dict[str, Any], key: list[str]
) -> None:
    """Rows that a person has resolved stay as they are, and are not copied a second time.

    A row is known by the columns in `key`, or without any, by all of its values.
    """

    def identity(body: str) -> str:
        row = {name.lower(): value for name, value in json.loads(body).items()}
        is_keyed = key and all(name.lower() in row for name in key)
        return json.dumps([row[name.lower()] for name in key]) if is_keyed else body

    of_result = _row.result_id == result_id
    connection.execute(delete(quarantined_rows).where(of_result, _IS_OPEN))
    resolved, copies = Counter(map(identity, connection.scalars(select(_row.body).where(of_result)))), []
    for body in (json.dumps(row, default=str) for row in rows):
        resolved[known_as := identity(body)] -= 1
        if resolved[known_as] < 0:
            copies.append(origin | {"result_id": result_id, "body": body})
    insert_new(connection, quarantined_rows, copies)


def list_rows(connection: Connection, wanted: RowFilter) -> RowPage:
    """Newest first."""
    states = {"open": [_IS_OPEN], "resolved": [~_IS_OPEN], "all": []}
    matching = [*_conditions(connection, wanted), *states[wanted.state]]
    total = connection.scalar(select(func.count()).select_from(quarantined_rows).where(*matching)) or 0
    query = select(quarantined_rows).where(*matching).order_by(_row.id.desc()).limit(wanted.limit + 1)
    found = connection.execute(query if wanted.before is None else query.where(_row.id < wanted.before)).all()
    page = found[: wanted.limit]
    gates = {gate_id: find_gate(connection, gate_id) for gate_id in {row.gate_id for row in page}}
    rows = [_from_row(row, gates[row.gate_id]) for row in page]
    return RowPage(rows, total, rows[-1].id if len(found) > len(page) else None)


def count_rows(connection: Connection) -> list[RowCount]:
    names = _row.dataset, _row.check_name, _row.contract
    query = select(*names, func.count(), func.count(_row.resolved_at)).group_by(*names).order_by(*names)
    return [
        RowCount(dataset, check, contract, total - resolved, resolved)
        for dataset, check, contract, total, resolved in connection.execute(query)
    ]


def resolve(connection: Connection, asked: Resolution, now: datetime) -> Resolved:
    """A row that is resolved already keeps its first resolution."""
    done = {"resolved_at": now, "resolved_by": asked.by, "note": storable(asked.note or "") or None}
    change = update(quarantined_rows).where(*_chosen(connection, asked), _IS_OPEN).values(done)
    return Resolved(connection.execute(change).rowcount)


def reopen(connection: Connection, asked: Resolution) -> Reopened:
    undone = dict.fromkeys(("resolved_at", "resolved_by", "note"))
    change = update(quarantined_rows).where(*_chosen(connection, asked), ~_IS_OPEN).values(undone)
    return Reopened(connection.execute(change).rowcount)


def _chosen(connection: Connection, asked: Resolution) -> list[ColumnElement[bool]]:
    conditions = _conditions(connection, asked)
    if not asked.ids:
        return conditions
    named = _row.id.in_(asked.ids)
    if missing := sorted(set(asked.ids) - set(connection.scalars(select(_row.id).where(named)))):
        raise NotFoundError(
            f"There is no quarantined row {', '.join(map(str, missing[:10]))}, so nothing was changed. "
            "A retry may have replaced it; list the rows again."
        )
    return [*conditions, named]


def _conditions(connection: Connection, wanted: Selection) -> list[ColumnElement[bool]]:
    dataset = wanted.dataset and _dataset_meant(connection, wanted.dataset)
    pairs = (_row.dataset, dataset), (_row.check_name, wanted.check), (_row.contract, wanted.contract)
    return [column == value for column, value in pairs if value]


def _dataset_meant(connection: Connection, text: str) -> str:
    known = set(connection.scalars(select(_row.dataset).distinct()))
    found = sorted(table for table in known if f".{table}".lower().endswith(f".{text.lower()}"))
    if text in known or not found:
        return text
    if found[1:]:
        raise AmbiguousError(f"{text!r} matches several tables. Choose from: {', '.join(found[:20])}")
    return str(found[0])


def _from_row(row: Any, gate: Gate) -> QuarantinedRow:
    run = gate.run
    return QuarantinedRow(
        id=row.id,
        dataset=row.dataset,
        table=gate.table,
        contract=row.contract,
        check=row.check_name,
        row=json.loads(row.body),
        state="resolved" if row.resolved_at else "open",
        quarantined_at=row.quarantined_at,
        gate_id=row.gate_id,
        dag_id=run.dag_id if run else None,
        run_id=run.run_id if run else None,
        task_id=run.task_id if run else None,
        log_url=run.log_url if run else None,
        resolved_at=row.resolved_at,
        resolved_by=row.resolved_by,
        note=row.note,
    )
