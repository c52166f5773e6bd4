"""What each warehouse engine must provide, with the behaviour that most of them share."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from enum import StrEnum
from typing import Any, ClassVar, Literal

from sqlalchemy import URL

Rows = list[tuple[Any, ...]]
Unit = Literal["hour", "day"]


class TimeKind(StrEnum):
    DATE = "date"
    # A wall-clock time in the dataset's time zone.
    NAIVE = "naive"
    AWARE = "aware"


@dataclass(frozen=True)
class Column:
    name: str
    type: str


class WarehouseError(Exception):
    """A query could not be answered. The message is fit to show."""


class UnreachableError(WarehouseError):
    """No query can be answered."""


class Engine:
    """One instance per configured warehouse. Drivers are imported on connecting, since most are optional."""

    dialect: ClassVar[str]
    default_port: ClassVar[int | None] = None

    def __init__(self, url: URL) -> None:
        self.url = url

    def namespace(self) -> str:
        """As OpenLineage producers would name it."""
        port = self.url.port or self.default_port
        return f"{self.dialect}://{self.url.host or 'localhost'}" + (f":{port}" if port else "")

    def full_name(self, parts: Sequence[str]) -> Sequence[str]:
        """The table's name as producers give it, from as many of its last parts as the config has."""
        return parts

    def connect(self, timeout: timedelta) -> Any:
        """A DB-API connection that cannot write, and whose statements stop after the timeout."""
        raise NotImplementedError

    def fetch(self, connection: Any, sql: str) -> Rows:
        cursor = connection.cursor()
        try:
            cursor.execute(sql)
            return [tuple(row) for row in cursor.fetchall()]
        finally:
            cursor.close()

    def find_table(self, connection: Any, parts: Sequence[str]) -> tuple[Sequence[str], list[Column]] | None:
        """The table's name as the catalog spells it, and its columns."""
        raise NotImplementedError

    def time_kind(self, connection: Any, table_sql: str, column_sql: str, column: Column) -> TimeKind | None:
        """None for a column that holds no times."""
        raise NotImplementedError

    def comparable_time(self, column_sql: str, kind: TimeKind) -> str:
        return column_sql

    def time_literal(self, value: date | datetime, kind: TimeKind) -> str:
        """`value` is in UTC for an aware column, and has no zone for a naive one."""
        raise NotImplementedError

    def truncated(self, column_sql: str, kind: TimeKind, unit: Unit, zone: str) -> str:
        """The wall-clock start, in the zone, of the hour or day that the value falls in."""
        raise NotImplementedError
