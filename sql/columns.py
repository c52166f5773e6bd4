"""Column types that behave alike on SQLite and PostgreSQL."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import BigInteger, ColumnElement, Dialect, Integer, TypeDecorator, literal_column, type_coerce

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)

# SQLite numbers rows by itself only in a column declared exactly INTEGER.
RowId = BigInteger().with_variant(Integer(), "sqlite")


def microseconds(instant: datetime) -> int:
    return (instant - EPOCH) // MICROSECOND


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
