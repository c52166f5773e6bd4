"""The tables that a backup holds, and their id counters."""

from collections.abc import Iterable, Mapping

from sqlalchemy import Connection, MetaData, Table, func, inspect, select, text

from sql.schema import metadata

# Claims of running processes, which mean nothing in another store.
TRANSIENT = {table.name for table in metadata.tables.values() if table.info.get("transient")}


def stored_tables(connection: Connection) -> dict[str, Table]:
    """Ours, as the database has them: in the store's own format, and with plain values for instants."""
    found = MetaData()
    found.reflect(connection, only=lambda name, _: name in metadata.tables and name not in TRANSIENT)
    return dict(sorted(found.tables.items()))


def last_ids(connection: Connection, tables: Iterable[Table]) -> dict[str, int]:
    if connection.dialect.name == "postgresql":
        found = {
            table.name: connection.scalar(text("SELECT pg_sequence_last_value(:name)"), {"name": sequence})
            for table in tables
            if (sequence := _sequence(connection, table))
        }
        return {name: last for name, last in found.items() if last}
    if not inspect(connection).has_table("sqlite_sequence"):
        return {}
    return {row.name: row.seq for row in connection.execute(text("SELECT name, seq FROM sqlite_sequence"))}


def continue_ids(connection: Connection, tables: Iterable[Table], given_out: Mapping[str, int]) -> None:
    """New rows must take neither a restored row's id nor that of a deleted one."""
    for table in tables:
        if (column := metadata.tables[table.name].autoincrement_column) is None:
            continue
        highest = connection.scalar(select(func.max(table.c[column.name]))) or 0
        if not (last := max(highest, given_out.get(table.name, 0))):
            continue
        if connection.dialect.name == "postgresql":
            connection.execute(select(func.setval(_sequence(connection, table), last)))
        elif metadata.tables[table.name].dialect_options["sqlite"]["autoincrement"]:
            row = {"name": table.name, "last": last}
            connection.execute(text("DELETE FROM sqlite_sequence WHERE name = :name"), row)
            connection.execute(text("INSERT INTO sqlite_sequence VALUES (:name, :last)"), row)


def _sequence(connection: Connection, table: Table) -> str | None:
    column = metadata.tables[table.name].autoincrement_column
    if column is None or column.name not in table.c:
        return None
    name: str | None = connection.scalar(select(func.pg_get_serial_sequence(table.name, column.name)))
    return name
