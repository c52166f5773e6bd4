"""PostgreSQL, through psycopg."""

import os
import socket
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from monitors.warehouses.engine import (
    CONNECT_SECONDS,
    CatalogEntry,
    Engine,
    Parameters,
    Rows,
    TableColumn,
    TimeKind,
)

FIRST_WITH_JIT = 110000

# pg_catalog, unlike information_schema, lists materialized views.
# The last value says whether COMMON_VALUES may be used. Another collation could change what a pattern means.
COLUMNS = """
    SELECT n.nspname, c.relname, a.attname,
           format_type(coalesce(nullif(t.typbasetype, 0), t.oid), a.atttypmod),
           c.relkind <> 'v' AND t.typname IN ('text', 'varchar', 'bpchar')
             AND a.attcollation IN (SELECT oid FROM pg_collation WHERE collname = 'default')
             AND has_table_privilege('pg_catalog.pg_stats', 'select')
    FROM pg_class c
    JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    JOIN pg_type t ON t.oid = a.atttypid
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND lower(c.relname) = lower(%(table)s)
      AND coalesce(lower(n.nspname) = lower(%(schema)s), pg_table_is_visible(c.oid))
    ORDER BY c.relname = %(table)s DESC, n.nspname = %(schema)s DESC, c.oid, a.attnum
"""

# Searching a longer list, or one that most rows are not in, would cost more than it saves.
COMMON_VALUES = (
    "SELECT unnest((most_common_vals::text::text[])[1:10]) FROM pg_catalog.pg_stats "
    "WHERE schemaname = {} AND tablename = {} AND attname = {} "
    "AND (SELECT sum(share) FROM unnest(most_common_freqs[1:10]) AS share) > (1 - null_frac) / 2"
)

# Partitions count towards their root. pg_partition_tree and pg_relation_size would wait for locks.
# After a reset, n_live_tup starts from 0 and is wrong until the table is next analyzed or vacuumed.
CATALOG = """
    WITH RECURSIVE listed AS (
        SELECT c.oid, n.nspname, c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
          AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
    ), family AS (
        SELECT oid AS root, oid AS member FROM listed
        UNION SELECT root, inhrelid FROM family JOIN pg_inherits ON inhparent = member
    ), members AS (
        SELECT root, c.reltuples, pg_stat_get_live_tuples(member) AS live,
               pg_stat_get_tuples_inserted(member) + pg_stat_get_tuples_updated(member)
                 + pg_stat_get_tuples_deleted(member) AS writes,
               pg_stat_get_tuples_inserted(member) AS inserted,
               pg_stat_get_analyze_count(member) + pg_stat_get_autoanalyze_count(member)
                 + pg_stat_get_vacuum_count(member) + pg_stat_get_autovacuum_count(member) > 0 AS counted
        FROM family JOIN pg_class c ON c.oid = member AND c.relkind IN ('r', 'm')
    ), totals AS (
        SELECT root, sum(writes)::bigint AS writes,
               CASE WHEN bool_and(counted OR inserted >= reltuples) AND bool_or(counted OR writes > 0)
                    THEN sum(live)::bigint END AS live
        FROM members GROUP BY root
    )
    SELECT nspname::text, relname::text, listed.oid::bigint, writes, live, names, types
    FROM listed LEFT JOIN totals ON root = listed.oid, LATERAL (
        SELECT array_agg(attname::text ORDER BY attnum) AS names, array_agg(
            format_type(coalesce(nullif(t.typbasetype, 0), t.oid), atttypmod) ORDER BY attnum) AS types
        FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        WHERE attrelid = listed.oid AND attnum > 0 AND NOT attisdropped
    ) AS columns
"""

# An extension's functions count as built in. A body in the standard's syntax is stored only parsed.
FUNCTIONS = """
    SELECT nspname::text, proname::text, CASE WHEN lanname IN ('sql', 'plpgsql')
           THEN coalesce(nullif(prosrc, ''), substring(pg_get_functiondef(p.oid) FROM '(?:BEGIN|RETURN) .*'))
           END
    FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace JOIN pg_language l ON l.oid = prolang
    WHERE nspname NOT IN ('pg_catalog', 'information_schema') AND lanname NOT IN ('c', 'internal')
      AND p.oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_proc'::regclass AND deptype = 'e')
"""


class Postgres(Engine):
    dialect = "postgres"
    binds_values = True
    default_port = 5432

    def full_name(self, parts: Sequence[str]) -> Sequence[str]:
        home = [self.url.database or self.url.username or "postgres", "public"]
        return [*home[: max(0, 3 - len(parts))], *parts]

    def connect(self, timeout: timedelta) -> Any:
        import psycopg

        defaults: dict[str, Any] = {
            "connect_timeout": CONNECT_SECONDS,
            "keepalives_idle": 30,
            "application_name": "hopwatch",
        }
        address = self.url.translate_connect_args(username="user", database="dbname")
        defaults.update(address, **self.url.query)
        connection = psycopg.connect(**defaults)
        connection.read_only = True
        self._timeout_ms = max(1, round(timeout.total_seconds() * 1000))
        return connection

    def interrupt(self, connection: Any) -> None:
        # A cancel request would wait for the same silent server.
        with socket.socket(fileno=os.dup(connection.fileno())) as duplicate:
            duplicate.shutdown(socket.SHUT_RDWR)

    def fetch(self, connection: Any, sql: str, parameters: Parameters | None = None) -> Rows:
        try:
            # Set per transaction, which also holds behind a pooler such as PgBouncer.
            connection.execute(
                f"SET LOCAL statement_timeout = {self._timeout_ms}; SET LOCAL TIME ZONE 'UTC'; "
                "SET LOCAL DateStyle = 'ISO'"
                # Each parallel worker would compile a fused scan anew, which costs more than it saves.
                + ("; SET LOCAL jit = off" if connection.info.server_version >= FIRST_WITH_JIT else "")
            )
            # Streaming needs the extended protocol, which refuses a second statement.
            rows: Rows = list(connection.cursor().stream(sql, parameters))
            return rows
        finally:
            if not connection.closed:
                connection.rollback()

    def catalog(self, connection: Any) -> list[CatalogEntry]:
        """Counters at zero give no signal: they were reset, or this is a standby, which keeps none."""
        return [
            CatalogEntry(
                parts=tuple(self.full_name([schema, table])),
                columns=[TableColumn(*column) for column in zip(names or (), types or (), strict=True)],
                row_count=rows,
                # The oid shows a table swapped for another. TRUNCATE moves no counter but the rows.
                write_signal=f"{oid}:{writes}{':empty' * (rows == 0)}" if writes else None,
            )
            for schema, table, oid, writes, rows, names, types in self.fetch(connection, CATALOG)
        ]

    def find_table(
        self, connection: Any, parts: Sequence[str]
    ) -> tuple[Sequence[str], list[TableColumn]] | None:
        rows = self.fetch(
            connection, COLUMNS, {"table": parts[-1], "schema": parts[-2] if parts[1:] else None}
        )
        if not rows:
            return None
        return rows[0][:2], [self._column(*row) for row in rows if row[:2] == rows[0][:2]]

    def _column(self, schema: str, table: str, name: str, kind: str, has_common_values: bool) -> TableColumn:
        if not has_common_values:
            return TableColumn(name, kind)
        names = (self.text(part) for part in (schema, table, name))
        return TableColumn(name, kind, COMMON_VALUES.format(*names))

    def time_kind(
        self, connection: Any, table_sql: str, column_sql: str, column: TableColumn
    ) -> TimeKind | None:
        if column.type.startswith("timestamp"):
            return TimeKind.NAIVE if "without" in column.type else TimeKind.AWARE
        return TimeKind.DATE if column.type == "date" else None

    def primary_key_query(self, parts: Sequence[str]) -> str | None:
        return (
            "SELECT attname::text FROM pg_constraint JOIN pg_class c ON c.oid = conrelid "
            "JOIN pg_namespace n ON n.oid = c.relnamespace "
            "JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey) "
            f"WHERE contype = 'p' AND nspname = {self.text(parts[-2])} AND relname = {self.text(parts[-1])}"
        )

    def view_query(self, parts: Sequence[str]) -> str:
        return (
            "SELECT pg_get_viewdef(c.oid) FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace "
            f"WHERE relkind IN ('v', 'm') AND nspname = {self.text(parts[-2])} "
            f"AND relname = {self.text(parts[-1])}"
        )

    def functions_query(self, parts: Sequence[str]) -> str | None:
        return FUNCTIONS

    def aggregate(self, function: str, argument: str, condition: str | None) -> str:
        return f"{function}({argument})" + (f" FILTER (WHERE {condition})" if condition else "")

    def matches(self, column_sql: str, pattern: str) -> str:
        return f"CAST({column_sql} AS TEXT) ~ {self.text(pattern)}"

    def column_matches(self, column_sql: str, column: TableColumn, pattern: str) -> str:
        """Tries the pattern once on each common value, not once a row. Stale statistics cost only time."""
        matches = self.matches(column_sql, pattern)
        if column.common_values_sql is None:
            return matches
        common = f"({column.common_values_sql}) AS common (value)"
        matching = f"SELECT value FROM {common} WHERE {self.matches('value', pattern)}"
        return f"CAST({column_sql} AS TEXT) = ANY (ARRAY({matching})) OR {matches}"
