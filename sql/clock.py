"""The database's own clock, in microseconds since 1970. It is the one clock that all replicas agree on."""

from datetime import datetime

from sqlalchemy import ColumnElement, Connection, literal_column, select

from sql.columns import Timestamp


def now_sql(connection: Connection, *, per_transaction: bool = False) -> str:
    if connection.dialect.name == "sqlite":
        return "CAST((julianday('now') - 2440587.5) * 864e8 AS INTEGER)"
    clock = "now()" if per_transaction else "clock_timestamp()"
    return f"CAST(extract(epoch FROM {clock}) * 1e6 AS BIGINT)"


def now_column(connection: Connection) -> ColumnElement[datetime]:
    return literal_column(now_sql(connection), Timestamp)


def store_time(connection: Connection) -> datetime:
    return connection.execute(select(now_column(connection))).scalar_one()
