"""Fills the holes in a check's SQL. A value is bound or becomes one literal, and a name is quoted."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from math import isfinite
from zoneinfo import ZoneInfo

from lineage.graph.sql_inputs import parse_query
from monitors.checks.periods import Parameter, Parameters, TimeColumn
from monitors.warehouses.engine import TableColumn, TimeKind, WarehouseError, family_of
from monitors.warehouses.quoting import quote_value
from monitors.warehouses.registry import table_parts
from monitors.warehouses.session import Session, Table

# Also takes in Jinja's filters and calls, so that they are refused and not compared as text.
PARAMETER = re.compile(r"\{\{\s*(?P<parameter>[A-Za-z_]\w*(?:\s*[.|(\[+-][^{}]{0,200}?)?)\s*\}\}")
TABLE = re.compile(r"\$?\{(?P<table>object|table)\}")
COLUMN = re.compile(r"\$?\{(?P<column>property|column)\}")
CONTAINER = re.compile(r"\$?\{(?P<container>schema|database)\}")
HOLE = re.compile("|".join(hole.pattern for hole in (PARAMETER, TABLE, COLUMN, CONTAINER)))
_MARK = re.compile(r"hopwatch_hole_(\d+)_")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_COMPARISON = re.compile(r"""(?<![\w."`:])(\w+|"[^"]+"|`[^`]+`)\s*(<=|>=|<>|!=|=|<|>)\s*\Z""")

ALIAS = "hopwatch_row"


@dataclass(frozen=True)
class Template:
    """What the holes stand for."""

    session: Session
    table: Table
    zone: ZoneInfo
    parameters: Parameters
    column: str | None
    # The published table, when `table` is its staging copy.
    stands_for: str | None = None

    def filled(self, sql: str) -> str:
        """By the engine's own tokens, so that a hole inside quotes or a comment cannot end them."""
        holes: list[re.Match[str]] = []

        def mark(hole: re.Match[str]) -> str:
            holes.append(hole)
            return f"hopwatch_hole_{len(holes) - 1}_"

        marked = HOLE.sub(mark, sql)
        if not holes:
            return sql
        import sqlglot

        done, position = "", 0
        for token in sqlglot.tokenize(marked, self.session.engine.dialect):
            if not (first := _MARK.search(token.text)):
                continue
            done, position = done + marked[position : token.start], token.end + 1
            hole, kind, is_whole = holes[int(first[1])], token.token_type.name, first[0] == token.text
            if kind == "STRING":
                text = _MARK.sub(lambda found: self._as_text(holes[int(found[1])]), token.text)
                value = self._value(hole) if is_whole and hole["parameter"] else None
                done = self._with_compared_time(done, value) or self._with_text(done, text)
            elif is_whole and kind == "VAR" and hole["parameter"]:
                value = self._value(hole)
                done = self._with_compared_time(done, value) or self._with_literal(done, value)
            elif is_whole and hole["table"] and not done.rstrip().endswith("."):
                done += self.table.sql
            elif is_whole and not hole["parameter"]:
                done += self.session.quote(self._as_text(hole))
            else:
                raise WarehouseError(f"{hole[0]} must stand alone or inside plain quotes, not in a name")
        return done + marked[position:]

    def _value(self, hole: re.Match[str]) -> Parameter:
        name = hole["parameter"]
        if name not in self.parameters:
            known = ", ".join(sorted(self.parameters))
            raise WarehouseError(f"{hole[0]} has no value; give one as a parameter (known: {known})")
        value = self.parameters[name]
        if isinstance(value, float) and not isfinite(value):
            raise WarehouseError(f"the parameter {name} is not a finite number")
        if isinstance(value, datetime):
            return value.astimezone(self.zone) if value.tzinfo else value.replace(tzinfo=self.zone)
        return value

    def _as_text(self, hole: re.Match[str]) -> str:
        if hole["table"]:
            return table_parts(self.table.name)[-1]
        if hole["container"]:
            # The tables beside a staging table's original are not staged with it.
            *containers, _ = self.session.full_name(self.stands_for or self.table.name)
            return containers[-1 if hole["container"] == "schema" else 0]
        if hole["column"]:
            if self.column is None:
                raise WarehouseError(f"{hole[0]} stands for the check's column, and it has none")
            return self.table.column(self.column).name
        value = self._value(hole)
        return value.isoformat() if isinstance(value, date) else "" if value is None else str(value)

    def _with_text(self, before: str, text: str) -> str:
        literal = self.session.engine.text(text)
        return before + (self.session.bind(text, literal) if self._comparison(before) else literal)

    def _with_literal(self, before: str, value: Parameter) -> str:
        comparison = self._comparison(before)
        literal = self._literal(value, comparison[1] if comparison else None)
        # After another minus, a bare one would start a comment.
        return before + (f"({literal})" if literal.startswith("-") else f" {literal} ")

    def _literal(self, value: Parameter, compared: TableColumn | None) -> str:
        session, engine = self.session, self.session.engine
        family = family_of(compared.type) if compared else None
        if value is None:
            return "NULL"
        if isinstance(value, datetime):
            return engine.time_literal(value.astimezone(UTC), TimeKind.AWARE)
        if family == "number" and isinstance(value, str) and _NUMBER.fullmatch(value):
            # The command line has only texts.
            return value
        if compared and isinstance(value, str):
            return session.bind(value, session.literal(value, compared))
        if compared and family == "text":
            return session.literal(value, compared)
        if isinstance(value, date):
            literal = engine.time_literal(value, TimeKind.DATE)
            return session.bind(value, literal) if compared else literal
        return quote_value(value, engine.dialect)

    def _with_compared_time(self, before: str, value: Parameter) -> str | None:
        """A timestamp is put on the column's own clock, which for one without a zone is the dataset's."""
        with suppress(WarehouseError):
            if isinstance(value, datetime) and (comparison := self._comparison(before)):
                found, column = comparison
                time = TimeColumn.of(self.session, self.table, column.name, self.zone, binds=True)
                is_mid_day = time.kind is TimeKind.DATE and value.time() != datetime.min.time()
                # An interval that ends in the middle of a day holds part of that day.
                sign = "<=" if is_mid_day and found[2] == "<" else found[2]
                return f"{before[: found.start()]}{time.sql} {sign} {time.literal(value)}"
        return None

    def _comparison(self, before: str) -> tuple[re.Match[str], TableColumn] | None:
        """The table's column, if the SQL so far ends in a comparison with one."""
        with suppress(WarehouseError):
            if found := _COMPARISON.search(before, max(0, len(before) - 300)):
                return found, self.table.column(found[1].strip('"`'))
        return None


def needs_alias(session: Session, table: Table) -> bool:
    """True if its name hides one of its columns, as BigQuery reads `country` in `country` as the row.

    No other table gets an alias, so that users' SQL can go on naming it.
    """
    names = (column.name.lower() for column in table.columns)
    return session.engine.table_hides_column and _own_name(table) in names


def source_sql(session: Session, table: Table) -> str:
    """The table, as it follows FROM."""
    return f"{table.sql} AS {ALIAS}" if needs_alias(session, table) else table.sql


def with_alias(session: Session, table: Table, sql: str) -> str:
    """A user's query or expression, which names the table by its alias if it needs one."""
    if not needs_alias(session, table):
        return sql
    import sqlglot
    from sqlglot import exp

    try:
        tree = parse_query(sql, session.engine.dialect)
    except sqlglot.errors.SqlglotError:
        return sql
    own_name, columns = _own_name(table), {column.name.lower() for column in table.columns}
    sources = [node for node in tree.find_all(exp.Table) if node.name.lower() == own_name and not node.alias]
    ends = {node.this.meta["end"] + 1 for node in sources if "end" in node.this.meta}
    edits = [(end, end, f" AS {ALIAS}") for end in ends]
    for column in tree.find_all(exp.Column):
        first, *rest = column.parts
        if rest and first.name.lower() == own_name and rest[0].name.lower() in columns and first.meta:
            edits.append((first.meta["start"], first.meta["end"] + 1, ALIAS))
    return spliced(sql, edits)


def spliced(sql: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """Each edit puts a text in place of the span from a start to an end."""
    for start, end, text in sorted(edits, reverse=True):
        sql = f"{sql[:start]}{text}{sql[end:]}"
    return sql


def _own_name(table: Table) -> str:
    return table_parts(table.name)[-1].rpartition(".")[2].lower()
