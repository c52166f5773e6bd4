"""The deployment's tables in a real PostgreSQL, which Hopwatch polls."""

from collections.abc import Mapping

import psycopg

from benchmarks.blame.simulator.calendar import DAY, instant
from benchmarks.blame.simulator.deployment import Table
from benchmarks.blame.simulator.world import World

# Rows from before the simulation, for volume checks to learn from.
PAST_DAYS = 42


class Warehouse:
    def __init__(self, url: str, world: World, tables: list[Table]) -> None:
        self._connection = psycopg.connect(url, autocommit=True)
        self._held: dict[Table, dict[int, int]] = {table: {} for table in tables}
        for schema in {table.schema for table in tables}:
            self._connection.execute(f"CREATE SCHEMA {schema}")
        for table in tables:
            self._connection.execute(f"CREATE UNLOGGED TABLE {_name(table)} (made_at timestamptz)")
            source = table
            while source.inputs:
                source = source.inputs[0]
            self._write(table, {day: world.ledger.orders(source, day) for day in range(-PAST_DAYS, -1)})

    def apply(self, writes: Mapping[Table, dict[int, int]]) -> None:
        for table in writes.keys() & self._held.keys():
            self._write(table, writes[table])
        self._connection.execute("SELECT pg_stat_force_next_flush()")

    def close(self) -> None:
        self._connection.close()

    def _write(self, table: Table, rows_by_day: dict[int, int]) -> None:
        held, name = self._held[table], _name(table)
        changed = {day: rows for day, rows in rows_by_day.items() if held.get(day) != rows}
        # A build that brings nothing new still writes.
        for day, rows in changed.items() or [max(rows_by_day.items())]:
            start, end = instant(day * DAY), instant((day + 1) * DAY)
            if day in held:
                self._connection.execute(
                    f"DELETE FROM {name} WHERE made_at >= %s AND made_at < %s", (start, end)
                )
            spread = f"%s + interval '1 day' * (n - 0.5) / {max(rows, 1)} FROM generate_series(1, {rows}) n"
            self._connection.execute(f"INSERT INTO {name} SELECT {spread}", (start,))
            held[day] = rows


def _name(table: Table) -> str:
    return f"{table.schema}.{table.name}"
