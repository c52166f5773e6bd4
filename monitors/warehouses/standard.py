"""What engines with an optional driver and an information schema share."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from importlib import import_module
from itertools import groupby
from typing import Any, ClassVar

from monitors.warehouses.engine import (
    CatalogEntry,
    Engine,
    Parameters,
    Parts,
    Rows,
    TableColumn,
    TimeKind,
    WarehouseError,
)
from monitors.warehouses.quoting import quote_name, spelled_like

NOT_OWN_SCHEMA = "lower(table_schema) <> 'information_schema'"

OPENINGS = {"SELECT", "WITH", "FROM", "VALUES", "("}
# What may follow a WITH clause instead of a query.
WRITES = {"INSERT", "UPDATE", "DELETE", "MERGE", "PROCEDURE"}


class SignalsRefusedError(WarehouseError):
    """The engine lists its tables, but will not say when they were written."""


class StandardEngine(Engine):
    # The catalog's columns that make up a table's full name.
    levels: ClassVar[Parts] = ("table_catalog", "table_schema", "table_name")
    # By the start of the type's name in lower case. The first that fits wins.
    time_types: ClassVar[Mapping[str, TimeKind]] = {
        "timestamptz": TimeKind.AWARE,
        "timestamp": TimeKind.NAIVE,
        "date": TimeKind.DATE,
    }
    catalog_queries = 2
    # Whether the catalog keeps every name in lower case.
    has_lower_case_names: ClassVar[bool] = False

    def driver(self, module: str) -> Any:
        try:
            return import_module(module)
        except ImportError as error:
            raise WarehouseError(
                f"its driver cannot be loaded ({error}). In a clone of Hopwatch, run "
                f"pip install '.[{self.dialect}]', or pipx inject --force hopwatch '.[{self.dialect}]'"
            ) from error

    @property
    def path(self) -> list[str]:
        """The URL's database and schema, as far as it names them."""
        return [part for part in (self.url.database or "").split("/") if part]

    def options(self) -> dict[str, Any]:
        """The URL's query. Drivers would take the text `false` for true."""
        flags = {"true": True, "false": False}
        return {key: flags.get(str(value).lower(), value) for key, value in self.url.query.items()}

    def home(self) -> Sequence[str]:
        """The leading parts that a short table name is completed with."""
        return self.path

    def full_name(self, parts: Sequence[str]) -> Sequence[str]:
        return [*self.home()[: max(0, len(self.levels) - len(parts))], *parts]

    def fetch(self, connection: Any, sql: str, parameters: Parameters | None = None) -> Rows:
        require_query(sql, self.dialect)
        return self.run(connection, sql, parameters)

    def run(self, connection: Any, sql: str, parameters: Parameters | None) -> Rows:
        return super().fetch(connection, sql, parameters)

    def columns_source(self, name: Sequence[str] | None) -> str:
        """A query for `levels`, column_name, data_type and ordinal_position.

        It covers at least the named table, or without a name all that `catalog` lists.
        """
        raise NotImplementedError

    def signals(self, connection: Any) -> Rows:
        """Per table: its `levels`, then its row count, time of last write and write signal, or NULLs."""
        return []

    def catalog(self, connection: Any) -> list[CatalogEntry]:
        tables = self._tables(connection, None)
        try:
            signals = {row[:-3]: row[-3:] for row in self.signals(connection)}
        except SignalsRefusedError as error:
            return [CatalogEntry(name, columns, signals_error=str(error)) for name, columns in tables.items()]
        return [_entry(name, columns, *signals.get(name, (None,) * 3)) for name, columns in tables.items()]

    def find_table(
        self, connection: Any, parts: Sequence[str]
    ) -> tuple[Sequence[str], list[TableColumn]] | None:
        name = self.full_name(parts)
        if len(name) != len(self.levels):
            form = ".".join(level.removeprefix("table_") for level in self.levels[:-1])
            raise WarehouseError(f"write {'.'.join(parts)} in full, as {form}.table")
        tables = self._tables(connection, name)
        for index, part in enumerate(name):
            spelling = spelled_like(part, [table[index] for table in tables])
            tables = {table: columns for table, columns in tables.items() if table[index] == spelling}
        return next(iter(tables.items()), None)

    def views_source(self, name: Sequence[str]) -> str:
        """A relation with table_schema, table_name and view_definition that covers the named view."""
        view = "information_schema.views"
        return self.within_database(name, view) if self.spans_databases else view

    def view_query(self, parts: Sequence[str]) -> str:
        return (
            f"SELECT view_definition FROM {self.views_source(parts)} "
            f"WHERE table_schema = {self.text(parts[-2])} AND table_name = {self.text(parts[-1])}"
        )

    def is_named(self, level: str, name: str) -> str:
        if self.has_lower_case_names:
            # Only plain equality spares the engine from listing every table.
            return f"{level} = {self.text(name.lower())}"
        return f"lower({level}) = lower({self.text(name)})"

    def time_kind(
        self, connection: Any, table_sql: str, column_sql: str, column: TableColumn
    ) -> TimeKind | None:
        name = column.type.lower()
        if name.startswith("timestamp") and name.endswith("with time zone"):
            return TimeKind.AWARE
        return next((kind for start, kind in self.time_types.items() if name.startswith(start)), None)

    def time_literal(self, value: date | datetime, kind: TimeKind) -> str:
        return f"CAST('{value}' AS {self.literal_types[kind]})"

    def qualified(self, table_sql: str, column_sql: str) -> str:
        import sqlglot

        # By the table's own name: BigQuery, for one, cannot reach a column through its schema.
        return f"{table_sql[sqlglot.tokenize(table_sql, self.dialect)[-1].start :]}.{column_sql}"

    def within_database(self, name: Sequence[str] | None, view: str) -> str:
        """A view of the information schema, in the table's database or else the URL's."""
        if not (database := (name or self.home())[:1]):
            raise WarehouseError("the url names no database whose tables could be listed")
        return f"{quote_name(database, self.dialect)}.{view}"

    def column_rows(self, connection: Any, name: Sequence[str] | None) -> Rows:
        """Of the named table in any letter case, or else of all."""
        where = " AND ".join(map(self.is_named, self.levels[-2:], name[-2:])) if name else NOT_OWN_SCHEMA
        return self.fetch(connection, self.columns_query(name, where))

    def columns_query(self, name: Sequence[str] | None, where: str) -> str:
        return (
            f"SELECT {', '.join(self.levels)}, column_name, data_type "
            f"FROM ({self.columns_source(name)}) AS listed WHERE {where} ORDER BY ordinal_position"
        )

    def _tables(self, connection: Any, name: Sequence[str] | None) -> dict[Parts, list[TableColumn]]:
        rows = self.column_rows(connection, name)
        # Sorted here, since the engine's collation may mix two names that differ only in case.
        rows.sort(key=lambda row: row[:-2])
        return {
            table: [TableColumn(*row[-2:]) for row in group]
            for table, group in groupby(rows, lambda row: row[:-2])
        }


def require_query(sql: str, dialect: str) -> None:
    """Refuses SQL that is not one query. It stops mistakes; only the user's grants stop an attacker.

    By words and not by parsing, so that syntax which sqlglot lacks still runs.
    """
    import sqlglot

    # Taken from the source, where strings and quoted names keep their quotes.
    words = [sql[token.start : token.end + 1].upper() for token in sqlglot.tokenize(sql, dialect)]
    separators = {";", "->>"} if dialect == "snowflake" else {";"}
    refused = [] if words and words[0] in OPENINGS else words[:1] or ["nothing"]
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        is_write = word in WRITES and before == ")" and after not in ("(", ",")
        if is_write or word in separators or (word == "INTO" and before != "."):
            refused.append(word)
    if refused:
        raise WarehouseError(f"checks are read-only and run one query each, but this has {refused[0][:40]}")


def kind_of(value: date | datetime) -> TimeKind:
    if not isinstance(value, datetime):
        return TimeKind.DATE
    return TimeKind.AWARE if value.tzinfo else TimeKind.NAIVE


def in_utc(value: Any) -> Any:
    """For drivers that would drop a time's zone without converting it."""
    is_aware = isinstance(value, datetime) and value.tzinfo
    return value.astimezone(UTC).replace(tzinfo=None) if is_aware else value


def _entry(name: Parts, columns: list[TableColumn], rows: Any, modified: Any, signal: Any) -> CatalogEntry:
    return CatalogEntry(
        name,
        columns,
        None if rows is None else int(rows),
        # Engines write "never" as the epoch.
        in_utc(modified).replace(tzinfo=UTC) if modified and modified.year > 1970 else None,
        None if signal is None else str(signal),
    )
