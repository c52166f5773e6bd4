"""How times and JSON are kept in columns, alike on SQLite and PostgreSQL, and the database's own clock."""

from datetime import UTC, datetime, timedelta

import msgspec
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Dialect,
    Integer,
    TypeDecorator,
    literal_column,
    select,
    type_coerce,
)

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)

# SQLite numbers rows by itself only in a column declared exactly INTEGER.
RowId = BigInteger().with_variant(Integer(), "sqlite")

_ENCODER = msgspec.json.Encoder(order="deterministic")


def microseconds(timestamp: datetime) -> int:
    return (timestamp - EPOCH) // MICROSECOND


class Timestamp(TypeDecorator[datetime]):
    """Microseconds since 1970. SQLite would drop the zone of a real timestamp."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else microseconds(value)

    def process_result_value(self, value: int | None, dialect: Dialect) -> datetime | None:
        return None if value is None else EPOCH + value * MICROSECOND


def unindexed(column: ColumnElement[datetime]) -> ColumnElement[datetime]:
    """Keeps the planner from an index on this column, where that would scan all of a job's history."""
    return type_coerce(column + literal_column("0"), Timestamp)


def to_json(value: object) -> str:
    """Equal values give equal text, so a key can be a hash of it."""
    return _ENCODER.encode(value).decode()


def now_sql(connection: Connection, *, per_transaction: bool = False) -> str:
    """In microseconds since 1970. It is the one clock that all replicas agree on."""
    if connection.dialect.name == "sqlite":
        return "CAST((julianday('now') - 2440587.5) * 864e8 AS INTEGER)"
    clock = "now()" if per_transaction else "clock_timestamp()"
    return f"CAST(extract(epoch FROM {clock}) * 1e6 AS BIGINT)"


def now_column(connection: Connection) -> ColumnElement[datetime]:
    return literal_column(now_sql(connection), Timestamp)


def store_time(connection: Connection) -> datetime:
    return connection.execute(select(now_column(connection))).scalar_one()
