"""The rows that break a rule, as values that JSON can hold."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import isfinite
from typing import Any

from lineage.graph.sql_inputs import parse_query
from lineage.producers.event import prose
from lineage.redaction import redact
from lineage.text import storable
from monitors.checks.masking import masked_row
from monitors.checks.target import Target
from monitors.warehouses.engine import TableColumn, WarehouseError, family_of
from monitors.warehouses.quoting import spelled_like
from monitors.warehouses.registry import table_parts

MOST_SAMPLED_COLUMNS = 100
MOST_SAMPLED_CHARACTERS = 200
# In `sample_columns`.
EVERY_COLUMN = "*"

Row = dict[str, Any]


@dataclass(frozen=True)
class Sample:
    rows: list[Row] | None = None
    # What the rows show, for the end of the result's message.
    note: str = ""


def sampled_columns(target: Target, read: Iterable[str]) -> list[TableColumn]:
    """The key, the time column, those that the check reads and those asked for, in the table's order."""
    columns = target.table.columns
    names = [column.name for column in columns]
    wanted = [
        *target.session.primary_key(target.table),
        target.time_column or "",
        *read,
        *target.sample_columns,
    ]
    wanted += columns_in(target, target.fragment(target.where)) if target.where else []
    wanted += names[:MOST_SAMPLED_COLUMNS] if EVERY_COLUMN in target.sample_columns else []
    found = {spelled_like(name, names) for name in wanted}
    return [column for column in columns if column.name in found]


def columns_in(target: Target, condition: str) -> list[str]:
    """The names in a condition that may be columns of the table. A subquery's are those of its own table."""
    import sqlglot
    from sqlglot import TokenType, exp

    dialect = target.session.engine.dialect
    try:
        tree = parse_query(condition, dialect)
    except (sqlglot.errors.SqlglotError, RecursionError):
        kinds = (TokenType.VAR, TokenType.IDENTIFIER)
        return [token.text for token in sqlglot.tokenize(condition, dialect) if token.token_type in kinds]
    own_names = {table_parts(name)[-1].lower() for name in (target.table.name, target.qualifier)}
    names = []
    for column in tree.find_all(exp.Column):
        if column.table.lower() in own_names:
            names.append(column.name)
        elif not column.find_ancestor(exp.Select):
            # The first part of `address.city` is the column.
            names.append(column.parts[0].name)
    return names


def sample_rows(
    target: Target, columns: Sequence[TableColumn], condition: str, size: int, order: str = ""
) -> list[Row]:
    """Not yet masked. A sample that cannot be had must not turn a failure into an error."""
    with suppress(WarehouseError):
        if size and columns:
            return _rows(target, columns, condition, f"{order} LIMIT {size}", _short)
    return []


def whole_rows(target: Target, condition: str, limit: int) -> list[Row]:
    rows = _rows(target, target.table.columns, condition, f"LIMIT {limit:d}", _whole)
    return [masked_row(row, target.masked) for row in rows]


def _rows(
    target: Target, columns: Sequence[TableColumn], condition: str, rest: str, as_text: Callable[[Any], str]
) -> list[Row]:
    plain = [target.session.quote(column.name) for column in columns]
    try:
        rows = target.select(", ".join(plain), condition, rest=rest)
    except WarehouseError as error:
        # Drivers refuse some of the very values that rules find, such as the year 58,000. Other kinds of
        # value are left alone, since some engines cannot cast a boolean or an array to text.
        cast = [
            target.session.engine.as_text(sql) if family_of(column.type) in ("time", None) else sql
            for column, sql in zip(columns, plain, strict=True)
        ]
        if cast == plain:
            raise
        try:
            rows = target.select(", ".join(cast), condition, rest=rest)
        except WarehouseError:
            raise error from error.__cause__
    names = [column.name for column in columns]
    return [
        {name: cell if _is_json(cell) else as_text(cell) for name, cell in zip(names, row, strict=True)}
        for row in rows
    ]


def _is_json(value: Any) -> bool:
    return value is None or isinstance(value, int) or (isinstance(value, float) and isfinite(value))


def _short(value: Any) -> str:
    return prose(value, MOST_SAMPLED_CHARACTERS) or ""


def _whole(value: Any) -> str:
    if isinstance(value, bytes | bytearray | memoryview):
        return f"\\x{value.hex()}"
    if isinstance(value, dict | list):
        with suppress(TypeError):
            value = json.dumps(value, default=str, ensure_ascii=False)
    return storable(redact(str(value)))
