"""What all tables share. Keys named `*_key` and `job_id` are hashes, so writers never look an id up."""

from sqlalchemy import BigInteger, Column, Index, MetaData, text

metadata = MetaData()


def hash_column(name: str, *, primary_key: bool = False) -> Column[int]:
    return Column(name, BigInteger, primary_key=primary_key, autoincrement=False, nullable=False)


def index_where_set(name: str, column: str, by: str | None = None) -> Index:
    """For a column that is NULL in most rows."""
    is_set = text(f"{column} IS NOT NULL")
    return Index(name, by or column, sqlite_where=is_set, postgresql_where=is_set)
