"""Fills the holes in a check's SQL. A value is bound or becomes one literal, and a name is quoted."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from math import isfinite
from zoneinfo import ZoneInfo

from monitors.checks.parameters import Parameter, Parameters
from monitors.checks.time_column import TimeColumn
from monitors.warehouses.engine import Column, TimeKind, WarehouseError
from monitors.warehouses.families import family_of
from monitors.warehouses.quoting import quote_value
from monitors.warehouses.registry import table_parts
from monitors.warehouses.session import Session, Table

# Also takes in Jinja's filters and calls, so that they are refused and not compared as text.
PARAMETER = re.compile(r"\{\{\s*(?P<parameter>[A-Za-z_]\w*(?:\s*[.|(\[+-][^{}]{0,200}?)?)\s*\}\}")
TABLE = re.compile(r"\$?\{(?P<table>object|table)\}")
COLUMN = re.compile(r"\$?\{(?P<column>property|column)\}")
HOLE = re.compile("|".join(each.pattern for each in (PARAMETER, TABLE, COLUMN)))
_MARK = re.compile(r"hopwatch_hole_(\d+)_")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_COMPARISON = re.compile(r"""(?<![\w."`:])(\w+|"[^"]+"|`[^`]+`)\s*(<=|>=|<>|!=|=|<|>)\s*\Z""")


@dataclass(frozen=True)
class Template:
    """What the holes stand for."""

    session: Session
    table: Table
    zone: ZoneInfo
    parameters: Parameters
    column: str | None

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
                text = _MARK.sub(lambda each: self._as_text(holes[int(each[1])]), token.text)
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

    def _literal(self, value: Parameter, compared: Column | None) -> str:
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
        """An instant is put on the column's own clock, which for one without a zone is the dataset's."""
        with suppress(WarehouseError):
            if isinstance(value, datetime) and (comparison := self._comparison(before)):
                found, column = comparison
                time = TimeColumn.of(self.session, self.table, column.name, self.zone, binds=True)
                is_mid_day = time.kind is TimeKind.DATE and value.time() != datetime.min.time()
                # An interval that ends in the middle of a day holds part of that day.
                sign = "<=" if is_mid_day and found[2] == "<" else found[2]
                return f"{before[: found.start()]}{time.sql} {sign} {time.literal(value)}"
        return None

    def _comparison(self, before: str) -> tuple[re.Match[str], Column] | None:
        """The table's column, if the SQL so far ends in a comparison with one."""
        with suppress(WarehouseError):
            if found := _COMPARISON.search(before, max(0, len(before) - 300)):
                return found, self.table.column(found[1].strip('"`'))
        return None
