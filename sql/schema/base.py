"""What all tables share. Keys named `*_key` and `job_id` are hashes, so writers never look an id up."""

from sqlalchemy import BigInteger, Column, MetaData

metadata = MetaData()


def hash_column(name: str, *, primary_key: bool = False) -> Column[int]:
    return Column(name, BigInteger, primary_key=primary_key, autoincrement=False, nullable=False)
