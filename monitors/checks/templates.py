"""Fills the holes in a check's SQL. A value is bound or becomes one literal, and a name is quoted."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from math import isfinite
from typing import TYPE_CHECKING

from monitors.checks.families import family_of
from monitors.checks.parameters import Parameter
from monitors.warehouses.engine import Column, TimeKind, WarehouseError
from monitors.warehouses.quoting import quote_text, quote_value
from monitors.warehouses.registry import table_parts

if TYPE_CHECKING:
    from monitors.checks.target import Target

# Also takes in Jinja's filters and calls, so that they are refused and not compared as text.
PARAMETER = re.compile(r"\{\{\s*(?P<parameter>[A-Za-z_]\w*(?:\s*[.|(\[+-][^{}]{0,200}?)?)\s*\}\}")
TABLE = re.compile(r"\$?\{(?P<table>object|table)\}")
COLUMN = re.compile(r"\$?\{(?P<column>property|column)\}")
HOLE = re.compile("|".join(each.pattern for each in (PARAMETER, TABLE, COLUMN)))
_MARK = re.compile(r"hopwatch_hole_(\d+)_")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_COMPARISON = re.compile(r"""(?<![\w."`:])(\w+|"[^"]+"|`[^`]+`)\s*(<=|>=|<>|!=|=|<|>)\s*\Z""")


def filled(sql: str, target: "Target", column: str | None = None) -> str:
    """By the engine's own tokens, so that a hole inside quotes or a comment cannot end them."""
    holes: list[re.Match[str]] = []

    def mark(hole: re.Match[str]) -> str:
        holes.append(hole)
        return f"hopwatch_hole_{len(holes) - 1}_"

    marked = HOLE.sub(mark, sql)
    if not holes:
        return sql
    import sqlglot

    def hole_at(found: re.Match[str]) -> re.Match[str]:
        return holes[int(found[1])]

    dialect, done, position = target.session.engine.dialect, "", 0
    for token in sqlglot.tokenize(marked, dialect):
        if not (first := _MARK.search(token.text)):
            continue
        done, position = done + marked[position : token.start], token.end + 1
        hole, kind, is_whole = hole_at(first), token.token_type.name, first[0] == token.text
        if kind == "STRING":
            text = _MARK.sub(lambda each: _as_text(hole_at(each), target, column), token.text)
            value = _value(hole, target) if is_whole and hole["parameter"] else None
            compared = _compared_time(done, value, target) if isinstance(value, datetime) else None
            literal = quote_text(text, dialect)
            done = compared or done + (
                target.session.bind(text, literal) if _compared(done, target) else literal
            )
        elif is_whole and kind == "VAR" and hole["parameter"]:
            done = _with_literal(done, _value(hole, target), target)
        elif is_whole and hole["table"]:
            is_qualified = done.rstrip().endswith(".")
            done += target.session.quote(_as_text(hole, target, None)) if is_qualified else target.table.sql
        elif is_whole and hole["column"]:
            done += target.session.quote(_as_text(hole, target, column))
        else:
            raise WarehouseError(f"{hole[0]} must stand alone or inside plain quotes, not in a name")
    return done + marked[position:]


def _value(hole: re.Match[str], target: "Target") -> Parameter:
    name = hole["parameter"]
    if name not in target.parameters:
        raise WarehouseError(
            f"{hole[0]} has no value; give one as a parameter (known: {', '.join(sorted(target.parameters))})"
        )
    value = target.parameters[name]
    if isinstance(value, float) and not isfinite(value):
        raise WarehouseError(f"the parameter {name} is not a finite number")
    if isinstance(value, datetime):
        return value.astimezone(target.zone) if value.tzinfo else value.replace(tzinfo=target.zone)
    return value


def _as_text(hole: re.Match[str], target: "Target", column: str | None) -> str:
    if hole["table"]:
        return table_parts(target.table.name)[-1]
    if hole["column"]:
        if column is None:
            raise WarehouseError(f"{hole[0]} stands for the check's column, and it has none")
        return target.table.column(column).name
    value = _value(hole, target)
    return value.isoformat() if isinstance(value, date) else "" if value is None else str(value)


def _with_literal(before: str, value: Parameter, target: "Target") -> str:
    engine = target.session.engine
    if isinstance(value, datetime):
        instant = engine.time_literal(value.astimezone(UTC), TimeKind.AWARE)
        return _compared_time(before, value, target) or before + instant
    if value is None:
        return f"{before}NULL"
    compared = _compared(before, target)
    family = family_of(compared[1].type) if compared else None
    if compared and family == "text":
        literal = target.literal(value, compared[1].name)
        literal = target.session.bind(value, literal) if isinstance(value, str) else literal
    elif family == "number" and isinstance(value, str) and _NUMBER.fullmatch(value):
        # The command line has only texts.
        literal = value
    elif compared and isinstance(value, str):
        literal = target.session.bind(value, target.literal(value, compared[1].name))
    elif isinstance(value, date):
        literal = engine.time_literal(value, TimeKind.DATE)
        literal = target.session.bind(value, literal) if compared else literal
    else:
        literal = quote_value(value, engine.dialect)
    # After another minus, a bare one would start a comment.
    return before + (f"({literal})" if literal.startswith("-") else f" {literal} ")


def _compared(before: str, target: "Target") -> tuple[re.Match[str], Column] | None:
    """The table's column, if the SQL so far ends in a comparison with one."""
    with suppress(WarehouseError):
        if found := _COMPARISON.search(before, max(0, len(before) - 300)):
            return found, target.table.column(found[1].strip('"`'))
    return None


def _compared_time(before: str, value: datetime, target: "Target") -> str | None:
    """An instant is put on the column's own clock, which for one without a zone is the dataset's."""
    with suppress(WarehouseError):
        if compared := _compared(before, target):
            found, column = compared
            time = replace(replace(target, time_column=column.name).time, binds=True)
            is_mid_day = time.kind is TimeKind.DATE and value.time() != datetime.min.time()
            # An interval that ends in the middle of a day holds part of that day.
            sign = "<=" if is_mid_day and found[2] == "<" else found[2]
            return f"{before[: found.start()]}{time.sql} {sign} {time.literal(value)}"
    return None


def redirected(sql: str, target: "Target", rows: str, *, only_as_filled: bool = False) -> str:
    """A query that reads `rows` wherever it names the check's table, or the one that it stands for."""
    import sqlglot
    from sqlglot import exp

    try:
        tree = sqlglot.parse_one(sql, target.session.engine.dialect)
    except sqlglot.errors.SqlglotError:
        raise WarehouseError(
            "the query cannot be parsed, so it cannot be limited to a partition or a staging table"
        ) from None
    own = {each.alias.lower() for each in tree.find_all(exp.CTE)}

    def is_ours(parts: list[exp.Expr]) -> bool:
        if not parts or any("start" not in each.meta for each in parts):
            return False
        if only_as_filled:
            return sql[parts[0].meta["start"] : parts[-1].meta["end"] + 1] == target.table.sql
        names = [each.name for each in parts]
        return ".".join(names).lower() not in own and target.is_named(names)

    edits = []
    for table in tree.find_all(exp.Table):
        if is_ours(list(table.parts)):
            first, last = table.parts[0].meta, table.parts[-1].meta
            alias = "" if table.alias else f" AS {sql[last['start'] : last['end'] + 1]}"
            edits.append((first["start"], last["end"] + 1, f"({rows}){alias}"))
    for column in tree.find_all(exp.Column):
        # An alias has no schema, so `marts.orders.id` becomes `orders.id`.
        if column.parts[2:] and is_ours(list(column.parts[:-1])):
            edits.append((column.parts[0].meta["start"], column.parts[-2].meta["start"], ""))
    for start, end, text in sorted(edits, reverse=True):
        sql = f"{sql[:start]}{text}{sql[end:]}"
    return sql
